"""Rearranges tensors of a rank above 4, as converters do when they split attention into heads.

No HAL operation can bring such a tensor back to a rank that the layers take. So it travels flat,
and each step works on a view of rank 3 or 4.
"""

import math
from collections.abc import Callable, Sequence
from typing import cast

from nnhal.client.builder import Value
from nnhal.client.tflite.graph import Operator, TfliteModel
from nnhal.client.tflite.mappings.source_op import SourceOp
from nnhal.common.model.graph import Shape
from nnhal.common.runtime import around

_MAX_RANK = 4
# The HAL has these for any rank, and the others only up to 4.
_ANY_RANK = {"SLICE", "BROADCAST_TO", "EXPAND_DIMS"}
_REARRANGING = {*_ANY_RANK, "RESHAPE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE", "UNPACK"}


def flat_tensors(model: TfliteModel, op: Operator) -> set[int]:
    """Returns the tensors around `op` that must travel flat, which they do all or not at all.

    They are those of a high rank that it reaches, if they are only rearranged.
    """

    def high(indexes: Sequence[int]) -> set[int]:
        tensors = (model.tensors[index] for index in indexes)
        return {t.index for t in tensors if len(t.shape or ()) > _MAX_RANK and not t.is_constant}

    if model.number:  # A subgraph's inputs and outputs keep the shapes that its caller has.
        return set()
    found: set[int] = set()
    reached = [op]
    while new := high([i for o in reached for i in o.reads + o.outputs]) - found:
        found |= new
        reached = [each for each in model.live if not found.isdisjoint(each.reads + each.outputs)]
    is_needed = any(each.name not in _ANY_RANK and high(each.reads) for each in reached)
    return found if is_needed and all(each.name in _REARRANGING for each in reached) else set()


def by_axis(
    s: SourceOp, shape: Shape, step: Callable[[Value, int], Value], axes: Sequence[int]
) -> Value:
    """Applies `step` to input 0, of this shape, for each of `axes` as the middle one of three."""
    x, extents = s.value(0), list(shape)
    for axis in axes:
        x = step(s.shaped(x, around(tuple(extents), axis)), axis)
        extents[axis] = cast(Shape, x.shape)[1]
    return s.hal.reshape(x, s.carried(s.outputs[0]))


def transposed(s: SourceOp, order: list[int]) -> Value:
    """Brings one run of axes after another to the front, past those that belong behind it."""
    x, shape, axes = s.value(0), s.shape(0), sorted(order)
    for start, wanted in enumerate(order):
        if (middle := axes.index(wanted)) > start:
            end = middle + 1
            while end < len(axes) and axes[end] == order[start + end - middle]:
                end += 1
            before, passed, run, after = (
                axes[:start],
                axes[start:middle],
                axes[middle:end],
                axes[end:],
            )
            view = tuple(math.prod(shape[a] for a in part) for part in (before, passed, run, after))
            x = s.hal.transpose(s.shaped(x, view), perm=[0, 2, 1, 3])
            axes = before + run + passed + after
    return s.hal.reshape(x, s.carried(s.outputs[0]))
