"""An operand as shape rules, kernels and drivers see it."""

import math
from typing import Any, TypeAlias, cast

import numpy as np

from nnhal.common.model.enums import OperandType
from nnhal.common.model.graph import AnyOperandType, Array, ChannelQuant, Operand, Shape, decode
from nnhal.common.model.quantization import quantize

# None is an unknown extent, or an unknown rank. Unlike in a model, 0 really is zero.
PartialShape: TypeAlias = tuple[int | None, ...] | None
_FLOAT32 = OperandType.TENSOR_FLOAT32


class NotKnownYet(Exception):
    """A shape or value was asked for that only an execution will supply."""


class Tensor:
    """An operand with whatever is known so far of its shape and value.

    Asking for what is not known raises NotKnownYet. That is how the same shape rule runs at
    preparation when it can, and at execution when it must.
    """

    __slots__ = ("_data", "index", "known_shape", "operand")

    def __init__(
        self, index: int, operand: Operand, known_shape: PartialShape, data: Array | None = None
    ) -> None:
        self.index = index
        self.operand = operand
        self.known_shape = known_shape
        self._data = data

    @classmethod
    def declared(cls, index: int, operand: Operand) -> "Tensor":
        """Returns a valid operand's tensor, with the shape and value that the model declares."""
        data = None
        if operand.value is not None and operand.type.dtype.itemsize:
            sized = operand.type.is_tensor or len(operand.value) == operand.type.dtype.itemsize
            data = decode(operand.value, operand.type.dtype, operand.dimensions if sized else (-1,))
        return cls(index, operand, declared_shape(operand), data)

    def holding(self, data: Array) -> "Tensor":
        """Returns a tensor of the same operand, with `data` as its value and shape."""
        return Tensor(self.index, self.operand, data.shape, data)

    def __repr__(self) -> str:
        return f"<operand {self.index}: {self.type.name} {describe_shape(self.known_shape)}>"

    @property
    def type(self) -> AnyOperandType:
        return self.operand.type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.operand.type.dtype

    @property
    def is_quantized(self) -> bool:
        return self.operand.type.is_quantized

    @property
    def scale(self) -> float:
        return self.operand.scale

    @property
    def zero_point(self) -> int:
        return self.operand.zero_point

    @property
    def channel_quant(self) -> ChannelQuant | None:
        return self.operand.channel_quant

    @property
    def has_shape(self) -> bool:
        """Whether every extent is known."""
        return self.known_shape is not None and None not in self.known_shape

    @property
    def has_data(self) -> bool:
        """Whether the value is known. Before an execution, that means a constant."""
        return self._data is not None

    @property
    def rank(self) -> int:
        if self.known_shape is None:
            raise NotKnownYet(f"the rank of operand {self.index}")
        return len(self.known_shape)

    @property
    def shape(self) -> Shape:
        if (shape := self.known_shape) is None or None in shape:
            raise NotKnownYet(f"the shape of operand {self.index}")
        return shape  # type: ignore[return-value]  # A cast would be a call, and this is hot.

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def data(self) -> Array:
        """The stored values. Other operations share them, so never write to them."""
        if self._data is None:
            raise NotKnownYet(f"the value of operand {self.index}")
        return self._data

    @property
    def real(self) -> Array:
        """The values as float32: dequantized or widened, and as read-only as `data`."""
        if self.operand.type is _FLOAT32 and self._data is not None:
            return self._data
        values = self.data.astype(np.float32, copy=False)
        if self.channel_quant:
            trailing = (1,) * (values.ndim - 1 - self.channel_quant.channel_dim)
            return values * np.array(self.channel_quant.scales, np.float32).reshape(-1, *trailing)
        if self.is_quantized:
            return (values - self.zero_point) * np.float32(self.scale)
        return values

    def from_real(self, values: Array) -> Array:
        """Converts real `values` to this operand's type, by quantizing or rounding."""
        if self.is_quantized:
            return quantize(values, self.scale, self.zero_point, self.dtype)
        return values.astype(self.dtype, copy=False)


def describe_shape(shape: PartialShape) -> str:
    """Formats a shape for a message, such as "[1, ?, 3]"."""
    if shape is None:
        return "of unknown rank"
    return "[" + ", ".join("?" if extent is None else str(extent) for extent in shape) + "]"


def declared_shape(operand: Operand) -> PartialShape:
    """Returns an operand's dimensions, with None for an unknown extent or rank."""
    if not (dimensions := tuple(operand.dimensions)) and operand.type.is_tensor:
        return None
    return tuple(extent or None for extent in dimensions) if 0 in dimensions else dimensions


def full_shape(shape: PartialShape) -> Shape | None:
    """Returns `shape` if all of it is known, or else None."""
    return None if shape is None or None in shape else cast(Shape, shape)


def merge_shapes(first: PartialShape, second: PartialShape) -> PartialShape:
    """Combines what two partial shapes know of one tensor. Raises ValueError if they disagree."""
    if first is None or second is None or first == second:
        return second if first is None else first
    if len(first) != len(second) or any(
        a is not None and b is not None and a != b for a, b in zip(first, second, strict=True)
    ):
        raise ValueError(f"{describe_shape(first)} is not {describe_shape(second)}")
    return tuple(b if a is None else a for a, b in zip(first, second, strict=True))
