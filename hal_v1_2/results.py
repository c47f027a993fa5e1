"""Conversion of HAL 1.2's execution results, which have shapes and timing."""

from typing import Any

from nnhal.common.errors import InvalidRequest
from nnhal.common.replies import Execution, OutputShape, Timing
from nnhal.hal_v1_0 import serving
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import read_written_pools
from nnhal.hal_v1_2.stubs import types_pb2

NOT_MEASURED = 2**64 - 1


def read_measure(value: int) -> bool:
    if value not in (types_pb2.NO, types_pb2.YES):
        raise InvalidRequest(f"measure is {value}, which is no MeasureTiming")
    return bool(value)


def result_fields(result: Execution) -> dict[str, Any]:
    """The fields of an ExecutionResult."""
    fields = serving.result_fields(result)
    fields["output_shapes"] = [shape._asdict() for shape in result.shapes]
    if result.timing != Timing():
        times = result.timing._asdict().items()
        fields["timing"] = {name: NOT_MEASURED if time is None else time for name, time in times}
    return fields


def read_result(wire: Wire, reply: dict[str, Any]) -> Execution:
    """An ExecutionResult, given the fields that every Reply has."""
    timing = Timing()
    if wire.HasField("timing"):
        times = (wire.timing.time_on_device, wire.timing.time_in_driver)
        timing = Timing(*(None if time == NOT_MEASURED else time for time in times))
    shapes = [OutputShape(tuple(s.dimensions), s.is_sufficient) for s in wire.output_shapes]
    return Execution(**reply, shapes=shapes, timing=timing, pools=read_written_pools(wire))
