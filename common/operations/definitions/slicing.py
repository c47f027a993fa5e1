"""Operations that cut regular pieces out of a tensor.

The pieces are copies, since a view would keep all of the tensor alive.
"""

from typing import Any

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import I32, V1_1
from nnhal.common.operations.blockwise import copied, stop_between
from nnhal.common.operations.definitions._movement import (
    NUMERIC_TYPES,
    Movement,
    integers,
    real_types,
    with_extent,
)
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Op, require, require_axis
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import forms, scalar, tensor
from nnhal.common.operations.sweeps import movement


class Slice(Movement, code=OperationType.SLICE):
    """Takes size[i] entries from begin[i] on, along each axis i. A size of -1 takes the rest."""

    inputs = forms(tensor("x"), tensor("begin", I32, rank=1), tensor("size", I32, rank=1))
    types = NUMERIC_TYPES
    zero_sized = True
    sweep = movement.SLICE

    @staticmethod
    def shape(x: Tensor, begin: Tensor, size: Tensor) -> Shape:
        starts = integers("begin", begin, x.rank, minimum=0)
        counts = integers("size", size, x.rank, minimum=-1)
        result = []
        for axis, (extent, start, count) in enumerate(zip(x.shape, starts, counts, strict=True)):
            left = extent - start
            require(left >= 0, "begin", f"is {start} on axis {axis}, past the extent {extent} of x")
            require(count <= left, "size", f"is {count} on axis {axis}, where only {left} are left")
            result.append(left if count == -1 else count)
        return tuple(result)

    @staticmethod
    def kernel(x: Tensor, begin: Tensor, output: Tensor) -> Array:
        spans = zip(begin.data.tolist(), output.shape, strict=True)
        return copied(x.data[tuple(slice(start, start + count) for start, count in spans)])


def strided_slices(rank: int, params: dict[str, Any]) -> tuple[slice, ...]:
    """Returns STRIDED_SLICE's slice for each axis. Android wraps and clamps as Python does."""

    def bounds(name: str) -> list[int | None]:
        values, mask = integers(name, params[name], rank), params[f"{name}_mask"]
        return [None if mask >> axis & 1 else value for axis, value in enumerate(values)]

    strides = integers("strides", params["strides"], rank)
    require(all(strides), "strides", f"is {strides}, none may be 0")
    return tuple(map(slice, bounds("begin"), bounds("end"), strides))


class StridedSlice(Movement, code=OperationType.STRIDED_SLICE):
    """Takes x[begin[i]:end[i]:strides[i]] along each axis i, with Python's rules for slices.

    Bit i of `begin_mask` or `end_mask` leaves that bound open. Bit i of `shrink_axis_mask` drops
    the axis, whose slice must be one entry with a positive stride. If no axis is left, the result
    has shape [1].
    """

    inputs = forms(
        tensor("x", max_rank=4),
        *(tensor(name, I32, rank=1) for name in ("begin", "end", "strides")),
        *(scalar(f"{name}_mask", default=0) for name in ("begin", "end", "shrink_axis")),
    )
    types = real_types(V1_1)
    sweep = movement.STRIDED_SLICE

    @staticmethod
    def shape(x: Tensor, shrink_axis_mask: int, **params: Any) -> Shape:
        result = []
        for axis, span in enumerate(strided_slices(x.rank, params)):
            count = len(range(x.shape[axis])[span])
            if shrink_axis_mask >> axis & 1:
                require(
                    count == 1 and span.step > 0,
                    "shrink_axis_mask",
                    f"drops axis {axis}, whose slice has length {count} and stride {span.step}; "
                    "it needs length 1 and a positive stride",
                )
            else:
                result.append(count)
        return tuple(result) or (1,)

    @staticmethod
    def kernel(x: Tensor, output: Tensor, **params: Any) -> Array:
        return copied(x.data[strided_slices(x.rank, params)]).reshape(output.shape)


class Split(Op, code=OperationType.SPLIT):
    """Cuts x along `axis` into `num_splits` equal parts, one for each output."""

    inputs = forms(tensor("x"), scalar("axis"), scalar("num_splits", minimum=1))
    outputs = forms(tensor("parts", many="num_splits", quant=same_as("x")))
    types = NUMERIC_TYPES
    error_bound = Bound.SELECTION
    sweep = movement.SPLIT

    @staticmethod
    def shape(x: Tensor, axis: int, num_splits: int, parts: list[Tensor]) -> list[Shape]:
        axis = require_axis(axis, x.rank)
        extent = x.shape[axis]
        require(
            extent % num_splits == 0,
            "num_splits",
            f"is {num_splits}, must divide the extent {extent} of x on axis {axis}",
        )
        require(
            num_splits == len(parts),
            "num_splits",
            f"is {num_splits}, must be the number of outputs, {len(parts)}",
        )
        return [with_extent(x.shape, axis, extent // num_splits)] * num_splits

    @staticmethod
    def kernel(x: Tensor, axis: int, num_splits: int) -> list[Array]:
        axis %= x.rank
        groups = x.data.reshape(*x.shape[:axis], num_splits, -1, *x.shape[axis + 1 :])
        return [copied(group) for group in stop_between(np.moveaxis(groups, axis, 0))]
