"""Quirks that take the freedoms which the AIDL HAL adds."""

from contextlib import suppress
from functools import partial

import grpc

from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.errors import InvalidArgument
from nnhal.common.validation.binding import needs_of
from nnhal.common.validation.valid_model import Node
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.serving import Servicer
from nnhal.server.aidl_changes import arguments_of, around_calls, hints_of, keep_mapped, serve_as
from nnhal.server.alterations import Parts, decline, filter_incoming
from nnhal.server.interception import Behaviour
from nnhal.server.quirks.quirk import QUIRKS

_on_parts = partial(QUIRKS.on_parts, Version.AIDL1)


@_on_parts(clause='DataLocation.aidl: padding "may be used by the device"')
def scribbles_in_padding(parts: Parts) -> None:
    """After a successful sync or burst execution, the padding of each output is overwritten."""
    servicer = Servicer(parts.host)

    def scribble(call: Wire, serve: Behaviour, context: grpc.ServicerContext) -> Wire:
        reply = serve(call, context)
        returned = {pool.pool_index: pool for pool in reply.pools}
        is_done = reply.output_sufficient_size and arguments_of(call)
        for at in (output.location for output in call.request.outputs) if is_done else ():
            start, filling = at.offset + at.length, b"\x5a" * at.padding
            if filling and (pool := returned.get(at.pool_index)):
                pool.data = pool.data[:start] + filling + pool.data[start + at.padding :]
            elif filling:
                with suppress(InvalidArgument):  # Another thread has released the pool.
                    memory = servicer.caller(context).pool(
                        call.request.pools[at.pool_index].pool_id
                    )
                    memory[start : start + at.padding] = filling
        return reply

    around_calls("executeSynchronously", parts, scribble)


@_on_parts(clause='IBurst.aidl: a mapping can be cached, and later "may be released"')
def keeps_memory_mapped(parts: Parts) -> None:
    """A burst uses the first pool that came under a token, even after the token's release."""
    keep_mapped(parts, lambda burst_id, token: (burst_id, token) if token >= 0 else None)


@_on_parts(clause="IBurst.aidl, releaseMemoryResource: INVALID_ARGUMENT for an invalid argument")
def refuses_unknown_tokens(parts: Parts) -> None:
    """releaseMemoryResource refuses a token that no successful execution has used."""
    used: set[tuple[str, int]] = set()

    def note(call: Wire, serve: Behaviour, context: grpc.ServicerContext) -> Wire:
        reply = serve(call, context)
        if hasattr(call, "burst_id") and not reply.status:
            used.update((call.burst_id, t) for t in call.memory_identifier_tokens if t >= 0)
        return reply

    def release(call: Wire, serve: Behaviour, context: grpc.ServicerContext) -> Wire:
        reply, key = serve(call, context), (call.burst_id, call.memory_identifier_token)
        if key not in used and not reply.status:
            reply.status, reply.message = ErrorStatus.INVALID_ARGUMENT, "the token is not in use"
        used.discard(key)
        return reply

    around_calls("executeSynchronously", parts, note)
    around_calls("releaseMemoryResource", parts, release)


@_on_parts(clause="IDevice.aidl, getSupportedOperations: false for any reason")
def declines_newer_operations(parts: Parts) -> None:
    """An operation of a later AIDL version is declined, and its model is not called invalid."""
    own = parts.host.version

    def why_unsupported(node: Node) -> str | None:
        needed = max((need.version for need in needs_of(node)), default=own)
        return f"it needs HAL {needed}" if needed > own else None

    serve_as(parts, Version.AIDL3)
    decline(parts, why_unsupported)


@QUIRKS.declares(
    filter_incoming, Version.AIDL4, clause="ExecutionConfig.aidl: a driver ignores invalid hints"
)
def never_reads_hints(call: Wire) -> None:
    """A config is accepted even if it repeats a hint's token, or a prefix."""
    if hasattr(call, "config"):
        del hints_of(call)[:]
        call.config.ClearField("extension_name_to_prefix")


@QUIRKS.on_parts(
    Version.AIDL4, clause="ValidateRequest.cpp: a reusable execution may refuse at each execution"
)
def refuses_reusable_late(parts: Parts) -> None:
    """createReusableExecution accepts an invalid request, and each of its executions fails."""
    servicer = Servicer(parts.host)

    def create(call: Wire, serve: Behaviour, context: grpc.ServicerContext) -> Wire:
        if (reply := serve(call, context)).status != ErrorStatus.INVALID_ARGUMENT:
            return reply
        # An object of another kind, on which every execution gets INVALID_ARGUMENT.
        with suppress(InvalidArgument):
            stand_in = servicer.caller(context).add(object(), "refused execution")
            return type(reply)(execution_id=stand_in)
        return reply

    around_calls("createReusableExecution", parts, create)
