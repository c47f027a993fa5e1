"""An input or an output of an execution: its dimensions, and where its value lies."""

import math
from typing import NamedTuple

import numpy as np

from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.ndk.compilation import Side
from nnhal.client.ndk.errors import NdkError, bad_data
from nnhal.client.ndk.memory import DomainMemory, FileMemory, Memory, Role, combined
from nnhal.client.ndk.steps import Value
from nnhal.common.model.enums import OperandType
from nnhal.common.model.graph import Array, Operand, Shape, decode
from nnhal.common.model.replies import OutputShape
from nnhal.common.model.tensor import PartialShape, describe_shape, full_shape, merge_shapes
from nnhal.common.nnapi.codes import ResultCode
from nnhal.common.validation.operand_rules import type_fault


class Region(NamedTuple):
    """A part of a memory, as a program names it."""

    memory: Memory
    offset: int
    length: int


class Argument:
    """The argument of `role`. `given` is the type that the program gave with it, if any.

    `place` is None for an omitted one. If the execution `pads`, it may be longer than the value.
    """

    def __init__(
        self, role: Role, given: Operand | None, place: memoryview | Region | None, pads: bool
    ) -> None:
        self._name = f"{role.side} {role.position}"
        operand = role.compilation.operand(role.side, role.position)
        self._dtype, dimensions = operand.type.dtype, self._dimensions(operand, given)
        self.place = self._resolved(role, place, dimensions) if isinstance(place, Region) else place
        if isinstance(self.place, DomainMemory) and role.side is Side.OUTPUT:
            dimensions = combined(self.place.operand, dimensions).dimensions
        is_open = operand.type.is_tensor and not dimensions
        self.known: PartialShape = None if is_open else tuple(e or None for e in dimensions)
        self.shape = full_shape(self.known)
        if self.shape is None and role.side is Side.INPUT and self.place is not None:
            raise bad_data(f"{self._name} is {describe_shape(self.known)}; give its whole shape")
        if isinstance(self.place, memoryview) and self.shape is not None:
            size, length = math.prod(self.shape) * self._dtype.itemsize, len(self.place)
            if length != size and not ((pads and length > size) or operand.type is OperandType.OEM):
                hint = "; padding is not enabled" * (length > size)
                raise bad_data(f"{self._name} has {length} bytes, but needs {size}{hint}")
            self.place = self.place[:size]

    def read(self) -> Value:
        """Returns an input's value as it is now."""
        if self.place is None:
            return None
        if isinstance(self.place, memoryview):
            return decode(self.place, self._dtype, self.shape or ())
        if (value := self.place.value) is None:
            raise NdkError(ResultCode.OP_FAILED, f"the memory of {self._name} is uninitialized")
        if value.shape != self.shape:
            fact = f"is {describe_shape(self.known)}, but its memory {describe_shape(value.shape)}"
            raise NdkError(ResultCode.OP_FAILED, f"{self._name} {fact}")
        return value

    def shape_of(self, value: Array | DeviceBuffer) -> OutputShape:
        """Returns an output's shape and whether it fits. Raises if that is not the stated shape."""
        shape = value.shape or ()
        try:
            merge_shapes(shape, self.known)
        except ValueError:
            fact = f"comes out as {list(shape)}, but is given as {describe_shape(self.known)}"
            raise NdkError(ResultCode.OP_FAILED, f"{self._name} {fact}") from None
        size = math.prod(shape) * self._dtype.itemsize
        return OutputShape(shape, not isinstance(self.place, memoryview) or size <= len(self.place))

    def write(self, value: Array | DeviceBuffer) -> None:
        """Stores an output that fits."""
        if isinstance(self.place, DomainMemory):
            self.place.write(value)
        elif self.place and isinstance(value, np.ndarray):
            np.ndarray(value.shape, self._dtype, self.place)[...] = value

    def _dimensions(self, operand: Operand, given: Operand | None) -> Shape:
        """Returns the operand's dimensions. A given type adds only those that it leaves open."""
        if given is None:
            return operand.dimensions
        if fault := type_fault(given):
            raise bad_data(f"the type of {self._name} {fault}")
        own, new = operand.dimensions, given.dimensions
        is_open = operand.type.is_tensor and not own
        same_rank = len(own) == len(new)
        if not (is_open or (same_rank and all(a in (0, b) for a, b in zip(own, new, strict=True)))):
            raise bad_data(f"{self._name} is given as {list(new)}, but the model has {list(own)}")
        return new

    def _resolved(self, role: Role, region: Region, dimensions: Shape) -> memoryview | DomainMemory:
        memory, offset, length = region
        if isinstance(memory, FileMemory):
            if role.side is Side.OUTPUT and memory.bytes.readonly:
                raise bad_data(f"the memory of {self._name} is mapped without PROT_WRITE")
            return memory.region(offset, length)
        if role not in memory.roles:
            raise bad_data(f"the memory was not described for {self._name} of this compilation")
        if offset or length:
            raise bad_data("a memory from a description is used whole, with offset and length 0")
        combined(memory.operand, dimensions)
        return memory
