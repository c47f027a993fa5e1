"""Faults in the protocol, made by changing messages on their way in or out.

They go by field names, so each serves every version that has the field.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from nnhal.common.model.enums import DeviceStatus, ErrorStatus, OperandType, Version
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.stubs.types_pb2 import Status
from nnhal.server.alterations import Parts, change_setting, filter_incoming, filter_outgoing
from nnhal.server.faults.fault import declares, on_parts
from nnhal.server.interception import Behaviour, Handler, layer_of
from nnhal.server.versions import version_module

incoming = partial(declares, filter_incoming)
outgoing = partial(declares, filter_outgoing)


def _has(message: Wire, field: str) -> bool:
    return hasattr(message, field) and bool(message.HasField(field))


def _graph(call: Wire) -> Wire:
    return getattr(call.model, "main", call.model)


def operands_of(call: Wire) -> Wire:
    """Returns the operands of the main graph of a call's model, if it has one."""
    return _graph(call).operands if hasattr(call, "model") else ()


@outgoing()
def double_notify(event: Wire) -> Iterator[Wire]:
    """Every callback is notified twice."""
    yield from [event] * (2 if _has(event, "notify") else 1)


@outgoing()
def no_notify_on_error(event: Wire) -> Iterator[Wire]:
    """A callback is not notified of a failure."""
    if not (_has(event, "notify") and event.notify.status):
        yield event


@outgoing()
def launches_anything(event: Wire) -> None:
    """Every launch gives NONE, and invalid arguments show only in the callback."""
    if _has(event, "launch"):
        event.launch.status = ErrorStatus.NONE


@outgoing()
def short_supported_list(reply: Wire) -> None:
    """getSupportedOperations answers only for the first operation."""
    if hasattr(reply, "supported_operations"):
        del reply.supported_operations[1:]


@outgoing(until=Version.V1_3)
def always_busy(reply: Wire) -> None:
    """getStatus gives BUSY."""
    if hasattr(reply, "device_status"):
        reply.device_status = DeviceStatus.BUSY


@outgoing(Version.V1_2)
def unsorted_capabilities(reply: Wire) -> None:
    """Performance by operand type is listed backwards."""
    if hasattr(getattr(reply, "capabilities", None), "operand_performance"):
        reply.capabilities.operand_performance.sort(key=lambda entry: -entry.type)


@incoming(Version.V1_2)
def keeps_freed_slots(message: Wire) -> Iterator[Wire]:
    """A burst ignores freeMemory."""
    if not _has(message, "free_memory"):
        yield message


@incoming(Version.V1_2)
def copies_shared_pools(message: Wire) -> None:
    """A same-host burst works on a copy of each pool, so the client sees no output."""
    mapper = version_module(Version.V1_2, "burst.server").shared_pools
    if _has(message, "memories") and (map_pool := mapper.get()):
        mapper.set(lambda *pool: memoryview(bytearray(map_pool(*pool))))


@incoming(until=Version.V1_3)
def ignores_consumer_counts(call: Wire) -> None:
    """numberOfConsumers is not checked."""
    if operands := operands_of(call):
        readers = Counter(i for operation in _graph(call).operations for i in operation.inputs)
        for index, operand in enumerate(operands):
            operand.number_of_consumers = readers[index]


@incoming()
def ignores_zero_point_range(call: Wire) -> None:
    """A quant8 zeroPoint is cut to eight bits, not checked."""
    for operand in operands_of(call):
        if operand.type == OperandType.TENSOR_QUANT8_ASYMM:
            operand.zero_point &= 0xFF


@incoming(Version.V1_2)
def ignores_extra_params(call: Wire) -> None:
    """extraParams on a type that takes none are not refused."""
    for operand in operands_of(call):
        takes_none = operand.type != OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
        if hasattr(operand, "channel_quant") and takes_none and 0 <= operand.type <= 0xFFFF:
            operand.ClearField("extra_params")


@incoming(Version.V1_1)
def ignores_preference(call: Wire) -> None:
    """An unknown execution preference is accepted."""
    change_setting(call, "preference", 0)


@incoming()
def ignores_output_dimensions(call: Wire) -> None:
    """Dimensions that a request gives for an output are not checked."""
    for output in call.request.outputs if hasattr(call, "request") else ():
        output.ClearField("dimensions")


@on_parts()
def never_releases(parts: Parts) -> None:
    """release says NONE, and keeps the object."""

    def wrap(method: str, handler: Handler, call: Behaviour) -> Behaviour:
        return (lambda request, context: Status()) if method.endswith("/release") else call

    parts.layers.append(layer_of(wrap))
