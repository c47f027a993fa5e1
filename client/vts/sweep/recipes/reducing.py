"""Operands of the operations that combine the elements along some axes, or along time."""

import math

import numpy as np

from nnhal.client.vts.sweep.assembly import Arguments
from nnhal.client.vts.sweep.maker import Maker, split
from nnhal.client.vts.sweep.recipes.images import averaged, squared_reach
from nnhal.client.vts.sweep.recipes.recipe import recipe
from nnhal.common.model.graph import Array, Shape
from nnhal.common.operations.definitions._recurrent import GATES
from nnhal.common.operations.definitions._sequence import DIRECTIONS
from nnhal.common.operations.sweeps.basic import LONG, numbers

# The most terms that count in a long sum or product, whose bound grows with each.
_TELLING_TERMS = 16


def _reduction(maker: Maker) -> tuple[Shape, Shape, Arguments]:
    """Returns the shape of x, the reduced axes, and the argument that spells those."""
    rank, axes = maker["rank"], numbers(maker["axes"])
    kept = [axis for axis in range(rank) if axis not in axes]
    extents = dict(
        zip(kept, maker.other_extents() if maker["terms"] < LONG else [1] * 4, strict=False)
    )
    extents |= dict.fromkeys(kept[-1:], maker["channels"])
    extents |= zip(axes, split(maker["terms"], len(axes)), strict=True)
    spellings = {
        "plain": axes,
        "negative": [axis - rank for axis in reversed(axes)],
        "repeated": [*axes, axes[0]],
    }
    shape = tuple(extents[axis] for axis in range(rank))
    return shape, axes, {"axes": spellings[maker["axes_spelling"]]}


def _some(maker: Maker, shape: Shape, count: float) -> Array:
    """Marks about `count` of the terms of each result."""
    return np.asarray(maker.dice.uniform(0, maker["terms"], shape) < count)


@recipe("MEAN", "REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN")
def _statistic(maker: Maker) -> Arguments:
    shape, axes, arguments = _reduction(maker)
    noise = maker.noise(shape, along=axes)
    last = tuple(-1 if axis in axes else slice(None) for axis in range(len(shape)))
    if maker["type"] == "float32" and maker.op.name in ("MEAN", "REDUCE_SUM"):
        # Or a long sum that stops short would stay within its bound.
        noise[last] *= max(1, maker["terms"] / 64)
    if maker.op.name == "MEAN":
        return arguments | {"x": averaged(maker, noise, maker["terms"])}
    if maker.op.name == "REDUCE_SUM":
        if maker.is_half:
            counted = _some(maker, shape, _TELLING_TERMS)
            counted[last] = True
            noise *= counted
        return arguments | {"x": maker.spanning("x", noise, maker.reach(half=1000))}
    # With the rest well behind the extreme, skipping one element shows. Extremes have either sign.
    lead = 0.3 if maker.op.name == "REDUCE_MAX" else -0.3
    noise = 0.7 * noise + lead * (_some(maker, shape, 1.5) - 1)
    return arguments | {"x": maker.spanning("x", noise, maker.reach())}


@recipe("REDUCE_PROD")
def _product(maker: Maker) -> Arguments:
    shape, _, arguments = _reduction(maker)
    noise = maker.noise(shape)
    factors = np.copysign(1.5 ** maker.noise(shape), noise + 0.5)
    return arguments | {"x": maker.storing("x", np.where(_some(maker, shape, 6), factors, 1))}


@recipe("REDUCE_ALL", "REDUCE_ANY")
def _quantifier(maker: Maker) -> Arguments:
    shape, _, arguments = _reduction(maker)
    return arguments | {"x": _some(maker, shape, 0.7) == (maker.op.name == "REDUCE_ANY")}


