"""Base classes and helpers of the element-wise operations."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.quantization import round_half_away, saturate
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.cost import ELEMENTWISE
from nnhal.common.operations.definitions._broadcast import broadcast_shape
from nnhal.common.operations.definitions._byte_tables import every_byte, look_up
from nnhal.common.operations.definitions._signed import as_unsigned, from_unsigned
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import forms, tensor


def numbers(x: Tensor) -> Array:
    """Returns the real values of `x` as float32, or its data if it is int32 or bool."""
    return x.real if x.is_quantized or x.dtype.kind == "f" else x.data


def steps(x: Tensor) -> Array:
    """Returns a quantized tensor's values less its zeroPoint, as int32."""
    return x.data.astype(np.int32) - x.zero_point


def stored_like(x: Tensor, output: Tensor) -> Array:
    """Returns the data of `x`, requantized to the scale and zeroPoint of `output`."""
    if not x.is_quantized or (x.scale, x.zero_point) == (output.scale, output.zero_point):
        return x.data
    # Unlike QUANTIZE, Android rounds here after it has added the zeroPoint.
    unsigned = as_unsigned(output)
    exact = every_byte(x).real.astype(np.float64) / unsigned.scale + unsigned.zero_point
    return look_up(from_unsigned(saturate(round_half_away(exact), unsigned.dtype), output), x)


class SameShape(Op):
    """An element-wise operation whose output has the shape of its input."""

    inputs = forms(tensor("x"))
    cut = ELEMENTWISE

    @staticmethod
    def shape(x: Tensor) -> Shape:
        return x.shape


class Unary(SameShape):
    """An operation that applies `formula` to the real value of each element."""

    formula: ClassVar[Callable[..., Array]]

    @classmethod
    def pack(cls, x: Tensor, output: Tensor) -> Array | None:
        return output.from_real(cls.formula(every_byte(x).real)) if x.is_quantized else None

    @classmethod
    def kernel(cls, x: Tensor, packed: Array | None) -> Array:
        return cls.formula(numbers(x)) if packed is None else look_up(packed, x)


class Binary(Op):
    """An operation on two tensors that broadcast."""

    inputs = forms(tensor("x"), tensor("y"))
    cut = ELEMENTWISE

    @staticmethod
    def shape(x: Tensor, y: Tensor) -> Shape:
        return broadcast_shape(x, y)
