"""Operations that combine all the elements along some axes into one."""

import math
from typing import ClassVar

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import B8, BOOL, F16, F32, I32, Q8, V1_1, V1_2
from nnhal.common.operations.blockwise import by_lines, reduced
from nnhal.common.operations.definitions._movement import distinct_axes
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Op, require
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import reducing

_TENSORS = (tensor("x", max_rank=4), tensor("axes", I32, rank=1))
_SAME_QUANTIZATION = forms(tensor("output", quant=same_as("x")))
_FLOATS = (Types(V1_2, T=(F32, F16)),)


def _distinct(axes: Tensor, rank: int) -> tuple[int, ...]:
    """Checks `axes`, and returns them non-negative, sorted and without repeats."""
    for axis in (int(axes.data.min()), int(axes.data.max())):
        require(-rank <= axis < rank, "axes", f"holds {axis}, must be in [{-rank}, {rank})")
    return tuple(sorted(distinct_axes(axes, rank)))


class _Reduction(Op):
    inputs = forms(*_TENSORS, scalar("keep_dims", BOOL, default=False))
    sweep = reducing.REDUCTION

    combine: ClassVar[np.ufunc]

    @staticmethod
    def shape(x: Tensor, axes: Tensor, keep_dims: int) -> Shape:
        gone = _distinct(axes, x.rank)
        if keep_dims > 0:
            return tuple(1 if axis in gone else extent for axis, extent in enumerate(x.shape))
        return tuple(extent for axis, extent in enumerate(x.shape) if axis not in gone) or (1,)

    @classmethod
    def reduce(cls, x: Tensor, axes: tuple[int, ...]) -> Array:
        return reduced(cls.combine, axes, None, np.asarray, x.data)

    @classmethod
    def kernel(cls, x: Tensor, axes: Tensor, output: Tensor) -> Array:
        along = _distinct(axes, x.rank)

        def of_lines(lines: Tensor) -> Array:
            return cls.reduce(lines, along).astype(output.dtype, copy=False)

        return by_lines(of_lines, x, along).reshape(output.shape)


class Mean(_Reduction, code=OperationType.MEAN):
    """The mean along `axes`, which may repeat.

    They stay with extent 1 if `keep_dims` is positive. If no axis is left, the shape is [1].
    """

    inputs = forms(*_TENSORS, scalar("keep_dims", default=0))
    outputs = _SAME_QUANTIZATION
    types = (Types(V1_1, T=(F32, Q8)), Types(V1_2, T=F16), SIGNED)
    error_bound = Bound.MEAN
    sweep = reducing.MEAN

    @classmethod
    def reduce(cls, x: Tensor, axes: tuple[int, ...]) -> Array:
        count = math.prod(x.shape[axis] for axis in axes)
        if not x.is_quantized:
            return reduced(np.add, axes, np.float64, np.asarray, x.data) / count
        # Rounds to nearest. Android truncates, which is at most 1 lower but biases the next layer.
        totals = reduced(np.add, axes, np.int64, np.asarray, x.data)
        return np.asarray((totals + count // 2) // count)


class ReduceSum(_Reduction, code=OperationType.REDUCE_SUM):
    """The sum along `axes`, which may repeat.

    They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1].
    """

    types = _FLOATS
    error_bound = Bound.SUM
    sweep = reducing.SUM

    @classmethod
    def reduce(cls, x: Tensor, axes: tuple[int, ...]) -> Array:
        # Android sums float16 in float16, where adding ones stops having an effect at 2048.
        return reduced(np.add, axes, np.float64, np.asarray, x.data)


class ReduceProd(_Reduction, code=OperationType.REDUCE_PROD):
    """The product along `axes`, which may repeat. A factor of 0 gives 0, even beside an infinity.

    The axes stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1].
    """

    types = _FLOATS
    error_bound = Bound.PRODUCT
    sweep = reducing.PRODUCT

    @classmethod
    def reduce(cls, x: Tensor, axes: tuple[int, ...]) -> Array:
        has_no_zero = reduced(np.logical_and, axes, bool, np.asarray, x.data)
        return np.where(has_no_zero, reduced(np.multiply, axes, np.float64, np.asarray, x.data), 0)


class ReduceMax(_Reduction, code=OperationType.REDUCE_MAX):
    """The largest value along `axes`, which may repeat.

    They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1].
    """

    outputs = _SAME_QUANTIZATION
    types = (Types(V1_2, T=(F32, F16, Q8)), SIGNED)
    combine = np.maximum
    error_bound = Bound.SELECTION


class ReduceMin(_Reduction, code=OperationType.REDUCE_MIN):
    """The smallest value along `axes`, which may repeat.

    They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1].
    """

    outputs = _SAME_QUANTIZATION
    types = (Types(V1_2, T=(F32, F16, Q8)), SIGNED)
    combine = np.minimum
    error_bound = Bound.SELECTION


class ReduceAll(_Reduction, code=OperationType.REDUCE_ALL):
    """Whether every value is true along `axes`, which may repeat.

    They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1].
    """

    types = (Types(V1_2, T=B8),)
    combine = np.logical_and
    error_bound = Bound.SELECTION


class ReduceAny(_Reduction, code=OperationType.REDUCE_ANY):
    """Whether some value is true along `axes`, which may repeat.

    They stay with extent 1 if `keep_dims` is true. If no axis is left, the shape is [1].
    """

    types = (Types(V1_2, T=B8),)
    combine = np.logical_or
    error_bound = Bound.SELECTION
