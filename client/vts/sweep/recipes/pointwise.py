"""Operands of the operations that compute each element from the elements in the same place."""

import numpy as np

from nnhal.client.vts.sweep.assembly import Arguments
from nnhal.client.vts.sweep.maker import Maker, zero_point
from nnhal.client.vts.sweep.recipes.recipe import recipe
from nnhal.common.model.graph import Array, ChannelQuant, Shape
from nnhal.common.model.quantization import as_float32
from nnhal.common.operations.aliases import I32, Q8_PER_CHANNEL

# The largest input in float32 and in float16, and an ordinary one.
_REACHES: dict[str, tuple[float, float, float]] = {
    "EXP": (80, 10, 4),
    "SIN": (30, 30, 3.125),
    "FLOOR": (1e10, 3000, 9),
    "HARD_SWISH": (1e15, 200, 5),
    "MUL": (1e15, 200, 4),
    "PRELU": (1e15, 200, 4),
    "DIV": (1e15, 1000, 4),
}
# Where activations change their formula.
_TURNING_POINTS = np.array([0, -1, 1, -3, 3])


def _reach(maker: Maker) -> float:
    return maker.reach(*_REACHES.get(maker.op.name, ()))


def _mixed(maker: Maker, noise: Array) -> Array:
    """Where values are large or tiny, makes a third of them ordinary, and a third in between."""
    reach = _reach(maker)
    if maker["values"] in ("large", "tiny") and maker.type_of("x").dtype.kind == "f":
        powers = maker.dice.uniform(0, 1, [noise.size])
        powers[::3], powers[1::3] = 0, 1
        noise = noise * ((4 / reach) ** powers).reshape(noise.shape)
    return noise


@recipe(
    *("ABS", "NEG", "EXP", "SIN", "FLOOR", "LOGICAL_NOT"),
    *("RELU", "RELU1", "RELU6", "LOGISTIC", "TANH", "HARD_SWISH", "ELU"),
)
def _unary(maker: Maker) -> Arguments:
    noise, reach = _mixed(maker, maker.noise(maker.shape())), _reach(maker)
    if noise.size > 8 and maker.type_of("x").dtype.kind == "f":
        noise.ravel()[2:7] = _TURNING_POINTS / reach
    return {"x": maker.spanning("x", noise, reach)}


@recipe("LOG", "SQRT", "RSQRT")
def _positive(maker: Maker) -> Arguments:
    noise = _mixed(maker, 0.52 + 0.48 * maker.noise(maker.shape()))
    if (kind := maker.type_of("x")).is_quantized:
        zero = zero_point(kind, maker["zero_point"])
        room = np.iinfo(kind.dtype).max - zero
        if maker["values"] == "ordinary" and noise.size > 8:
            noise.ravel()[2] = 1 / room  # The least value above zero, where the curve is steepest.
        return {"x": maker.storing("x", zero + noise * room, _reach(maker) / room, zero)}
    if maker.op.name == "SQRT" and noise.size > 3:
        noise.ravel()[2] = 0  # Where x times its reciprocal root is not a number.
    return {"x": maker.spanning("x", noise, _reach(maker))}


def _shapes(maker: Maker) -> tuple[Shape, Shape]:
    """Returns the shapes of x and of the other operand."""
    whole = maker.shape()
    if maker["broadcast"] == "absent":
        return whole, whole
    if maker["broadcast"] == "mutual":
        return (*whole[:-1], 1), (*whole[:-2], 1, whole[-1])
    marks = maker["broadcast"][1:-1].split(",")
    smaller = tuple(
        n if mark == "n" else 1 for n, mark in zip(whole[-len(marks) :], marks, strict=True)
    )
    return (smaller, whole) if maker["smaller_operand"] == "x" else (whole, smaller)


