"""The operands of an operation that has weights and a bias."""

from dataclasses import dataclass

import numpy as np

from nnhal.common.model.graph import Array, ChannelQuant
from tools.cases.families._formulas import NONE, RELU1, RELU6
from tools.cases.families._images import draw
from tools.cases.graph import FLOAT16, FLOAT32, INT32, Graph, Kind, Value, quant8


@dataclass(frozen=True)
class Layer:
    """Input, weights and bias as operands, the bias's real values, and the output's kind."""

    x: Value
    weights: Value
    bias: Value
    real_bias: Array
    output: Kind


def bias_of(graph: Graph, x: Kind, weights: Kind, real: Array, as_input: bool = False) -> Value:
    """Adds a bias of the kind that goes with `x` and `weights`."""
    add = graph.input if as_input else graph.constant
    if weights.channel_quant:
        return add(INT32, real / (x.scale * np.array(weights.channel_quant.scales)))
    if weights.scale:
        return add(Kind("int32", float(np.float32(x.scale) * np.float32(weights.scale))), real)
    return add(x, real)


def layer(
    graph: Graph,
    label: str,
    x_shape: tuple[int, ...],
    weights_shape: tuple[int, ...],
    activation: int = NONE,
    channel_dim: int = 0,
    as_inputs: bool = False,
) -> Layer:
    """Adds random operands of the types that `label` names. Sums span the activation's range."""
    channels = weights_shape[channel_dim]
    spread = 0.25 if activation == RELU1 else 1
    levels = np.linspace(*((1, 5.5) if activation == RELU6 else (-spread, 2 * spread)), channels)
    if label == "quant8":
        kinds = (quant8(0.017, 119), quant8(0.0085, 133), quant8(0.073 * spread, 122))
    elif label == "quant8_small_output_scale":
        # A product of one step each is 1.3 output steps, so only a few steps can be in use.
        kinds = (quant8(0.5, 119), quant8(0.26, 133), quant8(0.1, 122))
    elif label == "per_channel":
        scales = np.float32(graph.rng.permutation(np.linspace(0.004, 0.011, channels).round(5)))
        quant = ChannelQuant(tuple(scales.tolist()), channel_dim)
        kinds = (
            quant8(0.017, 119),
            Kind("per_channel", channel_quant=quant),
            quant8(0.061 * spread, 122),
        )
    else:
        kinds = (FLOAT16 if label == "float16" else FLOAT32,) * 3
    x = graph.input(kinds[0], draw(graph, label, x_shape, -2 * spread, 2 * spread))
    add = graph.input if as_inputs else graph.constant
    weights = add(kinds[1], draw(graph, label, weights_shape, -1, 1))
    bias = bias_of(
        graph, x.kind, weights.kind, graph.rng.permutation(levels * 8).round() / 8, as_inputs
    )
    real_bias = bias.real
    if quant := weights.kind.channel_quant:
        real_bias = real_bias * x.kind.scale * np.array(quant.scales)
    return Layer(x, weights, bias, real_bias, kinds[2])
