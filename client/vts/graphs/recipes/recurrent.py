"""Layers with a state, for one step or along a sequence."""

import math

from nnhal.client.vts.graphs.draw import Draw
from nnhal.client.vts.graphs.recipes.recipe import Arguments, recipe
from nnhal.client.vts.graphs.steps import Step
from nnhal.client.vts.graphs.tiers import Tier
from nnhal.common.model.enums import RecurrentActivation
from nnhal.common.model.graph import Shape
from nnhal.common.operations.aliases import BOOL
from nnhal.common.operations.definitions._recurrent import GATES
from nnhal.common.operations.definitions._sequence import DIRECTIONS

# The codes that mean the same in the specification of RNN and SVDF and in Android's executor.
_PLAIN = (RecurrentActivation.NONE, RecurrentActivation.RELU, RecurrentActivation.RELU6)
_GATED = (RecurrentActivation.TANH,) * 3 + (RecurrentActivation.SIGMOID, RecurrentActivation.RELU6)
# Over fewer units, the deviation that layer normalization divides by can be near zero.
_MIN_UNITS = 8
_HIDDEN_SCALE = 1 / 128


def _tensors(draw: Draw, prefix: str, shapes: dict[str, Shape]) -> Arguments:
    """Draws weights that neither fade nor blow up along a sequence, and other values within 1."""
    arguments = {}
    for name, shape in shapes.items():
        reach = math.sqrt(2 / shape[1]) if "weights" in name and len(shape) == 2 else 1
        arguments[prefix + name] = draw.tensor(prefix + name, shape, -reach, reach)
    return arguments


def _inputs(draw: Draw) -> tuple[Arguments, int, int]:
    """Draws x, any auxiliary input and the layout. Also returns the batch and input sizes."""
    between = draw.dice.between
    batch, size, major = between(1, 6), between(4, 40), draw.flag("time_major")
    shape: Shape = (batch, size)
    arguments: Arguments = {"merge_outputs": not draw.param("bw_output")}
    if draw.param("time_major"):
        shape = (between(2, 8), batch, size) if major else (batch, between(2, 8), size)
        arguments["time_major"] = major if draw.type_of("time_major") is BOOL else int(major)
    if draw.flag("aux_input"):
        arguments["aux_input"] = draw.tensor("aux_input", shape, -1, 1)
    return arguments | {"x": draw.x(shape, (-2, 2))}, batch, size


def _directions(draw: Draw) -> tuple[str, ...]:
    return DIRECTIONS if draw.param("merge_outputs") else ("",)


@recipe(
    Tier.RELAXED, "RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", alone=True
)
def _rnn(draw: Draw) -> Arguments:
    arguments, batch, size = _inputs(draw)
    for way in _directions(draw):
        units = draw.dice.between(_MIN_UNITS, 32)
        shapes: dict[str, Shape] = {
            "weights": (units, size),
            "recurrent_weights": (units, units),
            "bias": (units,),
            "hidden_state": (batch, units),
        }
        if "aux_input" in arguments:
            shapes["aux_weights"] = (units, size)
        arguments |= _tensors(draw, way, shapes)
    return arguments | {"activation": int(draw.dice.pick(_PLAIN))}


def _normalizes_enough_units(step: Step) -> bool:
    given = step.arguments
    return all(t.size >= _MIN_UNITS for name, t in given.items() if "layer_norm" in name and t)


