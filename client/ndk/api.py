"""What each function of the NDK does.

An entry gets the function's arguments, with objects in place of handles, and returns its result.
It raises to fail. `boundary` has already refused a null where the declaration allows none.
"""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NoReturn

from nnhal.client.ndk import handles, memory, pointers
from nnhal.client.ndk.arguments import Region
from nnhal.client.ndk.compilation import Compilation, Side
from nnhal.client.ndk.devices import FEATURE_LEVEL, Device, all_devices
from nnhal.client.ndk.errors import NdkError, bad_data
from nnhal.client.ndk.event import Event, FenceEvent
from nnhal.client.ndk.execution import Burst, Execution
from nnhal.client.ndk.memory import FileMemory, Memory, MemoryDesc
from nnhal.client.ndk.model import Draft
from nnhal.client.ndk.program import supported_operations
from nnhal.common.hosting.cache_key import TOKEN_BYTES
from nnhal.common.model.budget import DEFAULT_LOOP_SECONDS, MAX_LOOP_SECONDS
from nnhal.common.nnapi.codes import ResultCode


def _nothing(value: object) -> None:
    """Frees an object that needs no more than to be forgotten."""


def _device(index: int) -> Device:
    if index >= len(devices := all_devices()):
        raise bad_data(f"there is no device {index}: there are {len(devices)}")
    return devices[index]


def _devices_at(address: int, count: int) -> list[Device]:
    devices = [handles.get("Device", each) for each in pointers.numbers(address, count, "P")]
    if not devices or len(set(devices)) < count:
        raise bad_data("the list of devices is empty, or has one twice")
    return devices


def _supported(model: Draft, devices: int, count: int, answers: int) -> None:
    chosen = _devices_at(devices, count)
    supported = supported_operations(model.finished, chosen)
    pointers.view(answers, len(supported))[:] = bytes(supported)


def _compile_for(model: Draft, devices: int, count: int) -> Compilation:
    chosen = _devices_at(devices, count)
    return Compilation(model.finished, chosen, is_explicit=True)


def _add_operation(model: Draft, code: int, reads: int, inputs: int, writes: int, to: int) -> None:
    model.add_operation(code, pointers.numbers(inputs, reads), pointers.numbers(to, writes))


def _identify(model: Draft, reads: int, inputs: int, writes: int, outputs: int) -> None:
    model.identify(pointers.numbers(inputs, reads), pointers.numbers(outputs, writes))


def _set_caching(compilation: Compilation, folder: int, token: int) -> None:
    path = Path(os.fsdecode(ctypes.string_at(folder)))
    compilation.set_caching(path, ctypes.string_at(token, TOKEN_BYTES))


def _set_buffer(
    side: Side, execution: Execution, index: int, kind: int | None, buffer: int | None, length: int
) -> None:
    place = pointers.optional_view(buffer, length)
    execution.set_argument(side, index, pointers.operand_at(kind) if kind else None, place)


def _set_memory(
    side: Side, execution: Execution, index: int, kind: int | None, held: Memory, *span: int
) -> None:
    given = pointers.operand_at(kind) if kind else None
    execution.set_argument(side, index, given, Region(held, *span))


def _start_fenced(execution: Execution, events: int | None, count: int, duration: int) -> Event:
    wait_for = [handles.get("Event", each) for each in pointers.numbers(events, count, "P")]
    return execution.start_fenced(wait_for, duration)


def _output_rank(execution: Execution, index: int) -> int:
    dimensions, is_sufficient = execution.output_shape(index)
    _require_sufficient(index, is_sufficient, len(dimensions))
    return len(dimensions)


def _output_dimensions(execution: Execution, index: int, address: int) -> None:
    dimensions, is_sufficient = execution.output_shape(index)
    if not dimensions:
        raise bad_data(f"output {index} is a scalar, which has no dimensions")
    (ctypes.c_uint32 * len(dimensions)).from_address(address)[:] = list(dimensions)
    _require_sufficient(index, is_sufficient)


def _require_sufficient(index: int, is_sufficient: bool, result: int | None = None) -> None:
    if not is_sufficient:
        reason = f"the buffer of output {index} was too small"
        raise NdkError(ResultCode.OUTPUT_INSUFFICIENT_SIZE, reason, result)


def _no_hardware_buffers(buffer: int) -> NoReturn:
    raise NdkError(ResultCode.UNMAPPABLE, "only Android has hardware buffers; use a descriptor")


