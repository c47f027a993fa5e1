"""What the faults and the quirks of an AIDL device share. They go by the names of fields."""

from collections.abc import Callable, Hashable, Sequence

import grpc

from nnhal.common.model.enums import Version
from nnhal.hal_v1_0.convert import Wire
from nnhal.server.alterations import Parts, filter_incoming, filter_outgoing
from nnhal.server.interception import Behaviour, Handler, layer_of

# Gets a call's message, the unchanged method, and its context. Returns the reply.
Around = Callable[[Wire, Behaviour, grpc.ServicerContext], Wire]


def arguments_of(call: Wire) -> Sequence[Wire]:
    """Returns the inputs and outputs of a call's request, if it has one."""
    return (*call.request.inputs, *call.request.outputs) if hasattr(call, "request") else ()


def hints_of(call: Wire) -> Wire:
    """Returns the list of hints in a call's config, or () if it has no config."""
    config = getattr(call, "config", None)
    return getattr(config, "execution_hints", getattr(config, "compilation_hints", ()))


def around_calls(method: str, parts: Parts, around: Around) -> None:
    """Serves each method whose name starts with `method` through `around`."""

    def wrap(name: str, handler: Handler, serve: Behaviour) -> Behaviour:
        if not name.rpartition("/")[2].startswith(method):
            return serve
        return lambda call, context: around(call, serve, context)

    parts.layers.append(layer_of(wrap))


def serve_as(parts: Parts, version: Version) -> None:
    """Gives the device all that `version` has, while getInterfaceVersion answers as before."""
    stated = parts.host.version
    parts.host.version = max(stated, version)

    def understate(reply: Wire) -> None:
        if type(reply).__name__ == "GetInterfaceVersionReply":
            reply.version = min(reply.version, stated.aidl)

    filter_outgoing(parts, understate)


def keep_mapped(parts: Parts, key_of: Callable[[str, int], Hashable | None]) -> None:
    """Makes a burst use the registered pool that first came under a token, not the request's.

    `key_of` gets the burst's id and the token, and gives what the pool is kept under, if it is.
    """
    kept: dict[Hashable, tuple[str, str]] = {}

    def substitute(call: Wire) -> None:
        if hasattr(call, "memory_identifier_tokens"):
            for token, pool in zip(call.memory_identifier_tokens, call.request.pools, strict=False):
                if pool.pool_id and (key := key_of(call.burst_id, token)) is not None:
                    pool.pool_id = kept.setdefault(key, (call.burst_id, pool.pool_id))[1]
        elif type(call).__name__ == "ReleaseRequest":
            for key in [key for key, ids in list(kept.items()) if ids[0] == call.id]:
                kept.pop(key, None)

    filter_incoming(parts, substitute)
