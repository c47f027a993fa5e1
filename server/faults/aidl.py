"""Faults in what the AIDL HAL adds: padding, signed fields, tokens, versions and configs."""

from functools import partial

import grpc

from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.hal_v1_0.convert import Wire
from nnhal.server.aidl_changes import (
    arguments_of,
    around_calls,
    hints_of,
    keep_mapped,
    serve_as,
)
from nnhal.server.alterations import Parts, change_setting, setting_of
from nnhal.server.faults.fault import declares, on_parts
from nnhal.server.faults.wire import incoming, operands_of, outgoing
from nnhal.server.interception import Behaviour

AIDL1, AIDL4 = Version.AIDL1, Version.AIDL4
_TIMES = ("deadline_ns", "loop_timeout_duration_ns", "duration_ns")
_around_executions = partial(declares, partial(around_calls, "executeSynchronously"), AIDL1)


def _again_with_padding_as_room(
    call: Wire, reply: Wire, serve: Behaviour, context: grpc.ServicerContext
) -> Wire:
    """Repeats an execution whose output was short, and returns the new reply, or else `reply`."""
    if reply.status or reply.output_sufficient_size or not hasattr(call, "request"):
        return reply
    for location in (output.location for output in call.request.outputs):
        location.length, location.padding = location.length + location.padding, 0
    return serve(call, context)


@_around_executions()
def counts_padding_as_room(call: Wire, serve: Behaviour, context: grpc.ServicerContext) -> Wire:
    """An output that is too short succeeds if it fits with its padding."""
    return _again_with_padding_as_room(call, serve(call, context), serve, context)


@_around_executions()
def results_in_padding(call: Wire, serve: Behaviour, context: grpc.ServicerContext) -> Wire:
    """An output that is too short is reported, but the rest of it has gone into its padding."""
    reply = serve(call, context)
    _again_with_padding_as_room(call, reply, serve, context)
    return reply


@incoming(AIDL1)
def ignores_padding_overrun(call: Wire) -> None:
    """An argument's padding is not checked against the end of its pool."""
    for argument in arguments_of(call):
        argument.location.padding = min(argument.location.padding, 0)


@incoming(AIDL1)
def ignores_operand_padding(call: Wire) -> None:
    """An operand of a model may have padding."""
    for operand in operands_of(call):
        operand.location.padding = 0


@incoming(AIDL1)
def truncates_offsets(call: Wire) -> None:
    """The offset of an argument or a constant is cut to 32 bits."""
    for each in (*arguments_of(call), *operands_of(call)):
        each.location.offset &= 0xFFFFFFFF


@incoming(AIDL1)
def indexes_from_the_end(call: Wire) -> None:
    """A negative index among an operation's inputs counts from the last operand."""
    if count := len(operands_of(call)):
        for operation in call.model.main.operations:
            operation.inputs[:] = [at + count if at < 0 else at for at in operation.inputs]


@incoming(AIDL1)
def ignores_negative_times(call: Wire) -> None:
    """Every negative deadline, loop timeout and duration is taken for -1."""
    for holder in (call, getattr(call, "config", None)):
        for name in (name for name in _TIMES if getattr(holder, name, 0) < 0):
            setattr(holder, name, -1)


@incoming(AIDL1)
def omitted_deadline_has_passed(call: Wire) -> None:
    """A deadline of -1 is taken for one that has passed."""
    if getattr(call, "deadline_ns", 0) == -1:
        call.deadline_ns = 0


@outgoing(AIDL1)
def throws_short_output(reply: Wire) -> None:
    """A short output is an error with the status OUTPUT_INSUFFICIENT_SIZE, as it was in HIDL."""
    if not getattr(reply, "output_sufficient_size", True) and not reply.status:
        reply.status = ErrorStatus.OUTPUT_INSUFFICIENT_SIZE


@outgoing(AIDL1)
def timing_in_microseconds(reply: Wire) -> None:
    """Times are in microseconds, as they were in HIDL."""
    for name in ("timing", "timing_launched", "timing_fenced"):
        if hasattr(getattr(reply, name, None), "time_in_driver_ns") and reply.HasField(name):
            getattr(reply, name).time_on_device_ns //= 1000
            getattr(reply, name).time_in_driver_ns //= 1000


@incoming(AIDL1)
def ignores_memory_tokens(call: Wire) -> None:
    """A burst does not check the number or the signs of its memory identifier tokens."""
    if hasattr(call, "memory_identifier_tokens"):
        call.memory_identifier_tokens[:] = [-1] * len(call.request.pools)


@on_parts(AIDL1)
def shares_memory_tokens(parts: Parts) -> None:
    """Pools are kept by token for all bursts together."""
    keep_mapped(parts, lambda burst_id, token: token if token >= 0 else None)


@on_parts(AIDL1)
def keeps_nameless_memory(parts: Parts) -> None:
    """A burst keeps a pool under the token -1 too."""
    keep_mapped(parts, lambda burst_id, token: (burst_id, token))


@on_parts(AIDL1, until=Version.AIDL2)
def accepts_newer_operations(parts: Parts) -> None:
    """The operations of later AIDL versions are supported."""
    serve_as(parts, Version.AIDL3)


@on_parts(AIDL1, until=Version.AIDL3)
def serves_newer_methods(parts: Parts) -> None:
    """The device says that it has an earlier version, and has all of version 4."""
    serve_as(parts, AIDL4)


@incoming(AIDL4)
def refuses_hints(call: Wire) -> None:
    """A call gets INVALID_ARGUMENT if it has any hint."""
    if hints := hints_of(call):
        hints.add(token=hints[0].token)


@incoming(AIDL4)
def ignores_config(call: Wire) -> None:
    """A config's loop timeout and priority are not read, though those of the older calls are."""
    if hasattr(call, "config"):
        for name in ("loop_timeout_duration", "priority"):
            if setting_of(call, name) is not None:
                change_setting(call, name, None)


@incoming(AIDL4)
def stale_reusable_inputs(call: Wire) -> None:
    """A reusable execution keeps the inputs that its inline pools had at its creation."""
    if hasattr(call, "execution_id"):
        call.ClearField("pools")


@incoming(AIDL4)
def reusable_ignores_fences(call: Wire) -> None:
    """IExecution.executeFenced waits for no fence."""
    if hasattr(call, "execution_id") and hasattr(call, "wait_for"):
        call.ClearField("wait_for")
