"""Operations that combine the elements along an axis."""

import math

import numpy as np

from nnhal.client.vts.graphs.draw import Draw, setting
from nnhal.client.vts.graphs.recipes.recipe import Arguments, recipe
from nnhal.client.vts.graphs.steps import Step, demand
from nnhal.client.vts.graphs.tiers import Tier
from nnhal.common.model.graph import Shape
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import BOOL

# Dividing by a smaller norm or deviation magnifies an earlier rounding.
_SMALLEST_NORM = 0.2
# A device may square and add in float16, whose largest value is 65504.
_LARGEST_SQUARES = 3e4


def _axes(draw: Draw, shape: Shape, most: int) -> tuple[Arguments, int]:
    """Draws axes that combine from 2 to `most` elements. Also returns how many they combine."""
    rank = len(shape)
    axes = draw.dice.order(rank)[: draw.dice.between(1, rank - 1)]
    count = math.prod(shape[axis] for axis in axes)
    demand(2 <= count <= most, "too few or too many elements to combine")
    axes += axes[:1] * draw.dice.chance(0.2)
    keep = draw.flag("keep_dims")
    return {
        "axes": setting([axis - rank * draw.dice.chance(0.3) for axis in axes]),
        "keep_dims": keep if draw.type_of("keep_dims") is BOOL else int(keep),
    }, count


@recipe(Tier.RELAXED, "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_SUM")
def _reduction(draw: Draw) -> Arguments:
    x = draw.x(draw.shape(min_rank=2))
    # A longer sum in float16, which is how Android adds, would leave the tier.
    return {"x": x} | _axes(draw, x.shape, most=128)[0]


@recipe(Tier.RELAXED, "REDUCE_PROD", alone=True)
def _product(draw: Draw) -> Arguments:
    shape = draw.shape(min_rank=2)
    offsets = draw.dice.uniform(-0.6, 0.6, shape)
    x = draw.holding("x", offsets + np.copysign(0.7, offsets))
    return {"x": x} | _axes(draw, shape, most=24)[0]


@recipe(Tier.RELAXED, "REDUCE_ALL", "REDUCE_ANY")
def _quantifier(draw: Draw) -> Arguments:
    shape = draw.shape(min_rank=2)
    arguments, count = _axes(draw, shape, most=1024)
    # Half of the groups have a rare value. Where the wrong value is rare, the case is redrawn.
    rare = draw.dice.uniform(0, 1, shape) < math.log(2) / count
    return {"x": draw.storing("x", rare ^ draw.dice.chance())} | arguments


def _distinct(draw: Draw, shape: Shape, axis: int) -> Tensor:
    """Draws values that are far apart along `axis`, so that every device ranks them alike."""
    ranks = draw.dice.uniform(0, 1, shape).argsort(axis)
    return draw.holding("x", (ranks - shape[axis] / 3 + draw.dice.uniform(0, 0.4, shape)) / 4)


@recipe(Tier.STRICT, "ARGMAX", "ARGMIN", alone=True)
def _arg_extreme(draw: Draw) -> Arguments:
    shape = draw.shape(min_rank=2, longest=48)
    axis = draw.dice.between(-len(shape), len(shape) - 1)
    return {"x": _distinct(draw, shape, axis), "axis": axis}


@recipe(Tier.STRICT, "TOPK_V2", alone=True)
def _top_k(draw: Draw) -> Arguments:
    shape = draw.shape(longest=48)
    return {"x": _distinct(draw, shape, -1), "k": draw.dice.between(1, shape[-1])}


@recipe(Tier.RELAXED, "SOFTMAX", "LOG_SOFTMAX")
def _softmax(draw: Draw) -> Arguments:
    # Along a long axis every share is so small that zeros would pass.
    x = draw.x(draw.shape(longest=24), (-4, 4))
    return {"x": x, "beta": draw.dice.pick((0.5, 1.0, 1.0, 1.5, 2.0)), "axis": draw.axis(x)}


def _has_clear_norms(step: Step) -> bool:
    squares = np.square(step.arguments["x"].real).sum(step.arguments.get("axis", -1))
    return bool(squares.min() >= _SMALLEST_NORM**2 and squares.max() <= _LARGEST_SQUARES)


@recipe(Tier.RELAXED, "L2_NORMALIZATION", safe=_has_clear_norms)
def _l2_normalization(draw: Draw) -> Arguments:
    x = draw.x(draw.shape(longest=32), (-4, 4))
    return {"x": x, "axis": draw.axis(x)}


@recipe(Tier.RELAXED, "LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(draw: Draw) -> Arguments:
    x, pick = draw.x(), draw.dice.pick
    return {
        "x": x,
        "radius": draw.dice.between(1, 5),
        "bias": pick((0.5, 1.0, 2.0)),
        "alpha": pick((0.0625, 0.25, 1.0)),
        "beta": pick((0.25, 0.5, 0.75)),
        "axis": draw.axis(x),
    }


def _has_clear_deviations(step: Step) -> bool:
    real, axes = step.arguments["x"].real, (2, 3) if step.arguments["nchw"] else (1, 2)
    largest = np.square(real).sum(axes).max()
    return bool(real.std(axes).min() >= _SMALLEST_NORM and largest <= _LARGEST_SQUARES)


@recipe(Tier.RELAXED, "INSTANCE_NORMALIZATION", safe=_has_clear_deviations)
def _instance_normalization(draw: Draw) -> Arguments:
    pick = draw.dice.pick
    return {
        "x": draw.x(draw.image_shape(24, 24)),
        "gamma": pick((0.5, 1.0, 2.0)),
        "beta": pick((-1.0, 0.0, 0.5)),
        "epsilon": pick((2.0**-13, 2.0**-7, 0.25)),
        "nchw": draw.flag("nchw"),
    }
