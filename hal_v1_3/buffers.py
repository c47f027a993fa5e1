"""The device's side of device buffers: allocating them, and copying in and out."""

import secrets
import threading
from contextlib import ExitStack
from typing import Any

from nnhal.common.hosting.device_buffer import Contents, DeviceBuffer, Role
from nnhal.common.hosting.host import Caller, copy_bytes
from nnhal.common.hosting.limits import reply_bytes
from nnhal.common.model.errors import InvalidArgument
from nnhal.common.model.tensor import Tensor
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.serving import read_pools

_KIND = "device buffer"


class Buffers:
    """Allocates device buffers, and finds a client's buffer by its token."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids: dict[int, str] = {}

    def allocate(self, caller: Caller, call: Wire) -> dict[str, Any]:
        roles = _roles(caller, call)
        buffer = DeviceBuffer(tuple(call.desc.dimensions), roles)
        with ExitStack() as undo:
            size = BOOKKEEPING_BYTES * (1 + len(roles))
            undo.enter_context(caller.host.memory.claim(size, f"a {_KIND}"))
            token = self._new_token()
            undo.callback(self._ids.pop, token)
            at_death = undo.pop_all()
            undo.callback(at_death.close)
            self._ids[token] = caller.add(buffer, _KIND, at_death)
            undo.pop_all()
        return {"buffer_id": self._ids.get(token, ""), "token": token}

    def by_token(self, caller: Caller, token: int, place: str) -> DeviceBuffer:
        try:
            return caller.get(self._ids.get(token, ""), DeviceBuffer, _KIND)
        except InvalidArgument:
            raise InvalidArgument(f"{place}: this client has no {_KIND} of token {token}") from None

    def _new_token(self) -> int:
        # Random, so that a stale token is unlikely to name a newer buffer. It fits an int32.
        with self._lock:
            while (token := 1 + secrets.randbelow(2**31 - 1)) in self._ids:
                pass
            self._ids[token] = ""
        return token


def _roles(caller: Caller, call: Wire) -> dict[Role, Tensor]:
    models = [caller.model(model_id).prepared for model_id in call.prepared_models]
    roles: dict[Role, Tensor] = {}
    for side, given in (("input", call.input_roles), ("output", call.output_roles)):
        for number, wire in enumerate(given):
            place = f"{side} role {number}"
            if wire.model_index >= len(models):
                raise InvalidArgument(f"{place} is of model {wire.model_index} of {len(models)}")
            model = models[wire.model_index].model
            tensors = model.inputs if side == "input" else model.outputs
            if wire.io_index >= len(tensors):
                raise InvalidArgument(f"{place} is {side} {wire.io_index} of {len(tensors)}")
            if not 0 < wire.frequency <= 1:
                raise InvalidArgument(
                    f"{place} has frequency {wire.frequency:g}, must be in (0, 1]"
                )
            role = Role(call.prepared_models[wire.model_index], side, wire.io_index)
            if role in roles:
                raise InvalidArgument(f"{place} repeats an earlier role")
            roles[role] = tensors[wire.io_index]
    return roles


def copy_from(caller: Caller, call: Wire) -> dict[str, Any]:
    buffer = caller.get(call.buffer_id, DeviceBuffer, _KIND)
    buffer.contents = None  # And so it stays if the copy fails.
    (source,) = read_pools(caller, [call.src])
    shape = buffer.shape_for_copy(call.dimensions, len(source))
    buffer.contents = Contents(caller.pool_of(source), shape)
    return {}


def copy_to(caller: Caller, call: Wire) -> dict[str, Any]:
    buffer = caller.get(call.buffer_id, DeviceBuffer, _KIND)
    (destination,) = read_pools(caller, [call.dst])
    contents = buffer.read("the buffer")
    buffer.require_size(contents.shape, len(destination))
    if not call.dst.HasField("pool_id"):
        with caller.host.memory.claim(reply_bytes(len(destination)), "the reply"):
            return {"data": bytes(contents.data)}
    copy_bytes(destination, contents.data)
    return {}
