"""Operations that join or repeat tensors."""

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import round_half_away, saturate
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import AIDL2, I32, V1_0, V1_2
from nnhal.common.operations.blockwise import assign, mapped, stop_between
from nnhal.common.operations.definitions._byte_tables import every_byte
from nnhal.common.operations.definitions._movement import (
    FIVE_TYPES,
    NUMERIC_TYPES,
    Movement,
    integers,
    real_types,
    require_like,
    require_rank_limit,
    with_extent,
)
from nnhal.common.operations.definitions._signed import as_unsigned
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Aspect, Op, require
from nnhal.common.operations.signature import Gate, Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import movement


def _is_rescaled(part: Tensor, output: Tensor) -> bool:
    return (part.scale, part.zero_point) != (output.scale, output.zero_point)


def _any_rescaled(x: list[Tensor], output: Tensor) -> bool:
    return any(_is_rescaled(part, output) for part in x)


def _rescaling_table(part: Tensor, output: Tensor) -> Array:
    """Returns a table that requantizes each of the 256 byte values from `part` to `output`."""
    part = as_unsigned(every_byte(part))
    stored = part.data.astype(np.float32)
    # float32, in this order, so that near-ties fall as they do on Android.
    ratio = np.float32(part.scale) * (np.float32(1) / np.float32(output.scale))
    # From 256 on every non-zero value saturates; an infinite ratio would make zero a NaN.
    ratio = np.minimum(ratio, np.float32(256))
    steps = round_half_away(stored * ratio - np.float32(part.zero_point) * ratio)
    return saturate(steps + output.zero_point, output.dtype)


class Concatenation(Op, code=OperationType.CONCATENATION):
    """Joins tensors along `axis`, the only one on which their shapes may differ.

    A quantized input is converted to the output's scale and zeroPoint.
    """

    inputs = forms(tensor("x", max_rank=4, many=True), scalar("axis", minimum=0))
    types = real_types(V1_0)
    gates = (Gate(V1_2, "an input whose scale or zeroPoint is not the output's", _any_rescaled),)
    zero_sized = True
    error_bound = Bound.SELECTION
    sweep = movement.CONCATENATION

    @staticmethod
    def shape(x: list[Tensor], axis: int) -> Shape:
        first = x[0].shape
        require(axis < len(first), "axis", f"is {axis}, must be in [0, {len(first)})")
        for part in x:
            require(
                part.rank == len(first) and with_extent(part.shape, axis, first[axis]) == first,
                "x",
                f"have shapes {list(first)} and {list(part.shape)}, "
                f"which may differ only on axis {axis}",
                Aspect.SHAPE,
            )
        return with_extent(first, axis, sum(part.shape[axis] for part in x))

    @staticmethod
    def pack(x: list[Tensor], output: Tensor) -> list[Array | None]:
        return [
            _rescaling_table(part, output) if _is_rescaled(part, output) else None
            for part in stop_between(x)
        ]

    @staticmethod
    def kernel(x: list[Tensor], axis: int, packed: list[Array | None]) -> Array:
        shape = with_extent(x[0].shape, axis, sum(part.shape[axis] for part in x))
        result, start = np.empty(shape, x[0].data.dtype), 0
        for part, table in zip(stop_between(x), packed, strict=True):
            values, end = part.data, start + part.shape[axis]
            if table is not None:
                values = mapped(table.take, values.view(np.uint8))
            assign(result[(slice(None),) * axis + (slice(start, end),)], values)
            start = end
        return result


class Pack(Movement, code=OperationType.PACK):
    """Stacks tensors of one shape along a new axis, which becomes axis `axis` of the result.

    All of them have the output's scale and zeroPoint.
    """

    inputs = forms(scalar("axis", minimum=0), tensor("x", many=True))
    types = (Types(AIDL2, T=FIVE_TYPES),)
    sweep = movement.PACK

    @staticmethod
    def check(x: list[Tensor], output: Tensor) -> None:
        ranked = next((part for part in x if part.known_shape is not None), x[0])
        for part in x:
            require_like("x", part, ranked)
        require_like("output", output, ranked, more_axes=1)

    @staticmethod
    def shape(axis: int, x: list[Tensor]) -> Shape:
        first = x[0].shape
        require(axis <= len(first), "axis", f"is {axis}, must be in [0, {len(first)}]")
        require_rank_limit("x", len(first) + 1)
        for part in x:
            require(
                part.shape == first,
                "x",
                f"have shapes {list(first)} and {list(part.shape)}, which must be equal",
                Aspect.SHAPE,
            )
        return (*first[:axis], len(x), *first[axis:])

    @staticmethod
    def kernel(axis: int, x: list[Tensor]) -> Array:
        first = x[0].data
        result = np.empty((*first.shape[:axis], len(x), *first.shape[axis:]), first.dtype)
        for position, part in enumerate(stop_between(x)):
            assign(result[(slice(None),) * axis + (position, ...)], part.data)
        return result


class Tile(Movement, code=OperationType.TILE):
    """Repeats the whole of x multiples[i] times along each axis i."""

    inputs = forms(tensor("x"), tensor("multiples", I32, rank=1))
    types = NUMERIC_TYPES
    sweep = movement.TILE

    @staticmethod
    def shape(x: Tensor, multiples: Tensor) -> Shape:
        counts = integers("multiples", multiples, x.rank, minimum=1)
        return tuple(extent * count for extent, count in zip(x.shape, counts, strict=True))

    @staticmethod
    def kernel(x: Tensor, multiples: Tensor) -> Array:
        pairs = list(zip(multiples.data.tolist(), x.shape, strict=True))
        copies = np.empty([extent for pair in pairs for extent in pair], x.data.dtype)
        assign(copies, x.data.reshape([each for extent in x.shape for each in (1, extent)]))
        return copies.reshape([count * extent for count, extent in pairs])
