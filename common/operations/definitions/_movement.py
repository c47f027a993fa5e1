"""What the operations that only move values share."""

from collections.abc import Sequence

import numpy as np

from nnhal.common.model.enums import Version
from nnhal.common.model.graph import MAX_RANK, Array, Shape
from nnhal.common.model.tensor import PartialShape, Tensor, describe_shape, merge_shapes
from nnhal.common.operations.aliases import F16, F32, I32, Q8, Q8_SIGNED, V1_2
from nnhal.common.operations.blockwise import assign, blocks
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Aspect, Op, RuleViolation, require, require_shape
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import Gate, Types, forms, tensor

NUMERIC_TYPES = (Types(V1_2, T=(F32, F16, I32, Q8)), SIGNED)
FIVE_TYPES = (F32, F16, I32, Q8, Q8_SIGNED)
NONZERO_PAD = Gate(V1_2, "padding with a zeroPoint other than 0", lambda x: x.zero_point != 0)


class Movement(Op):
    """An operation whose output holds stored values of `x`, and so shares its quantization."""

    outputs = forms(tensor("output", quant=same_as("x")))
    error_bound = Bound.SELECTION


def real_types(since: Version) -> tuple[Types, ...]:
    """Returns the type rows: float32 and quant8 from `since`, float16 from 1.2, signed from 1.3."""
    return Types(since, T=(F32, Q8)), Types(V1_2, T=F16), SIGNED


def integers(param: str, values: Tensor, count: int, minimum: int | None = None) -> list[int]:
    """Checks a vector's length and minimum, and returns it as Python ints, which cannot wrap."""
    require_shape(param, values, (count,))
    result: list[int] = values.data.tolist()
    if minimum is not None:
        require(min(result) >= minimum, param, f"is {result}, each must be at least {minimum}")
    return result


def require_rank_limit(param: str, rank: int) -> None:
    """Raises RuleViolation if `param` gives the result a rank above the limit."""
    require(rank <= MAX_RANK, param, f"gives a result of rank {rank}; the limit is {MAX_RANK}")


def require_like(param: str, tensor: Tensor, other: Tensor, more_axes: int = 0) -> None:
    """Requires the scale, the zeroPoint and, if both are known, the rank of `other`.

    The operations that came with AIDL make these part of a model's validity.
    """
    is_alike = (tensor.scale, tensor.zero_point) == (other.scale, other.zero_point)
    require(
        is_alike or not tensor.is_quantized,
        param,
        f"has scale {tensor.scale:.9g} and zeroPoint {tensor.zero_point}, "
        f"must have {other.scale:.9g} and {other.zero_point}",
        Aspect.TYPE,
    )
    if tensor.known_shape is not None and other.known_shape is not None:
        rank = other.rank + more_axes
        require(tensor.rank == rank, param, f"has rank {tensor.rank}, must be {rank}", Aspect.RANK)


def require_extents(param: str, tensor: Tensor, wanted: PartialShape) -> None:
    """Requires what is known of a tensor's shape to agree with what is known of `wanted`."""
    try:
        merge_shapes(tensor.known_shape, wanted)
    except ValueError:
        fact = f"has shape {describe_shape(tensor.known_shape)}, must be {describe_shape(wanted)}"
        raise RuleViolation(param, fact, Aspect.SHAPE) from None


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def pad_amounts(paddings: Tensor, axes: int) -> list[list[int]]:
    """Checks `paddings`, and returns the [before, after] amounts for each axis."""
    require_shape("paddings", paddings, (axes, 2))
    amounts: list[list[int]] = paddings.data.tolist()
    require(min(map(min, amounts)) >= 0, "paddings", f"is {amounts}, each must be at least 0")
    return amounts


def padded_shape(shape: Shape, amounts: Sequence[Sequence[int]]) -> Shape:
    return tuple(extent + sum(pair) for extent, pair in zip(shape, amounts, strict=True))


def pad(values: Array, amounts: Sequence[Sequence[int]], fill: float) -> Array:
    """Pads `values` with `fill`. On small tensors this is many times faster than np.pad."""
    result = np.empty(padded_shape(values.shape, amounts), values.dtype)
    assign(result, fill)
    assign(result[inside_padding(values.shape, amounts)], values)
    return result


def inside_padding(shape: Shape, amounts: Sequence[Sequence[int]]) -> tuple[slice, ...]:
    """Returns where a tensor of `shape` lies once it is padded."""
    pairs = zip(shape, amounts, strict=True)
    return tuple(slice(before, before + extent) for extent, (before, _) in pairs)


def distinct_axes(axes: Tensor, rank: int) -> set[int]:
    """Returns the valid `axes` counted from the front, without repeats."""
    found: set[int] = set()
    for block in blocks(axes.shape):
        found.update(axis % rank for axis in set(axes.data[block].tolist()))
    return found