@recipe(
    Tier.RELAXED,
    *("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"),
    alone=True,
    safe=_normalizes_enough_units,
    several=True,
)
def _lstm(draw: Draw) -> Arguments:
    arguments, batch, size = _inputs(draw)
    dice, ways = draw.dice, _directions(draw)
    gates = GATES[1:] if dice.chance(0.3) else GATES
    peepholes, projects = dice.chance(), dice.chance()
    normalizes = draw.flag(f"{ways[0]}cell_layer_norm_weights")
    for way in ways:
        units = dice.between(_MIN_UNITS, 32)
        outputs = dice.between(4, 24) if projects else units
        shapes: dict[str, Shape] = {"output_state": (batch, outputs), "cell_state": (batch, units)}
        for gate in gates:
            shapes[f"input_to_{gate}_weights"] = (units, size)
            shapes[f"recurrent_to_{gate}_weights"] = (units, outputs)
            shapes[f"{gate}_gate_bias"] = (units,)
            if peepholes and gate != "cell":
                shapes[f"cell_to_{gate}_weights"] = (units,)
            if normalizes:
                shapes[f"{gate}_layer_norm_weights"] = (units,)
            if "aux_input" in arguments:
                shapes[f"aux_input_to_{gate}_weights"] = (units, size)
        if projects:
            shapes["projection_weights"] = (outputs, units)
            if dice.chance():
                shapes["projection_bias"] = (outputs,)
        arguments |= _tensors(draw, way, shapes)
    clips = {name: dice.pick((0.0, 0.75)) for name in ("cell_clip", "proj_clip")}
    return arguments | clips | {"activation": int(dice.pick(_GATED))}


@recipe(Tier.RELAXED, "QUANTIZED_LSTM", alone=True, safe=_normalizes_enough_units, several=True)
def _quantized_lstm(draw: Draw) -> Arguments:
    """Draws only options on which Android's executor and the specification agree.

    The cell state is coarse, so that the roundings inside the cell stay within the tier.
    """
    arguments, batch, size = _inputs(draw)
    dice, projects = draw.dice, draw.dice.chance()
    units = dice.between(_MIN_UNITS, 32)
    outputs = dice.between(4, 24) if projects else units
    for gate in GATES[1:] if dice.chance(0.3) else GATES:
        norm, bias = f"{gate}_layer_norm_weights", f"{gate}_gate_bias"
        shapes: dict[str, Shape] = {
            f"input_to_{gate}_weights": (units, size),
            f"recurrent_to_{gate}_weights": (units, outputs),
            norm: (units,),
        }
        arguments |= _tensors(draw, "", shapes)
        steps = dice.uniform(-1, 1, [units]) * 1024 / arguments[norm].scale
        arguments[bias] = draw.storing(bias, steps.round())
        arguments[f"{gate}_intermediate_scale"] = dice.pick((2.0**-11, 2.0**-10, 0.0007))
    quantization = (_HIDDEN_SCALE, 0)
    if projects:
        arguments |= _tensors(draw, "", {"projection_weights": (outputs, units)})
        steps = dice.integers(-4000, 4000, [outputs])
        arguments["projection_bias"] = draw.storing("projection_bias", steps)
        quantization = (1.5 * _HIDDEN_SCALE, dice.between(-20, 20))
    output, cell = dice.uniform(-1, 1, (batch, outputs)), dice.uniform(-2, 2, (batch, units))
    return arguments | {
        "output_state": draw.quantizing("output_state", output, *quantization),
        "cell_state": draw.quantizing("cell_state", cell, dice.pick((2.0**-10, 2.0**-9)), 0),
        "cell_clip": dice.pick((0.0, 1.0)),
        "hidden_scale": _HIDDEN_SCALE,
    }


@recipe(Tier.RELAXED, "SVDF", alone=True)
def _svdf(draw: Draw) -> Arguments:
    arguments, batch, size = _inputs(draw)
    units, rank, memory = (draw.dice.between(*span) for span in ((4, 24), (1, 3), (3, 10)))
    shapes: dict[str, Shape] = {
        "weights_feature": (units * rank, size),
        "weights_time": (units * rank, memory),
        "state": (batch, units * rank * memory),
    }
    if draw.dice.chance(0.7):
        shapes["bias"] = (units,)
    settings = {"rank": rank, "activation": int(draw.dice.pick(_PLAIN))}
    return arguments | _tensors(draw, "", shapes) | settings
