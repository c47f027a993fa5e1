"""ANeuralNetworksMemory, from a descriptor or a description, and ANeuralNetworksMemoryDesc."""

import errno
import math
import mmap
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.prepared import PreparedModel
from nnhal.client.ndk.compilation import Compilation, Side
from nnhal.client.ndk.errors import NdkError, bad_data, bad_state, log
from nnhal.client.ndk.steps import RemoteStep
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.graph import Array, Operand, Shape, decode
from nnhal.common.model.tensor import declared_shape, full_shape
from nnhal.common.nnapi.codes import ResultCode
from nnhal.common.support.errors import NnhalError

_ANY_TENSOR = Operand(OperandType.TENSOR_FLOAT32, (), OperandLifeTime.MODEL_INPUT)


def combined(operand: Operand, dimensions: Shape) -> Operand:
    """Returns `operand` with all that it and `dimensions` say of its shape, in which 0 is open."""
    own = operand.dimensions or (dimensions if operand.type.is_tensor else ())
    other = dimensions or own
    if len(own) != len(other) or any(a and b and a != b for a, b in zip(own, other, strict=True)):
        raise bad_data(f"the dimensions {list(dimensions)} conflict with {list(own)}")
    return replace(operand, dimensions=tuple(map(max, own, other)))


def _require_same_type(first: Operand, second: Operand) -> None:
    a, b = ((o.type, o.scale, o.zero_point, o.channel_quant) for o in (first, second))
    if a != b:
        names = f"{first.type.name} and {second.type.name}"
        raise bad_data(f"the operands differ in type or quantization: {names}")


class FileMemory:
    """A mapping of `size` bytes of a descriptor, which the program may then close."""

    def __init__(self, size: int, protection: int, descriptor: int, offset: int) -> None:
        if not size or descriptor < 0:
            raise bad_data(f"{size} bytes of descriptor {descriptor} are no memory")
        slack = offset % mmap.ALLOCATIONGRANULARITY
        access = mmap.PROT_READ | protection & mmap.PROT_WRITE
        try:
            mapping = mmap.mmap(descriptor, slack + size, prot=access, offset=offset - slack)
        except (OSError, ValueError, OverflowError) as error:
            is_closed = getattr(error, "errno", None) == errno.EBADF
            code = ResultCode.BAD_DATA if is_closed else ResultCode.UNMAPPABLE
            raise NdkError(code, f"descriptor {descriptor} cannot be mapped: {error}") from None
        self.bytes = memoryview(mapping)[slack:]

    def region(self, offset: int, length: int) -> memoryview:
        if not length or offset + length > len(self.bytes):
            fact = f"{length} bytes at {offset} are not a part of the memory"
            raise bad_data(f"{fact}, which has {len(self.bytes)}")
        return self.bytes[offset : offset + length]

    def close(self) -> None:
        """The mapping ends with the last model or execution that uses it."""


class Role(NamedTuple):
    compilation: Compilation
    side: Side
    position: int


class DomainMemory:
    """One tensor, for use in `roles` alone. It lies in `buffer` if a device has allocated one.

    `value` is None until the memory is written, and again after a write has failed.
    """

    def __init__(self, operand: Operand, roles: Collection[Role], buffer: DeviceBuffer | None):
        self.operand, self.roles, self.buffer = operand, roles, buffer
        self.value: Array | DeviceBuffer | None = None

    def read(self) -> Array:
        if (value := self.value) is None:
            raise bad_data("the source memory is uninitialized")
        return value.copy_to() if isinstance(value, DeviceBuffer) else value

    def write(self, value: Array | DeviceBuffer) -> None:
        if isinstance(value, DeviceBuffer):
            self.value = value
        elif self.buffer:
            self.buffer.copy_from(value)
            self.value = self.buffer
        else:
            self.value = value.copy()
            self.value.flags.writeable = False

    def close(self) -> None:
        if self.buffer:
            self.buffer.close()


Memory = FileMemory | DomainMemory


def copy(source: Memory, destination: Memory) -> None:
    """Copies a whole memory to one of the same size."""
    if source is destination:
        return
    if isinstance(destination, FileMemory):
        content = source.bytes if isinstance(source, FileMemory) else source.read().tobytes()
        _require_size(len(content), len(destination.bytes))
        if destination.bytes.readonly:
            raise bad_data("the destination is mapped without PROT_WRITE")
        destination.bytes[:] = content
        return
    destination.value, operand = None, destination.operand
    if isinstance(source, DomainMemory):
        value = source.read()
        _require_same_type(source.operand, operand)
        combined(operand, value.shape)
    elif (shape := full_shape(declared_shape(operand))) is None:
        raise bad_data("the destination has unknown dimensions, and the source has none")
    else:
        _require_size(len(source.bytes), math.prod(shape) * operand.type.dtype.itemsize)
        value = decode(source.bytes, operand.type.dtype, shape)
    destination.write(value)


def _require_size(source: int, destination: int) -> None:
    if source != destination:
        raise bad_data(f"the source has {source} bytes, but the destination has {destination}")


class MemoryDesc:
    """The roles and dimensions of a DomainMemory."""

    def __init__(self) -> None:
        self._roles: list[Role] = []
        self._operand: Operand | None = None
        self._dimensions: Shape = ()
        self._is_open = True

    def add_role(self, compilation: Compilation, index: int, frequency: float, side: Side) -> None:
        self._require_open()
        try:
            _ = compilation.program
        except NdkError as error:
            raise bad_data(str(error)) from None
        role, operand = Role(compilation, side, index), compilation.operand(side, index)
        if role in self._roles:
            raise bad_data(f"{side} {index} of this compilation is already a role")
        if not 0 < frequency <= 1:
            raise bad_data(f"the frequency is {frequency}, must be above 0 and at most 1")
        _require_same_type(operand, self._operand or operand)
        self._operand = combined(operand, self._dimensions)
        self._dimensions = self._operand.dimensions
        self._roles.append(role)

    def set_dimensions(self, dimensions: Shape) -> None:
        self._require_open()
        operand = replace(self._operand or _ANY_TENSOR, dimensions=self._dimensions)
        self._dimensions = combined(operand, dimensions).dimensions

    def finish(self) -> None:
        self._require_open()
        if not self._roles:
            raise bad_data("the description has no role")
        self._is_open = False

    def allocate(self) -> DomainMemory:
        if self._is_open or not self._operand:
            raise bad_state("the description is not finished")
        operand = replace(self._operand, dimensions=self._dimensions)
        return DomainMemory(operand, self._roles, self._device_buffer())

    def _device_buffer(self) -> DeviceBuffer | None:
        """Allocates on the device, if every role's whole model runs on the same one."""
        uses: dict[Side, list[tuple[PreparedModel, int]]] = {side: [] for side in Side}
        devices = set()
        for compilation, side, position in self._roles:
            step, *others = compilation.program.steps
            if others or not isinstance(step, RemoteStep):
                return None
            model = compilation.model.valid.model
            is_input = side is Side.INPUT
            index = (model.input_indexes if is_input else model.output_indexes)[position]
            if index not in (operands := step.inputs if is_input else step.outputs):
                return None
            uses[side].append((step.prepared, operands.index(index)))
            devices.add(step.connection)
        device, *more = devices
        if more or device.version < Version.V1_3:
            return None
        try:
            return device.allocate(uses[Side.INPUT], uses[Side.OUTPUT], self._dimensions)
        except NnhalError as error:
            log.info("a memory stays in the program, as the device has refused it: %s", error)
            return None

    def _require_open(self) -> None:
        if not self._is_open:
            raise bad_state("the description cannot change after MemoryDesc_finish")