API: dict[str, Callable[..., Any]] = {
    "_getDeviceCount": lambda: len(all_devices()),
    "_getDevice": _device,
    "_getRuntimeFeatureLevel": lambda: FEATURE_LEVEL,
    "_getDefaultLoopTimeout": lambda: round(DEFAULT_LOOP_SECONDS * 1e9),
    "_getMaximumLoopTimeout": lambda: round(MAX_LOOP_SECONDS * 1e9),
    "Device_getName": attrgetter("name"),
    "Device_getType": attrgetter("type"),
    "Device_getVersion": attrgetter("version_string"),
    "Device_getFeatureLevel": attrgetter("feature_level"),
    "Device_wait": lambda device: device.wait(),
    "Model_create": Draft,
    "Model_free": _nothing,
    "Model_addOperand": lambda model, kind: model.add_operand(pointers.new_operand_at(kind)),
    "Model_setOperandValue": lambda model, index, buffer, length: model.set_value(
        index, pointers.optional_view(buffer, length)
    ),
    "Model_setOperandValueFromMemory": Draft.set_value_from_memory,
    "Model_setOperandValueFromModel": Draft.set_subgraph,
    "Model_setOperandSymmPerChannelQuantParams": lambda model, index, at: model.set_channel_quant(
        index, pointers.channel_quant_at(at)
    ),
    "Model_addOperation": _add_operation,
    "Model_identifyInputsAndOutputs": _identify,
    "Model_relaxComputationFloat32toFloat16": Draft.relax,
    "Model_finish": Draft.finish,
    "Model_getSupportedOperationsForDevices": _supported,
    "Compilation_create": lambda model: Compilation(model.finished, all_devices()),
    "Compilation_createForDevices": _compile_for,
    "Compilation_free": Compilation.close,
    "Compilation_setPreference": Compilation.set_preference,
    "Compilation_setPriority": Compilation.set_priority,
    "Compilation_setTimeout": Compilation.set_timeout,
    "Compilation_setCaching": _set_caching,
    "Compilation_finish": Compilation.finish,
    **{
        f"Compilation_getPreferredMemory{what}For{side.title()}": partial(
            Compilation.preferred_multiple, side=side
        )
        for what in ("Alignment", "Padding")
        for side in Side
    },
    "Execution_create": Execution,
    "Execution_free": _nothing,
    **{f"Execution_set{side.title()}": partial(_set_buffer, side) for side in Side},
    **{f"Execution_set{side.title()}FromMemory": partial(_set_memory, side) for side in Side},
    "Execution_enableInputAndOutputPadding": Execution.enable_padding,
    "Execution_setReusable": Execution.set_reusable,
    "Execution_setMeasureTiming": Execution.set_measure_timing,
    "Execution_setTimeout": Execution.set_timeout,
    "Execution_setLoopTimeout": Execution.set_loop_timeout,
    "Execution_compute": Execution.compute,
    "Execution_burstCompute": lambda execution, burst: burst.compute(execution),
    "Execution_startCompute": Execution.start,
    "Execution_startComputeWithDependencies": _start_fenced,
    "Execution_getOutputOperandRank": _output_rank,
    "Execution_getOutputOperandDimensions": _output_dimensions,
    "Execution_getDuration": Execution.duration,
    "Burst_create": Burst,
    "Burst_free": _nothing,
    "Event_createFromSyncFenceFd": FenceEvent,
    "Event_free": lambda event: event.close(),
    "Event_getSyncFenceFd": lambda event: event.new_descriptor(),
    "Event_wait": lambda event: event.wait(),
    "Memory_createFromFd": FileMemory,
    "Memory_createFromAHardwareBuffer": _no_hardware_buffers,
    "Memory_createFromDesc": MemoryDesc.allocate,
    "Memory_free": lambda held: held.close(),
    "Memory_copy": memory.copy,
    "MemoryDesc_create": MemoryDesc,
    "MemoryDesc_free": _nothing,
    **{
        f"MemoryDesc_add{side.title()}Role": partial(MemoryDesc.add_role, side=side)
        for side in Side
    },
    "MemoryDesc_setDimensions": lambda description, rank, at: description.set_dimensions(
        pointers.numbers(at, rank)
    ),
    "MemoryDesc_finish": MemoryDesc.finish,
}
