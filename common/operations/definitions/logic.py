"""Comparisons, logical operations and SELECT."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import B8, F16, F32, I32, Q8, V1_2
from nnhal.common.operations.cost import ELEMENTWISE
from nnhal.common.operations.definitions._pointwise import Binary, Unary, numbers, stored_like
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import Bound, Formula
from nnhal.common.operations.op import Op, require_shape
from nnhal.common.operations.signature import Types, forms, tensor
from nnhal.common.operations.sweeps import basic, pointwise

_BOOLS = (Types(V1_2, T=B8),)


class _Predicate(Binary):
    outputs = forms(tensor("output", B8))
    types: ClassVar[Sequence[Types]] = (Types(V1_2, T=(F32, F16, I32, Q8, B8)), SIGNED)
    error_bound = Bound.COMPARISON
    sweep = pointwise.COMPARISON

    holds: ClassVar[np.ufunc]

    @classmethod
    def kernel(cls, x: Tensor, y: Tensor) -> Array:
        return np.asarray(cls.holds(numbers(x), numbers(y)))


class Equal(_Predicate, code=OperationType.EQUAL):
    """x == y, broadcast. Quantized tensors are compared by their real values."""

    holds = np.equal


class NotEqual(_Predicate, code=OperationType.NOT_EQUAL):
    """x != y, broadcast. Quantized tensors are compared by their real values."""

    holds = np.not_equal


class Greater(_Predicate, code=OperationType.GREATER):
    """x > y, broadcast. Quantized tensors are compared by their real values."""

    holds = np.greater


class GreaterEqual(_Predicate, code=OperationType.GREATER_EQUAL):
    """x >= y, broadcast. Quantized tensors are compared by their real values."""

    holds = np.greater_equal


class Less(_Predicate, code=OperationType.LESS):
    """x < y, broadcast. Quantized tensors are compared by their real values."""

    holds = np.less


class LessEqual(_Predicate, code=OperationType.LESS_EQUAL):
    """x <= y, broadcast. Quantized tensors are compared by their real values."""

    holds = np.less_equal


class LogicalAnd(_Predicate, code=OperationType.LOGICAL_AND):
    """x and y, broadcast."""

    types = _BOOLS
    holds = np.logical_and
    error_bound = Bound.SELECTION


class LogicalOr(_Predicate, code=OperationType.LOGICAL_OR):
    """x or y, broadcast."""

    types = _BOOLS
    holds = np.logical_or
    error_bound = Bound.SELECTION


class LogicalNot(Unary, code=OperationType.LOGICAL_NOT):
    """True where x is false, and false where it is true."""

    types = _BOOLS
    formula = np.logical_not
    error_bound = Formula(0)
    sweep = pointwise.UNARY


class Select(Op, code=OperationType.SELECT):
    """x where `condition` is true and y elsewhere, all of one shape.

    Each operand may have its own quantization.
    """

    inputs = forms(tensor("condition", B8), tensor("x"), tensor("y"))
    types = (Types(V1_2, T=(F32, F16, I32, Q8)), SIGNED)
    error_bound = Formula(0)
    sweep = basic.TENSOR.plus(basic.either_way("condition"), basic.either_way("y"))
    cut = ELEMENTWISE

    @staticmethod
    def shape(condition: Tensor, x: Tensor, y: Tensor) -> Shape:
        require_shape("x", x, condition.shape)
        require_shape("y", y, condition.shape)
        return condition.shape

    @staticmethod
    def kernel(condition: Tensor, x: Tensor, y: Tensor, output: Tensor) -> Array:
        return np.where(condition.data, stored_like(x, output), stored_like(y, output))
