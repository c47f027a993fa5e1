"""Quirks that each decline an optional feature of the HAL, or of this protocol."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import grpc

from nnhal.common.model.enums import ErrorStatus, OperandLifeTime, Version
from nnhal.common.validation.valid_model import Node
from nnhal.hal_v1_0.convert import Wire
from nnhal.server.alterations import (
    Parts,
    change_setting,
    decline,
    filter_incoming,
    filter_outgoing,
    setting_of,
)
from nnhal.server.interception import Behaviour, Handler, layer_of
from nnhal.server.quirks.quirk import QUIRKS
from nnhal.server.quirks.replies import outcome_of

_ANY_OPERATION = "IDevice.hal, getSupportedOperations: any operation may be called unsupported"
_incoming = partial(QUIRKS.declares, filter_incoming)
_buffers = partial(
    QUIRKS.on_parts,
    Version.V1_3,
    clause="1.3/IDevice.hal, allocate: GENERAL_FAILURE if a property or a role is not supported",
    decides="which device buffers exist",
)


def _refuse(parts: Parts, method: str, why: str, when: Callable[[Wire], object]) -> None:
    """Answers GENERAL_FAILURE to each version of `method`, for the calls that `when` picks."""

    def failed(reply: Wire) -> Wire:
        outcome = outcome_of(reply)
        outcome.status, outcome.message = ErrorStatus.GENERAL_FAILURE, why
        return reply

    def wrap(name: str, handler: Handler, call: Behaviour) -> Behaviour:
        def refusing(request: Wire, context: grpc.ServicerContext) -> Wire | Iterator[Wire]:
            if not when(request):
                return call(request, context)
            # An empty request is invalid, so it gets a refusal in the right form and makes nothing.
            refusal = call(type(request)(), context)
            return map(failed, refusal) if handler.response_streaming else failed(refusal)

        return refusing if name.rpartition("/")[2].startswith(method) else call

    parts.layers.append(layer_of(wrap))


@_incoming(
    Version.V1_2,
    clause="1.2/IDevice.hal, getNumberOfCacheFilesNeeded: a driver may choose not to cache a model",
    decides="what is cached",
)
def never_saves_cache(call: Wire) -> None:
    """The device says that it needs cache files, and never writes any."""
    for name in ("num_model_cache", "num_data_cache"):
        change_setting(call, name, 0)


@QUIRKS.on_parts(
    Version.V1_2,
    clause="1.2/IDevice.hal, getNumberOfCacheFilesNeeded: 0 for both means no caching",
    decides="what is cached",
)
def no_caching(parts: Parts) -> None:
    """There is no compilation caching."""
    filter_incoming(parts, never_saves_cache)
    filter_outgoing(parts, never_saves_cache)  # The reply's counts have the same names.
    _refuse(parts, "prepareModelFromCache", "this device has no caching", lambda call: True)


@QUIRKS.on_parts(
    Version.V1_2,
    clause="v1_2/device.proto, prepareModelFromCache: a device may refuse any cache",
    decides="what is cached",
)
def never_loads_cache(parts: Parts) -> None:
    """The device writes cache files, and then refuses them."""
    _refuse(parts, "prepareModelFromCache", "the cache is out of date", lambda call: True)


@QUIRKS.on_parts(Version.V1_2, clause="v1_2/burst.proto: the same-host burst is optional")
def no_local_burst(parts: Parts) -> None:
    """A burst stays on its stream, and never moves to shared memory."""
    parts.host.local_bursts = replace(parts.host.limits, local_bursts=0).quota("local_bursts")


@_buffers()
def no_device_buffers(parts: Parts) -> None:
    """allocate refuses every buffer."""
    _refuse(parts, "allocate", "this device has no buffers", lambda call: True)


@_buffers()
def input_only_buffers(parts: Parts) -> None:
    """allocate refuses a buffer that has an output role."""
    _refuse(parts, "allocate", "a buffer cannot be an output", lambda call: call.output_roles)


@_buffers()
def output_only_buffers(parts: Parts) -> None:
    """allocate refuses a buffer that has an input role."""
    _refuse(parts, "allocate", "a buffer cannot be an input", lambda call: call.input_roles)


@_incoming(
    Version.V1_3, clause='1.3/IPreparedModel.hal and IDevice.hal: late work "may be aborted"'
)
def no_deadlines(call: Wire) -> None:
    """Work runs to its end, whatever its deadline or duration. Loops still time out."""
    for field in ("deadline", "duration"):
        if setting_of(call, field) is not None:
            change_setting(call, field, None)


@QUIRKS.on_parts(Version.V1_3, clause=_ANY_OPERATION)
def no_control_flow(parts: Parts) -> None:
    """IF and WHILE are declined."""
    decline(parts, lambda node: "this device has no control flow" if node.subgraphs else None)


@QUIRKS.on_parts(clause=_ANY_OPERATION)
def no_open_inputs(parts: Parts) -> None:
    """An operation is declined if it reads a model input whose shape is left open."""

    def why_unsupported(node: Node) -> str | None:
        given = (t for t in node.inputs if t.operand.lifetime is OperandLifeTime.MODEL_INPUT)
        return None if all(t.has_shape for t in given) else "an input's shape is not specified"

    decline(parts, why_unsupported)
