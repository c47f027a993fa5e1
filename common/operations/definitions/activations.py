"""Activation functions as operations of their own."""

from typing import ClassVar

import numpy as np

from nnhal.common.model.enums import FusedActivationFunc
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import Multiplier, as_float32, saturate
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import activate, stored_bounds
from nnhal.common.operations.aliases import (
    F16,
    F32,
    FLOAT16,
    FLOAT32,
    Q8,
    Q8_SIGNED,
    V1_0,
    V1_2,
    V1_3,
)
from nnhal.common.operations.cost import ELEMENTWISE
from nnhal.common.operations.definitions._broadcast import broadcast_shape
from nnhal.common.operations.definitions._byte_tables import every_pair, look_up_pair
from nnhal.common.operations.definitions._pointwise import SameShape, Unary, steps
from nnhal.common.operations.definitions._recurrent import sigmoid
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import Bound, Formula
from nnhal.common.operations.op import Op
from nnhal.common.operations.quant import fixed_or_signed, same_as
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import basic, pointwise

_INPUTS = forms(tensor("x", max_rank=4))


class _Clamp(SameShape):
    inputs = _INPUTS
    outputs = forms(tensor("output", quant=same_as("x")))
    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16), SIGNED)
    zero_sized = True
    error_bound = Bound.CLAMP
    sweep = pointwise.RECTIFIER

    activation: ClassVar[FusedActivationFunc]

    @classmethod
    def kernel(cls, x: Tensor, out: Array | None = None) -> Array:
        if x.is_quantized:
            return x.data.clip(*stored_bounds(cls.activation, x))
        return activate(x.real, cls.activation, out)


class Relu(_Clamp, code=OperationType.RELU):
    """max(0, x)."""

    activation = FusedActivationFunc.RELU


class Relu1(_Clamp, code=OperationType.RELU1):
    """x, clamped to [-1, 1]."""

    activation = FusedActivationFunc.RELU1


class Relu6(_Clamp, code=OperationType.RELU6):
    """x, clamped to [0, 6]."""

    activation = FusedActivationFunc.RELU6


class Logistic(Unary, code=OperationType.LOGISTIC):
    """The sigmoid 1 / (1 + exp(-x))."""

    inputs = _INPUTS
    outputs = forms(tensor("output", quant=fixed_or_signed(1 / 256, 0)))
    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16), SIGNED)
    zero_sized = True
    formula = sigmoid
    error_bound = Formula(4, approximated=True)
    sweep = pointwise.STEEP


class Tanh(Unary, code=OperationType.TANH):
    """The hyperbolic tangent of x."""

    inputs = _INPUTS
    outputs = forms(tensor("output", quant=fixed_or_signed(1 / 128, 128)))
    types = (Types(V1_0, T=F32), Types(V1_2, T=(F16, Q8)), SIGNED)
    zero_sized = True
    formula = np.tanh
    error_bound = Formula(4, approximated=True)
    sweep = pointwise.STEEP


class HardSwish(Unary, code=OperationType.HARD_SWISH):
    """x * max(0, min(6, x + 3)) / 6. A quantized output has its own scale and zeroPoint."""

    types = (Types(V1_3, T=(F32, F16, Q8, Q8_SIGNED)),)
    zero_sized = True
    error_bound = Formula(4, approximated=True, turn=-1.5)
    sweep = pointwise.UNARY

    @staticmethod
    def formula(values: Array) -> Array:
        return np.asarray(values * ((values + 3).clip(0, 6) / 6))


class Elu(SameShape, code=OperationType.ELU):
    """max(0, x) + min(0, alpha * (exp(x) - 1))."""

    inputs = forms(tensor("x"), scalar("alpha", "S", default=1.0))
    types = (Types(V1_3, T=F32, S=FLOAT32), Types(V1_3, T=F16, S=FLOAT16))
    zero_sized = True  # As specified, though Android's own executor refuses.
    error_bound = Formula(4, approximated=True)
    sweep = pointwise.STEEP.plus(basic.scalar_values("alpha", 1, 0.25, 2))

    @staticmethod
    def kernel(x: Tensor, alpha: float) -> Array:
        values = x.real
        # fmin drops the NaN of an alpha of 0 times an exponential that overflowed.
        return np.asarray(np.maximum(values, 0) + np.fmin(alpha * np.expm1(values), 0))


class Prelu(Op, code=OperationType.PRELU):
    """x where it is at least 0, and alpha * x elsewhere. x and alpha broadcast."""

    inputs = forms(tensor("x"), tensor("alpha"))
    types = (Types(V1_2, T=(F32, F16, Q8)), SIGNED)
    error_bound = Formula(1, turn=0)
    sweep = pointwise.PRELU
    cut = ELEMENTWISE

    @staticmethod
    def shape(x: Tensor, alpha: Tensor) -> Shape:
        return broadcast_shape(x, alpha, "alpha")

    @staticmethod
    def pack(x: Tensor, alpha: Tensor, output: Tensor) -> Array | None:
        if not x.is_quantized:
            return None
        values, slopes = map(steps, every_pair(x, alpha))
        kept = Multiplier.of(as_float32(x.scale / output.scale))(values)
        leaked = Multiplier.of(as_float32(x.scale * alpha.scale) / output.scale)(values * slopes)
        return saturate(np.where(values >= 0, kept, leaked) + output.zero_point, output.dtype)

    @staticmethod
    def kernel(x: Tensor, alpha: Tensor, packed: Array | None) -> Array:
        if packed is not None:
            return look_up_pair(packed, x, alpha)
        values = x.real
        return np.where(values >= 0, values, values * alpha.real)