@recipe("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "LOGICAL_AND", "LOGICAL_OR", "PRELU")
def _binary(maker: Maker) -> Arguments:
    x_shape, y_shape = _shapes(maker)
    name, reach = "alpha" if maker.op.name == "PRELU" else "y", _reach(maker)
    other = reach
    if maker.op.name in ("MUL", "PRELU"):
        reach, other = (
            (min(reach, 4e4),) * 2 if maker.type_of("x") is I32 else (reach, max(1.5, reach / 3))
        )
    elif maker["activation"] in ("RELU1", "RELU6") and maker["values"] != "large":
        reach = other = reach * 0.7
    x = maker.x(x_shape, reach)
    arguments = {
        "x": x,
        name: maker.spanning(name, maker.varied(maker.noise(y_shape), other), other, x),
    }
    if maker.op.name == "MUL" and x.is_quantized:
        scale, zero = maker.fitted(x.real * arguments["y"].real, x)
        maker.output = max(scale, as_float32(1.01 * x.scale * arguments["y"].scale)), zero
    return arguments


@recipe("DIV")
def _quotient(maker: Maker) -> Arguments:
    x_shape, y_shape = _shapes(maker)
    noise = maker.varied(maker.noise(y_shape), 1)
    divisors = np.copysign(0.25 + 0.75 * np.abs(noise), noise)
    reach: float = 12 if maker.type_of("x") is I32 else 2
    if maker["values"] in ("large", "tiny") and maker.type_of("x") is not I32:
        reach = _reach(maker) / 2
    return {"x": maker.x(x_shape, _reach(maker)), "y": maker.spanning("y", divisors, reach)}


@recipe("POW")
def _power(maker: Maker) -> Arguments:
    x_shape, y_shape = _shapes(maker)
    bases = 0.55 + 0.45 * maker.varied(maker.noise(x_shape), 1)
    exponents = 2 * maker.noise(y_shape)
    if maker["exponents"] != "fractions":
        bases = np.copysign(bases, maker.noise(x_shape))
        exponents = np.resize([2.0, 3, -1, 1, 0, -2], y_shape)
    x = maker.spanning("x", bases, maker.reach(1e10, 30))
    return {"x": x, "y": maker.storing("y", exponents)}


@recipe("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
def _comparison(maker: Maker) -> Arguments:
    """Draws from a few levels, so that many pairs are equal."""
    arguments: Arguments = {}
    for name, shape in zip("xy", _shapes(maker), strict=True):
        noise = maker.noise(shape)
        levels = np.rint(noise * 2 - 0.25) / 2
        if maker.type_of("x") is I32 and maker["values"] == "large":
            levels = 1 - (levels + 1) * 2 / maker.reach()  # Neighbours that float32 cannot part.
        is_bool = maker.type_of("x").dtype.kind == "b"
        arguments[name] = maker.spanning(
            name, noise if is_bool else levels, maker.reach(), arguments.get("x")
        )
    x, y = arguments.values()
    if x.is_quantized and maker["y_quantization"] != "that of x":
        # Only zero is sure to be a value of both.
        for name, each in (("x", x), ("y", y)):
            stored = np.where(maker.noise(each.shape) < -0.2, each.zero_point, each.data)
            arguments[name] = each.holding(stored.astype(each.dtype))
    return arguments


@recipe("SELECT")
def _select(maker: Maker) -> Arguments:
    x = maker.x(shape := maker.shape())
    y = maker.spanning("y", maker.noise(shape), maker.reach(), x)
    return {"condition": maker.noise(shape) > 0, "x": x, "y": y}


@recipe("QUANTIZE")
def _quantize(maker: Maker) -> Arguments:
    x = maker.spanning("x", _mixed(maker, maker.noise(maker.shape())), maker.reach())
    # Large values lie far beyond the output's range.
    maker.output = maker.fitted(x.real.clip(-4, 4))
    return {"x": x}


@recipe("DEQUANTIZE", "RANK")
def _any_tensor(maker: Maker) -> Arguments:
    shape = maker.shape()
    if maker.type_of("x") is not Q8_PER_CHANNEL:
        return {"x": maker.x(shape)}
    axis = len(shape) - 1 if maker["channel_axis"] == "last" else 0
    scales = (maker.noise([shape[axis]]) + 1.5) * maker.reach() / 256
    channels = ChannelQuant(tuple(scales.astype(np.float32).tolist()), axis)
    return {"x": maker.storing("x", maker.noise(shape) * 127, channels=channels)}


@recipe("CAST")
def _cast(maker: Maker) -> Arguments:
    """Draws values that both types hold. Only floats get fractions, as CAST names no rounding."""
    kinds = maker.type_of("x"), maker.type_of("output")
    if kinds[0] is kinds[1] or all(kind.dtype.kind == "f" for kind in kinds):
        x = maker.x(maker.shape(), 2.0**30 if kinds[0] is I32 else 100)
        maker.output = x.scale, x.zero_point
        return {"x": x}
    maker.output, noise = (1.0, 0), maker.noise(maker.shape())
    is_byte = any(kind.is_quantized for kind in kinds)
    most = 2**11 if maker.is_half else 2**24
    whole = np.rint((noise + 1) * 127.5 if is_byte else noise * most)
    return {"x": maker.storing("x", whole, float(kinds[0].is_quantized))}


@recipe("FILL")
def _fill(maker: Maker) -> Arguments:
    return {"shape": maker.shape()}
