"""Operations that compute each element from the elements in the same place."""

import numpy as np

from nnhal.client.vts.graphs.draw import Draw, calibrate
from nnhal.client.vts.graphs.recipes.recipe import Arguments, recipe
from nnhal.client.vts.graphs.steps import Step, demand
from nnhal.client.vts.graphs.tiers import Tier
from nnhal.common.model.graph import Shape
from nnhal.common.model.tensor import Tensor

# Nearer to zero than this, logarithms, roots and quotients magnify an earlier rounding.
_CLEARANCE = 0.1
_COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")


def _is_positive(step: Step) -> bool:
    return bool(step.arguments["x"].real.min() >= _CLEARANCE)


def _has_clear_divisor(step: Step) -> bool:
    return bool(np.abs(step.arguments["y"].real).min() >= _CLEARANCE)


@recipe(Tier.STRICT, "LOGICAL_NOT")
@recipe(Tier.MEDIUM, "ABS", "NEG", "RELU", "RELU1")
@recipe(Tier.RELAXED, "EXP", "LOGISTIC", "SIN", "TANH")
def _signed(draw: Draw) -> Arguments:
    reach = draw.dice.pick((2, 3, 4))
    return {"x": draw.x(span=(-reach, reach))}


@recipe(Tier.MEDIUM, "RELU6")
def _beyond_six(draw: Draw) -> Arguments:
    return {"x": draw.x(span=(-3, 9))}


@recipe(Tier.MEDIUM, "ELU", "HARD_SWISH")
def _smooth(draw: Draw) -> Arguments:
    return {"x": draw.x(span=(-4, 4)), "alpha": draw.dice.pick((0.5, 1.0, 1.5, 2.0))}


@recipe(Tier.RELAXED, "LOG", "RSQRT", "SQRT", safe=_is_positive)
def _positive(draw: Draw) -> Arguments:
    x = draw.x(span=(0.125, draw.dice.pick((2, 8, 32))))
    demand(not x.is_quantized or x.real.min() > 0, "the output has no range to be fitted to")
    return {"x": x}


def _pair(draw: Draw) -> Arguments:
    x = draw.x()
    y = draw.reusable(x) or draw.tensor("y", draw.broadcasting(x), *draw.span())
    return {"x": y, "y": x} if draw.dice.chance(0.3) else {"x": x, "y": y}


recipe(Tier.STRICT, "LOGICAL_AND", "LOGICAL_OR")(_pair)
recipe(Tier.MEDIUM, "MAXIMUM", "MINIMUM")(_pair)


@recipe(Tier.MEDIUM, "ADD", "MUL", "SUB")
def _arithmetic(draw: Draw) -> Arguments:
    return _pair(draw) | {"activation": draw.activation()}


@recipe(Tier.RELAXED, "DIV", safe=_has_clear_divisor)
def _div(draw: Draw) -> Arguments:
    x = draw.x()
    offsets = draw.dice.uniform(-2, 2, draw.broadcasting(x))
    y = draw.holding("y", offsets + np.copysign(0.25, offsets))
    return {"x": x, "y": y, "activation": draw.activation()}


@recipe(Tier.RELAXED, "POW", safe=_is_positive)
def _pow(draw: Draw) -> Arguments:
    x = draw.x(span=(0.25, 4))
    return {"x": x, "y": draw.tensor("y", draw.broadcasting(x), -2, 2)}


@recipe(Tier.MEDIUM, "PRELU")
def _prelu(draw: Draw) -> Arguments:
    x = draw.x(span=(-4, 4))
    return {"x": x, "alpha": draw.tensor("alpha", draw.broadcasting(x), -0.5, 1)}


@recipe(Tier.STRICT, "SELECT", rescales=True)
def _select(draw: Draw) -> Arguments:
    x = draw.x()
    y = draw.reusable(x) or draw.tensor("y", x.shape, *draw.span())
    return {"condition": draw.tensor("condition", x.shape, 0, 1), "x": x, "y": y}


@recipe(Tier.STRICT, *_COMPARISONS, alone=True)
def _comparison(draw: Draw) -> Arguments:
    """Draws a few values that every type holds exactly, so that they are equal on any device."""
    levels = draw.dice.integers(-16, 16, [3]) / 2

    def side(name: str, shape: Shape) -> Tensor:
        real = levels[draw.dice.integers(0, 2, shape)]
        if not (kind := draw.type_of(name)).is_quantized:
            return draw.holding(name, real)
        zero_point = np.iinfo(kind.dtype).min + draw.dice.between(64, 191)
        return draw.quantizing(name, real, draw.dice.pick((0.125, 0.25, 0.5)), zero_point)

    x = side("x", draw.shape())
    return {"x": x, "y": side("y", draw.broadcasting(x))}


@recipe(Tier.MEDIUM, "FLOOR", alone=True)
def _floor(draw: Draw) -> Arguments:
    shape = draw.shape()
    real = draw.dice.integers(-20, 20, shape) + draw.dice.uniform(0.1, 0.9, shape)
    return {"x": draw.holding("x", real)}


@recipe(Tier.MEDIUM, "CAST", alone=True)
def _cast(draw: Draw) -> Arguments:
    """Draws values that both types hold. Only floats get fractions, as CAST names no rounding."""
    shape, source, target = draw.shape(), draw.type_of("x"), draw.type_of("output")
    low = 0 if "u" in (source.dtype.kind, target.dtype.kind) else -99
    stored = draw.dice.integers(low, 99, shape).astype(np.float64)
    if source.dtype.kind == "b":
        stored = np.sign(stored).clip(0)
    elif source.dtype.kind == target.dtype.kind == "f":
        stored += draw.dice.integers(1, 3, shape) / 4
    x = draw.storing("x", stored, *calibrate(-1, 3, source) if source.is_quantized else ())
    return {"x": x, "out": calibrate(-2, 1, target) if target.is_quantized else None}


@recipe(Tier.MEDIUM, "QUANTIZE", alone=True)
def _quantize(draw: Draw) -> Arguments:
    """Draws values far from a rounding tie, and a few beyond each end of the range."""
    shape, kind = draw.shape(), draw.type_of("output")
    scale, zero_point = calibrate(*draw.span(), kind)
    limits = np.iinfo(kind.dtype)
    steps = draw.dice.integers(limits.min - 8, limits.max + 8, shape) - zero_point
    real = (steps + draw.dice.uniform(-0.2, 0.2, shape)) * scale
    demand(real.size >= 100, "too few values to show a rounding")
    return {"x": draw.holding("x", real), "out": (scale, zero_point)}


@recipe(Tier.MEDIUM, "DEQUANTIZE", alone=True)
def _dequantize(draw: Draw) -> Arguments:
    shape = draw.shape()
    channel_dim = draw.dice.between(0, len(shape) - 1)
    sizes = draw.dice.uniform(0.5, 4, [shape[channel_dim]] + [1] * len(shape[channel_dim + 1 :]))
    return {"x": draw.holding("x", draw.dice.uniform(-1, 1, shape) * sizes, channel_dim)}
