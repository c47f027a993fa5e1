"""Conversions from one tensor type to another."""

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import (
    B8,
    F16,
    F32,
    I32,
    Q8,
    Q8_PER_CHANNEL,
    Q8_SIGNED,
    Q8_SYMM,
    Q16,
    Q16_SYMM,
    V1_0,
    V1_2,
    V1_3,
)
from nnhal.common.operations.definitions._pointwise import SameShape
from nnhal.common.operations.error_bound import Bound, Formula
from nnhal.common.operations.op import require_shape
from nnhal.common.operations.signature import Types, forms, tensor
from nnhal.common.operations.sweeps import pointwise


class _Conversion(SameShape):
    outputs = forms(tensor("output", "U"))


class Dequantize(_Conversion, code=OperationType.DEQUANTIZE):
    """(x - zeroPoint) * scale. A per-channel tensor has a scale for each channel."""

    inputs = forms(tensor("x", max_rank=4))
    types = (
        Types(V1_0, T=Q8, U=F32),
        Types(V1_2, T=Q8, U=F16),
        Types(V1_2, T=(Q8_SYMM, Q8_PER_CHANNEL), U=(F32, F16)),
        Types(V1_3, T=Q8_SIGNED, U=(F32, F16)),
    )
    zero_sized = True
    error_bound = Formula(2)
    sweep = pointwise.DEQUANTIZE

    @staticmethod
    def kernel(x: Tensor) -> Array:
        return x.real


class Quantize(_Conversion, code=OperationType.QUANTIZE):
    """round(x / scale) + zeroPoint, clamped to the output's range. Halves round away from zero."""

    types = (Types(V1_2, T=(F32, F16), U=Q8), Types(V1_3, T=(F32, F16), U=Q8_SIGNED))
    zero_sized = True
    error_bound = Formula(2)
    sweep = pointwise.QUANTIZE

    @staticmethod
    def kernel(x: Tensor, output: Tensor) -> Array:
        return output.from_real(x.real)


class Cast(_Conversion, code=OperationType.CAST):
    """The stored values of x in the output's type; scale and zeroPoint are ignored on both sides.

    An integer type takes them truncated toward zero, and clamped to its range. The types that
    HAL 1.3 adds are cast only to themselves.
    """

    types = (
        Types(V1_2, T=(F32, F16, I32, Q8), U=(F32, F16, I32, Q8)),
        *(Types(V1_3, T=kind, U=kind) for kind in (B8, Q8_SIGNED, Q8_SYMM, Q16, Q16_SYMM)),
    )
    error_bound = Bound.CONVERSION
    sweep = pointwise.CAST

    @staticmethod
    def check(x: Tensor, output: Tensor) -> None:
        # Android's validator compares these shapes, though it leaves most others to execution.
        require_shape("output", output, x.shape)

    @staticmethod
    def kernel(x: Tensor, output: Tensor) -> Array:
        if output.dtype.kind == "f" or np.can_cast(x.dtype, output.dtype):
            return x.data.astype(output.dtype, copy=False)
        limits = np.iinfo(output.dtype)
        # Only float64 holds the limits of int32. NaN, whose cast is undefined, becomes 0.
        values = np.nan_to_num(x.data.astype(np.float64), copy=False)
        return values.clip(limits.min, limits.max).astype(output.dtype)