def _peaked(maker: Maker, count: int, lowest: float, gap: float = 0.1, sunk: bool = True) -> Array:
    """Draws noise with `count` distinct peaks from 1 down to `lowest` in each row along the axis.

    The rest is `gap` below. The first row's highest peak is its last element. Where values are to
    be equal, those of the last row are. With `sunk`, every second row lies wholly below zero.
    """
    axis, length = maker.axis()[0], maker["length"]
    noise = np.moveaxis(maker.noise(maker.shape_along(length)), axis, -1)
    rows = (noise.reshape(-1, length) + 1) * (lowest + 1 - gap) / 2 - 1
    count = min(count, length)
    # A peak in each of `count` runs, and the highest in any of them.
    starts = np.arange(count) * length // count
    places = starts + maker.dice.integers(0, length // count - 1, (len(rows), count))
    places = np.take_along_axis(places, maker.dice.uniform(0, 1, places.shape).argsort(), 1)
    places[0] = np.sort(places[0])[::-1]
    places[0, 0] = length - 1
    np.put_along_axis(rows, places, np.linspace(1, lowest, count), 1)
    if sunk:
        rows[1::2] = rows[1::2] * 0.4 - 0.6
    if maker["values"] == "equal":
        rows[-1] = 0.625
    return np.moveaxis(np.asarray(rows).reshape(noise.shape), -1, axis)


@recipe("SOFTMAX", "LOG_SOFTMAX")
def _softmax(maker: Maker) -> Arguments:
    # The peaks outweigh all the rest together, or else every share would be near zero.
    height = max(1.0, math.log(maker["length"]) - 1) / maker["beta"]
    if maker["zero_point"] in ("lowest", "highest"):
        height *= 2  # All values are on one side of zero.
    reach = maker.reach(1000, 100, ordinary=height)
    noise = _peaked(
        maker, 3, 0.75, 0.75 if maker["length"] > 16 else 0.1, maker["values"] == "large"
    )
    return {"x": maker.spanning("x", noise, reach), "axis": maker.axis()[1]}


@recipe("L2_NORMALIZATION")
def _l2_norm(maker: Maker) -> Arguments:
    shape = maker.shape_along(maker["length"])
    # Every row has a peak, and so a norm far from zero.
    noise = np.where((peaked := _peaked(maker, 8, 0.6, sunk=False)) >= 0.59, peaked, 0)
    if maker["values"] != "equal":
        noise *= np.sign(maker.noise(shape))
    if maker["length"] < 1000 and not maker.is_half and maker["values"] != "equal":
        noise = np.where(noise, noise, maker.noise(shape) / 2)
    is_long = maker["length"] >= 1000 and maker["values"] == "large"
    reach = squared_reach(
        maker, maker["length"] if is_long else 16, 0.5 if maker["values"] == "equal" else 4
    )
    x = maker.spanning("x", noise, reach * (100 if maker["values"] == "tiny" else 1) ** 0.5)
    if x.is_quantized and maker["length"] >= 1000:
        x = x.holding(np.where(noise, x.data, x.zero_point).astype(x.dtype))
    return {"x": x, "axis": maker.axis()[1]}


@recipe("LOCAL_RESPONSE_NORMALIZATION")
def _local_norm(maker: Maker) -> Arguments:
    return {"x": maker.x(maker.shape_along(maker["length"]), 2), "axis": maker.axis()[1]}


@recipe("ARGMAX", "ARGMIN")
def _position(maker: Maker) -> Arguments:
    noise = _peaked(maker, 3, 0.8) * (1 if maker.op.name == "ARGMAX" else -1)
    return {"x": maker.spanning("x", noise, maker.reach()), "axis": maker.axis()[1]}


@recipe("TOPK_V2")
def _top(maker: Maker) -> Arguments:
    return {"x": maker.spanning("x", _peaked(maker, maker["k"] + 1, -0.3), maker.reach())}


def _tensors(maker: Maker, way: str, shapes: dict[str, Shape]) -> Arguments:
    """Draws weights that neither fade nor blow up along a sequence, and other values within 1."""
    arguments = {}
    for name, shape in shapes.items():
        reach = math.sqrt(2 / shape[1]) if "weights" in name and len(shape) == 2 else 1
        arguments[way + name] = maker.spanning(way + name, maker.noise(shape), reach)
    return arguments


def _sequence(maker: Maker) -> tuple[Arguments, tuple[str, ...]]:
    """Draws x and any auxiliary input, and chooses the outputs. Also returns the directions."""
    outer = [maker["batch"]] + [maker["steps"]] * bool(maker["steps"])
    shape = (*(outer[::-1] if maker["time_major"] == "true" else outer), maker["input_size"])
    arguments = {"x": maker.x(shape, 8 if maker["activation"] == "RELU6" else 2)}
    if maker["aux_input_as"] not in (None, "omitted"):
        arguments |= _tensors(maker, "", {"aux_input": shape})
    if maker["merge_outputs"] == "false":
        maker.wanted.append("bw_output")
    if maker["state_outputs"] == "present":
        maker.wanted.append(maker.op.outputs[-1].params[-1].name)
    return arguments, DIRECTIONS if maker["merge_outputs"] else ("",)


@recipe("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
def _rnn(maker: Maker) -> Arguments:
    arguments, ways = _sequence(maker)
    for units, way in enumerate(ways, maker["units"]):
        shapes: dict[str, Shape] = {
            "weights": (units, maker["input_size"]),
            "recurrent_weights": (units, units),
            "bias": (units,),
            "hidden_state": (maker["batch"], units),
        }
        if "aux_input" in arguments:
            shapes["aux_weights"] = shapes["weights"]
        arguments |= _tensors(maker, way, shapes)
    return arguments


@recipe("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(maker: Maker) -> Arguments:
    arguments, ways = _sequence(maker)
    units, batch = maker["units"], maker["batch"]
    outputs = units // 2 + 2 if maker["projection"] == "present" else units
    optional: dict[str, dict[str, Shape]] = {
        "projection": {"projection_weights": (outputs, units)},
        "projection_bias": {"projection_bias": (outputs,)},
        "peepholes": {"cell_to_{}_weights": (units,)},
        "layer_norm": {"{}_layer_norm_weights": (units,)},
    }
    patterns: dict[str, Shape] = {
        "output_state": (batch, outputs),
        "cell_state": (batch, units),
        "input_to_{}_weights": (units, maker["input_size"]),
        "recurrent_to_{}_weights": (units, outputs),
        "{}_gate_bias": (units,),
    }
    if "aux_input" in arguments:
        patterns["aux_input_to_{}_weights"] = patterns["input_to_{}_weights"]
    for feature, more in optional.items():
        patterns |= more if maker[feature] == "present" else {}
    gates = GATES if maker["input_gate"] == "present" else GATES[1:]
    shapes = {name.format(gate): shape for name, shape in patterns.items() for gate in gates}
    shapes.pop("cell_to_cell_weights", None)
    for way in ways:
        arguments |= _tensors(maker, way, shapes)
    return arguments


@recipe("SVDF")
def _svdf(maker: Maker) -> Arguments:
    filters, memory = maker["units"] * maker["filters_per_unit"], maker["memory"]
    shapes: dict[str, Shape] = {
        "weights_feature": (filters, maker["input_size"]),
        "weights_time": (filters, memory),
        "bias": (maker["units"],),
        "state": (maker["batch"], filters * memory),
    }
    return _sequence(maker)[0] | _tensors(maker, "", shapes) | {"rank": maker["filters_per_unit"]}
