"""Products of matrices, both of which may be computed."""

from functools import partial

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import Multiplier, as_float32, saturate
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import AIDL2, BOOL, F16, F32, I32, Q8_SIGNED
from nnhal.common.operations.blockwise import LIGHT, Block, assembled, mapped
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._matmul import converted_matmul
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Aspect, Op, require
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import matrices

_INT32 = np.iinfo(np.int32)
# float32 holds every sum of this many products of 8-bit steps exactly.
_SHORT_SUM = 2**24 // 255**2


class BatchMatmul(Op, code=OperationType.BATCH_MATMUL):
    """Multiplies the matrices in the last two axes of x and y, each transposed if its flag is set.

    Both have one rank, from 2 to 4, and the same extents on the other axes: nothing broadcasts.
    Each quantized operand has a scale and zeroPoint of its own.
    """

    inputs = forms(
        tensor("x"),
        tensor("y"),
        scalar("adj_x", BOOL, default=False),
        scalar("adj_y", BOOL, default=False),
    )
    types = (Types(AIDL2, T=(F32, F16, I32, Q8_SIGNED)),)
    error_bound = Bound.DOT_PRODUCT
    sweep = matrices.PRODUCT

    @staticmethod
    def shape(x: Tensor, y: Tensor, adj_x: bool, adj_y: bool) -> Shape:
        require(2 <= x.rank <= 4, "x", f"has rank {x.rank}, must be 2, 3 or 4", Aspect.RANK)
        require(y.rank == x.rank, "y", f"has rank {y.rank}, must be {x.rank}", Aspect.RANK)
        *batch, rows, terms = matrices.turned(x.shape, adj_x)
        *y_batch, y_terms, columns = matrices.turned(y.shape, adj_y)
        require(y_batch == batch, "y", f"has the batch {y_batch}, must have {batch}", Aspect.SHAPE)
        require(
            y_terms == terms,
            "y",
            f"has {y_terms} {'columns' if adj_y else 'rows'}, "
            f"must have one for each of the {terms} {'rows' if adj_x else 'columns'} of x",
            Aspect.SHAPE,
        )
        return (*batch, rows, columns)

    @staticmethod
    def cost(x: Tensor, adj_x: bool, output: Tensor) -> Cost:
        return Cost(output.size * matrices.turned(x.shape, adj_x)[-1])

    @staticmethod
    def kernel(x: Tensor, y: Tensor, adj_x: bool, adj_y: bool, output: Tensor) -> Array:
        left = x.data.swapaxes(-1, -2) if adj_x else x.data
        right = y.data.swapaxes(-1, -2) if adj_y else y.data
        loads = [partial(_factors, each, left.shape[-1]) for each in (x, y)]

        def finish(sums: Array) -> Array:
            if not x.is_quantized:
                return sums.astype(output.dtype, copy=False)
            rescale = Multiplier.of(as_float32(x.scale * y.scale) / output.scale)
            steps = rescale(sums.astype(np.int64).clip(_INT32.min, _INT32.max))
            return saturate(steps + output.zero_point, output.dtype)

        def tile(block: Block) -> Array:
            *batch, rows, columns = block
            sums = converted_matmul(left[*batch, rows], right[*batch, :, columns], *loads)
            return mapped(finish, sums)

        return assembled((*left.shape[:-1], right.shape[-1]), tile, LIGHT)


def _factors(operand: Tensor, terms: int, stored: Array) -> Array:
    """Returns the values to multiply. Quantized ones become whole floats, for the sake of BLAS."""
    if operand.is_quantized:
        exact = np.float32 if terms <= _SHORT_SUM else np.float64
        return np.asarray(np.subtract(stored, operand.zero_point, dtype=exact))
    return stored if operand.type is I32 else operand.holding(stored).real
