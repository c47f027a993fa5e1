"""Conversion of AIDL's execution results: a short output is no error, and times are nanoseconds."""

from typing import Any

from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.replies import NO_TIMING, ExecutionResult, OutputShape, Timing
from nnhal.common.support.errors import ProtocolError
from nnhal.hal_aidl.convert import OMITTED
from nnhal.hal_aidl.stubs import execution_pb2
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import read_written_pools
from nnhal.hal_v1_0.transport.link import read_reply

_SHORT = ErrorStatus.OUTPUT_INSUFFICIENT_SIZE


def write_result(result: ExecutionResult) -> Wire:
    """Returns the ExecutionResult message for a result."""
    wire: Wire = execution_pb2.ExecutionResult(output_sufficient_size=not result.status)
    if result.status:
        wire.message = result.message
        wire.status = ErrorStatus.NONE if result.status is _SHORT else result.status
    for index, pool in result.pools.items():
        wire.pools.add(pool_index=index, data=bytes(pool))
    for dimensions, is_sufficient in result.shapes:
        wire.output_shapes.add(dimensions=dimensions, is_sufficient=is_sufficient)
    if result.timing != NO_TIMING:
        wire.timing.MergeFrom(type(wire.timing)(**write_timing(result.timing)))
    return wire


def read_result(wire: Wire) -> ExecutionResult:
    """Reads an ExecutionResult message. Raises ProtocolError."""
    reply = read_reply(wire)
    if reply["status"] is _SHORT:
        raise ProtocolError(
            "an execution failed with OUTPUT_INSUFFICIENT_SIZE; "
            "in AIDL a short output is a result whose outputSufficientSize is false"
        )
    if not (reply["status"] or wire.output_sufficient_size):
        reply["status"] = _SHORT
    shapes = [OutputShape(tuple(s.dimensions[:]), s.is_sufficient) for s in wire.output_shapes[:]]
    for dimensions, _ in shapes:
        if dimensions and min(dimensions) < 0:
            raise ProtocolError(f"an output's shape is {list(dimensions)}, with a negative extent")
    timing = read_timing(wire, "timing")
    return ExecutionResult(**reply, shapes=shapes, timing=timing, pools=read_written_pools(wire))


def write_timing(timing: Timing) -> dict[str, Any]:
    times = timing._asdict().items()
    return {f"{name}_ns": OMITTED if time is None else time * 1000 for name, time in times}


def read_timing(wire: Wire, field: str) -> Timing:
    """Returns a Timing field in microseconds. Raises ProtocolError."""
    if not wire.HasField(field):
        return NO_TIMING
    timing = getattr(wire, field)
    on_device, in_driver = timing.time_on_device_ns, timing.time_in_driver_ns
    if min(on_device, in_driver) < OMITTED:
        raise ProtocolError(f"a time is {min(on_device, in_driver)} ns; only -1 may be negative")
    if on_device > in_driver >= 0:  # Which is wrong, and must stay so in whole microseconds.
        on_device = max(on_device, in_driver + 1000)
    return Timing(*(None if time == OMITTED else time // 1000 for time in (on_device, in_driver)))
