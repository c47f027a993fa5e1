"""Reads what a program's pointers point to."""

import ctypes
import sys

from nnhal.client.ndk.errors import NdkError, bad_data
from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.graph import MAX_OPERAND_BYTES, MAX_RANK, ChannelQuant, Operand
from nnhal.common.nnapi.codes import ChannelQuantStruct, OperandTypeStruct, ResultCode

_ALL_MEMORY = ctypes.c_ubyte * sys.maxsize
_OPERAND_TYPES = {int(each): each for each in OperandType}


def view(address: int, length: int) -> memoryview:
    """Returns the program's own bytes, without a copy."""
    return memoryview(_ALL_MEMORY.from_address(address)).cast("B")[:length]


def optional_view(address: int | None, length: int) -> memoryview | None:
    """Returns a buffer of the program's, or None for the null pointer that omits an operand."""
    if not address and length:
        raise NdkError(ResultCode.UNEXPECTED_NULL, f"the buffer is null, but has {length} bytes")
    if address and not 0 < length <= MAX_OPERAND_BYTES:
        raise bad_data(f"the buffer has {length} bytes; it is null, or has 1 to 2**32 - 1")
    return view(address, length) if address else None


def numbers(address: int | None, count: int, kind: str = "I") -> tuple[int, ...]:
    """Returns an array of uint32_t, or of the `kind` that the struct module names."""
    if not count:
        return ()
    if not address:
        raise NdkError(ResultCode.UNEXPECTED_NULL, f"a list of {count} is null")
    size = ctypes.sizeof(ctypes.c_void_p if kind == "P" else ctypes.c_uint32)
    return tuple(view(address, count * size).cast(kind))  # type: ignore[call-overload]


def operand_at(address: int) -> Operand:
    """Reads an ANeuralNetworksOperandType as a temporary. Only its code and rank are checked."""
    given = OperandTypeStruct.from_address(address)
    rank, extents = given.dimensionCount, given.dimensions
    if given.type not in _OPERAND_TYPES:
        raise bad_data(f"{given.type} is not an operand type")
    if rank > MAX_RANK:
        raise bad_data(f"the type has rank {rank}; the limit is {MAX_RANK}")
    if rank and not extents:
        raise bad_data(f"the type has rank {rank}, but its dimensions are null")
    kind, lifetime = _OPERAND_TYPES[given.type], OperandLifeTime.TEMPORARY_VARIABLE
    return Operand(kind, tuple(extents[:rank]), lifetime, given.scale, given.zeroPoint)


def new_operand_at(address: int) -> Operand:
    """Reads the type of a new operand, whose dimensions must be null if it has none."""
    operand = operand_at(address)
    if not operand.dimensions and OperandTypeStruct.from_address(address).dimensions:
        raise bad_data("the type has rank 0, but its dimensions are not null")
    return operand


def channel_quant_at(address: int) -> ChannelQuant:
    """Reads an ANeuralNetworksSymmPerChannelQuantParams."""
    given = ChannelQuantStruct.from_address(address)
    if given.scaleCount and not given.scales:
        raise bad_data(f"there are {given.scaleCount} scales, but their list is null")
    return ChannelQuant(tuple(given.scales[: given.scaleCount]), given.channelDim)
