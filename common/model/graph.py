"""The canonical model: one form for every HAL version, with no pools, offsets or prefixes."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import numpy as np
import numpy.typing as npt

from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.operation_type import OperationType

Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Buffer: TypeAlias = bytes | bytearray | memoryview


@dataclass(frozen=True)
class _ExtensionCode:
    extension: str
    code: int

    since: ClassVar[Version] = Version.V1_2

    @property
    def name(self) -> str:
        return f"{self.extension}:{self.code}"


@dataclass(frozen=True)
class ExtensionOperationType(_ExtensionCode):
    """Operation number `code` of the extension named `extension`."""


@dataclass(frozen=True)
class ExtensionOperandType(_ExtensionCode):
    """Operand type number `code` of the extension named `extension`.

    The wire carries only those two, so `byte_size` is 0 until the extension is found.
    """

    is_tensor: bool = field(default=True, compare=False)
    byte_size: int = field(default=0, compare=False)

    is_quantized: ClassVar[bool] = False

    @property
    def dtype(self) -> np.dtype[Any]:
        """Opaque elements of `byte_size` bytes; kernels `view` them as what they are."""
        return np.dtype((np.void, self.byte_size))


AnyOperandType: TypeAlias = OperandType | ExtensionOperandType
AnyOperationType: TypeAlias = OperationType | ExtensionOperationType


@dataclass(frozen=True)
class ChannelQuant:
    """One scale for each slice of a tensor along `channel_dim`."""

    scales: tuple[float, ...]
    channel_dim: int


@dataclass(frozen=True, slots=True)
class Operand:
    """An operand as the model declares it.

    In `dimensions`, 0 is an unknown extent; on a tensor, no dimensions at all is an unknown rank.
    `value` holds a constant's bytes.
    """

    type: AnyOperandType
    dimensions: Shape
    lifetime: OperandLifeTime
    scale: float = 0.0
    zero_point: int = 0
    channel_quant: ChannelQuant | None = None
    extension_params: bytes | None = None
    value: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Operation:
    """An operation, and the indexes of its operands."""

    type: AnyOperationType
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class Model:
    """A graph of operations in execution order. It may be invalid until it is validated."""

    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]
    input_indexes: tuple[int, ...]
    output_indexes: tuple[int, ...]
    relaxed: bool = False
    referenced: tuple["Model", ...] = ()


def decode(buffer: Buffer, dtype: np.dtype[Any], shape: Shape) -> Array:
    """Returns the bytes of `buffer` as a read-only array, without a copy where possible."""
    array: Array
    if dtype.kind == "b":  # The HAL reads any non-zero byte as true; numpy needs exactly 1.
        array = np.frombuffer(buffer, np.uint8) != 0
    else:
        array = np.frombuffer(buffer, dtype)
    flags = array.flags
    if not flags.aligned:
        array = array.copy()
        flags = array.flags
    if flags.writeable:
        flags.writeable = False
    return array if array.shape == shape else array.reshape(shape)


# The HAL's lengths and extents are 32-bit.
MAX_OPERAND_BYTES = 2**32 - 1


# numpy stops at 64 dimensions, and kernels add a few of their own.
MAX_RANK = 32
