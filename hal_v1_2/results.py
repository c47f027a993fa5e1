"""Conversion of HAL 1.2's execution results, which have shapes and timing."""

from typing import Any

from nnhal.common.model.errors import InvalidRequest
from nnhal.common.model.replies import NO_TIMING, ExecutionResult, OutputShape, Timing
from nnhal.hal_v1_0 import execution
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import read_written_pools
from nnhal.hal_v1_2.stubs import types_pb2

NOT_MEASURED = 2**64 - 1


def read_measure(value: int) -> bool:
    if value not in (types_pb2.NO, types_pb2.YES):
        raise InvalidRequest(f"measure is {value}, which is no MeasureTiming")
    return bool(value)


def result_fields(result: ExecutionResult) -> dict[str, Any]:
    """Returns the fields of an ExecutionResult message."""
    fields = execution.result_fields(result)
    fields["output_shapes"] = [
        {"dimensions": dimensions, "is_sufficient": fits} for dimensions, fits in result.shapes
    ]
    if result.timing != NO_TIMING:
        fields["timing"] = write_timing(result.timing)
    return fields


def read_result(wire: Wire, reply: dict[str, Any]) -> ExecutionResult:
    """Reads an ExecutionResult message, whose status and message are already in `reply`."""
    shapes = [OutputShape(tuple(s.dimensions[:]), s.is_sufficient) for s in wire.output_shapes[:]]
    timing = read_timing(wire, "timing")
    return ExecutionResult(**reply, shapes=shapes, timing=timing, pools=read_written_pools(wire))


def write_timing(timing: Timing) -> dict[str, int]:
    return {name: NOT_MEASURED if time is None else time for name, time in timing._asdict().items()}


def read_timing(wire: Wire, field: str) -> Timing:
    if not wire.HasField(field):
        return NO_TIMING
    times = (getattr(getattr(wire, field), name) for name in Timing._fields)
    return Timing(*(None if time == NOT_MEASURED else time for time in times))
