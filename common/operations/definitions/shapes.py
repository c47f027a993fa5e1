"""Operations between a tensor and its shape."""

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import (
    B8,
    F16,
    F32,
    FLOAT16,
    FLOAT32,
    I32,
    INT32,
    Q8,
    Q8_PER_CHANNEL,
    Q8_SIGNED,
    Q8_SYMM,
    Q16,
    Q16_SYMM,
    V1_3,
)
from nnhal.common.operations.blockwise import assign
from nnhal.common.operations.definitions._movement import integers, require_rank_limit
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import pointwise


class Fill(Op, code=OperationType.FILL):
    """A tensor of the given shape in which every element is `value`, and of its type."""

    inputs = forms(tensor("shape", I32, rank=1), scalar("value", "S"))
    # The builder takes the first row that fits, and a Python int fits all three.
    types = (
        Types(V1_3, T=I32, S=INT32),
        Types(V1_3, T=F32, S=FLOAT32),
        Types(V1_3, T=F16, S=FLOAT16),
    )
    error_bound = Bound.SELECTION
    sweep = pointwise.FILL

    @staticmethod
    def shape(shape: Tensor) -> Shape:
        require_rank_limit("shape", shape.size)
        return tuple(integers("shape", shape, shape.size, minimum=0))

    @staticmethod
    def kernel(value: float, output: Tensor) -> Array:
        result = np.empty(output.shape, output.dtype)
        assign(result, value)
        return result


class Rank(Op, code=OperationType.RANK):
    """The number of axes of x, as a scalar."""

    inputs = forms(tensor("x"))
    outputs = forms(scalar("output"))
    types = (
        Types(V1_3, T=(F32, F16, I32, B8, Q8, Q8_SIGNED, Q8_SYMM, Q8_PER_CHANNEL, Q16, Q16_SYMM)),
    )
    error_bound = Bound.SELECTION
    sweep = pointwise.RANK

    @staticmethod
    def shape() -> Shape:
        return ()

    @staticmethod
    def kernel(x: Tensor) -> Array:
        return np.array(x.rank, np.int32)
