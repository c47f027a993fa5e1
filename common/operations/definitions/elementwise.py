"""Mathematical functions of each element, or of each pair of elements."""

from typing import ClassVar

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import AIDL3, F16, F32, I32, Q8, Q8_SIGNED, V1_0, V1_2, V1_3
from nnhal.common.operations.definitions._byte_tables import every_byte
from nnhal.common.operations.definitions._pointwise import Binary, Unary, stored_like
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import Bound, Formula, UlpsOf
from nnhal.common.operations.signature import Types, forms, tensor
from nnhal.common.operations.sweeps import pointwise

_FLOATS = (Types(V1_2, T=(F32, F16)),)


class Floor(Unary, code=OperationType.FLOOR):
    """The largest whole number that is not above x."""

    inputs = forms(tensor("x", max_rank=4))
    types = (Types(V1_0, T=F32), Types(V1_2, T=F16))
    formula = np.floor
    error_bound = Formula(0)
    sweep = pointwise.UNARY


class Abs(Unary, code=OperationType.ABS):
    """The absolute value of x."""

    types = (*_FLOATS, Types(V1_3, T=I32))
    formula = np.abs
    error_bound = Formula(0)
    sweep = pointwise.UNARY


class Neg(Unary, code=OperationType.NEG):
    """-x."""

    types = (Types(V1_2, T=(F32, F16, I32)),)
    formula = np.negative
    error_bound = Formula(0)
    sweep = pointwise.UNARY


class Exp(Unary, code=OperationType.EXP):
    """e to the power of x."""

    types = _FLOATS
    formula = np.exp
    error_bound = Formula(3, UlpsOf.EXPONENT, approximated=True)
    sweep = pointwise.STEEP


class Log(Unary, code=OperationType.LOG):
    """The natural logarithm of x."""

    types = _FLOATS
    formula = np.log
    error_bound = Formula(3, approximated=True)
    sweep = pointwise.STEEP


class Sqrt(Unary, code=OperationType.SQRT):
    """The square root of x."""

    types = _FLOATS
    formula = np.sqrt
    error_bound = Formula(3, approximated=True)
    sweep = pointwise.STEEP


class Rsqrt(Unary, code=OperationType.RSQRT):
    """1 / sqrt(x). A quantized output has a scale and zeroPoint of its own.

    The HAL gives no result for a quantized x of 0 or less. Here, as on Android, it is the largest.
    """

    types = (*_FLOATS, Types(AIDL3, T=(Q8, Q8_SIGNED)))
    error_bound = Formula(3, approximated=True)
    sweep = pointwise.RECIPROCAL_ROOT

    @classmethod
    def pack(cls, x: Tensor, output: Tensor) -> Array | None:
        if not x.is_quantized:
            return None
        return output.from_real(cls.formula(np.maximum(every_byte(x).real, 0)))

    @staticmethod
    def formula(values: Array) -> Array:
        return np.asarray(1 / np.sqrt(values))


class Sin(Unary, code=OperationType.SIN):
    """The sine of x, which is in radians."""

    types = _FLOATS
    formula = np.sin
    error_bound = Formula(2, UlpsOf.LARGEST, approximated=True, slope=1)
    sweep = pointwise.STEEP


class Pow(Binary, code=OperationType.POW):
    """x to the power of y, broadcast."""

    types = _FLOATS
    error_bound = Formula(5, UlpsOf.EXPONENT, approximated=True, turn=0)
    sweep = pointwise.POWER

    @staticmethod
    def kernel(x: Tensor, y: Tensor) -> Array:
        return np.asarray(np.power(x.real, y.real))


class _Extreme(Binary):
    types = (Types(V1_2, T=(F32, F16, I32, Q8)), SIGNED)
    error_bound = Bound.SELECTION
    sweep = pointwise.EXTREME

    choose: ClassVar[np.ufunc]

    @classmethod
    def kernel(cls, x: Tensor, y: Tensor, output: Tensor) -> Array:
        return np.asarray(cls.choose(stored_like(x, output), stored_like(y, output)))


class Maximum(_Extreme, code=OperationType.MAXIMUM):
    """The larger of x and y, broadcast. Each operand may have its own quantization."""

    choose = np.maximum


class Minimum(_Extreme, code=OperationType.MINIMUM):
    """The smaller of x and y, broadcast. Each operand may have its own quantization."""

    choose = np.minimum
