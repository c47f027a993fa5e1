"""Quirks that answer with less than the reference does, or in another way."""

import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import grpc

from nnhal.common.hosting.fence import Fence
from nnhal.common.hosting.host import Caller
from nnhal.common.model.enums import ErrorStatus, FenceState, Version
from nnhal.common.model.replies import NO_TIMING, ExecutionResult
from nnhal.common.model.request import Request
from nnhal.common.model.tensor import declared_shape, full_shape
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.serving import Servicer
from nnhal.server.alterations import Execute, Parts, filter_outgoing, setting_of, wrap_executions
from nnhal.server.interception import Behaviour, Handler, layer_of
from nnhal.server.quirks.quirk import QUIRKS

_MISSED = (ErrorStatus.MISSED_DEADLINE_TRANSIENT, ErrorStatus.MISSED_DEADLINE_PERSISTENT)
_around = partial(QUIRKS.declares, wrap_executions, Version.V1_2)


def outcome_of(reply: Wire) -> Wire:
    """Returns the part of a reply, or of an event in a stream, that has the status."""
    chosen = (reply.WhichOneof(oneof.name) for oneof in reply.DESCRIPTOR.oneofs)
    events = (getattr(reply, name) for name in chosen if name)
    return next((event for event in events if hasattr(event, "status")), reply)


def has_open_outputs(model: ValidModel) -> bool:
    """Returns whether the model leaves the rank or an extent of some output unspecified."""
    return any(full_shape(declared_shape(output.operand)) is None for output in model.outputs)


@_around(clause="1.2/IPreparedModel.hal: a driver may report any time as UINT64_MAX")
def no_timing(
    model: ValidModel, request: Request, measure: bool, execute: Execute
) -> ExecutionResult:
    """No time is ever measured."""
    return replace(execute(), timing=NO_TIMING)


@_around(clause="GeneratedTestHarness.cpp: outputShapes may be empty if all are fully specified")
def omits_known_shapes(
    model: ValidModel, request: Request, measure: bool, execute: Execute
) -> ExecutionResult:
    """A successful execution reports no output shapes if the model specifies them all."""
    result = execute()
    return result if result.status or has_open_outputs(model) else replace(result, shapes=())


@QUIRKS.declares(
    filter_outgoing,
    Version.V1_2,
    clause="1.2's GeneratedTestHarness.cpp reads only isSufficient; 1.3's also reads dimensions",
)
def short_output_without_dimensions(reply: Wire) -> None:
    """With OUTPUT_INSUFFICIENT_SIZE, the two calls of 1.2 give no dimensions."""
    result: Wire = getattr(reply, "notify", reply)  # Not a burst's result, which 1.3 shares.
    is_old = result.DESCRIPTOR.full_name == "nnhal.v1_2.ExecutionResult"
    if is_old and result.status == ErrorStatus.OUTPUT_INSUFFICIENT_SIZE:
        for shape in result.output_shapes:
            shape.ClearField("dimensions")


@_around(clause="IPreparedModel.hal gives the outputs no contents unless the status is NONE")
def spoils_short_outputs(
    model: ValidModel, request: Request, measure: bool, execute: Execute
) -> ExecutionResult:
    """With OUTPUT_INSUFFICIENT_SIZE, every output has been overwritten, within its bounds."""
    result = execute()
    for output in request.outputs if result.status is ErrorStatus.OUTPUT_INSUFFICIENT_SIZE else ():
        pool, offset, length = output.location
        if length:
            memoryview(request.pools[pool]).cast("B")[offset : offset + length] = b"\xa5" * length
    return result


@QUIRKS.declares(
    filter_outgoing,
    Version.V1_3,
    clause="1.3/IPreparedModel.hal: either MISSED_DEADLINE status may be returned",
)
def persistent_deadlines(reply: Wire) -> None:
    """A missed deadline or a loop's timeout is always MISSED_DEADLINE_PERSISTENT."""
    outcome = outcome_of(reply)
    if getattr(outcome, "status", None) in _MISSED:
        outcome.status = ErrorStatus.MISSED_DEADLINE_PERSISTENT


@QUIRKS.declares(filter_outgoing, clause="The HAL's replies have a status, and no text")
def no_messages(reply: Wire) -> None:
    """No reply says why a call failed or an operation is declined."""
    for field in ("message", "reasons"):
        if hasattr(outcome := outcome_of(reply), field):
            outcome.ClearField(field)


@QUIRKS.on_parts(clause="v1_0/device.proto: the launch and the notification come in either order")
def callback_first(parts: Parts) -> None:
    """A call with a callback returns only after it has notified."""

    def wrap(method: str, handler: Handler, call: Behaviour) -> Behaviour:
        def reordered(request: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
            yield from sorted(call(request, context), key=lambda event: event.HasField("launch"))

        has_callback = handler.response_streaming and re.search("/(prepareModel|execute)", method)
        return reordered if has_callback else call

    parts.layers.append(layer_of(wrap))


def _after_fenced_launch(parts: Parts, change: Callable[[Caller, Wire, Wire], None]) -> None:
    """Calls `change` with each executeFenced that has been launched, and its reply."""
    servicer = Servicer(parts.host)

    def wrap(method: str, handler: Handler, call: Behaviour) -> Behaviour:
        def changed(request: Wire, context: grpc.ServicerContext) -> Wire:
            reply = call(request, context)
            if reply.sync_fence:
                change(servicer.caller(context), request, reply)
            return reply

        return changed if "/executeFenced" in method else call

    parts.layers.append(layer_of(wrap))


_fenced = partial(QUIRKS.declares, _after_fenced_launch, Version.V1_3)


@_fenced(clause="1.3/IPreparedModel.hal demands a fence in error for other causes only")
def fence_survives_loop_timeout(caller: Caller, call: Wire, reply: Wire) -> None:
    """After a loop's given timeout, the fence is signalled, and only getExecutionInfo tells."""
    may_be_late = (setting_of(call, "deadline"), setting_of(call, "duration")) != (None, None)
    if may_be_late or setting_of(call, "loop_timeout_duration") is None:
        return
    execution: Wire = caller.get(reply.callback_id, Fence, "fenced execution")
    fence = Fence()
    reply.sync_fence = caller.add(fence, "fence")
    execution.listen(
        lambda state: fence.settle(
            FenceState.SIGNALED if execution.info.status in _MISSED else state
        )
    )


@_fenced(clause="1.3/IPreparedModel.hal, executeFenced: no syncFence is needed once it is over")
def no_returned_fence(caller: Caller, call: Wire, reply: Wire) -> None:
    """With no fence to wait for, executeFenced finishes first, and returns no fence on success."""
    if call.wait_for:
        return
    execution, over = caller.get(reply.callback_id, Fence, "fenced execution"), threading.Event()
    execution.listen(lambda state: over.set())
    over.wait()
    if execution.state is FenceState.SIGNALED:
        reply.sync_fence = ""
