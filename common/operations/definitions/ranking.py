"""Operations that find where the largest or smallest elements are."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F16, F32, I32, Q8, V1_2
from nnhal.common.operations.blockwise import blocks
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._order import RANKED_BYTES, first_peaks, ranked
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Op, require, require_axis
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import reducing

# Scales are positive, so stored values have the order of the real ones.
_TYPES = (Types(V1_2, T=(F32, F16, I32, Q8)), SIGNED)


class _Position(Op):
    inputs = forms(tensor("x"), scalar("axis", default=-1))
    outputs = forms(tensor("output", I32))
    types = _TYPES
    error_bound = Bound.PEAK_INDEX
    sweep = reducing.POSITION

    find: ClassVar[Callable[[Array, int], Array | np.intp]]

    @staticmethod
    def shape(x: Tensor, axis: int) -> Shape:
        axis = require_axis(axis, x.rank)
        return x.shape[:axis] + x.shape[axis + 1 :] or (1,)

    @classmethod
    def kernel(cls, x: Tensor, axis: int, output: Tensor) -> Array:
        return first_peaks(cls.find, np.moveaxis(x.data, axis, -1)).reshape(output.shape)


class Argmax(_Position, code=OperationType.ARGMAX):
    """The lowest index of the largest value along `axis`, which is removed.

    Rank 1 gives shape [1].
    """

    find = np.argmax


class Argmin(_Position, code=OperationType.ARGMIN):
    """The lowest index of the smallest value along `axis`, which is removed.

    Rank 1 gives shape [1].
    """

    find = np.argmin


class TopKV2(Op, code=OperationType.TOPK_V2):
    """The `k` largest values along the last axis, largest first, and their indices.

    Of equal values, the one with the higher index comes first.
    """

    inputs = forms(tensor("x"), scalar("k", minimum=1))
    outputs = forms(tensor("values", quant=same_as("x")), tensor("indices", I32))
    types = _TYPES
    error_bound = Bound.RANKING
    sweep = reducing.TOP_K

    @staticmethod
    def shape(x: Tensor, k: int) -> list[Shape]:
        *outer, size = x.shape
        require(k <= size, "k", f"is {k}, must be at most the last extent of x, {size}")
        return [(*outer, k)] * 2

    @staticmethod
    def cost(k: int) -> Cost:
        return Cost(scratch=RANKED_BYTES * k, piece=k)

    @staticmethod
    def kernel(x: Tensor, k: int) -> list[Array]:
        *outer, size = x.shape
        rows = x.data.reshape(-1, size)
        values, indices = (np.empty((len(rows), k), dtype) for dtype in (rows.dtype, np.int32))
        for block in blocks((len(rows),), size):
            indices[block] = best = ranked(rows[block], slice(-k, None))[:, ::-1]
            values[block] = np.take_along_axis(rows[block], best, -1)
        return [values.reshape(*outer, k), indices.reshape(*outer, k)]
