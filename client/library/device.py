"""A remote device."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from nnhal.client.library.connection import DEFAULT_TIMEOUT, Connection
from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.features import require_1_3, with_options
from nnhal.client.library.fences import Fence
from nnhal.client.library.local_server import local_server, require_no_tls
from nnhal.client.library.prepared import PreparedModel
from nnhal.common.hosting.cache_key import TOKEN_BYTES
from nnhal.common.model.enums import ExecutionPreference, OperandLifeTime, Priority, Version
from nnhal.common.model.graph import Model
from nnhal.common.model.info import DeviceInfo
from nnhal.common.model.replies import CompilationCache
from nnhal.common.support.closing import Closing
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import BadInput, ProtocolError
from nnhal.common.validation.simplify import for_version
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.transport.link import CHUNK_BYTES
from nnhal.server.versions import require_version


def connect(
    target: str | None = None,
    version: Version | str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    credentials: Credentials | None = None,
) -> "Device":
    """Connects to HOST:PORT or unix:PATH or, without a target, to a new reference server.

    `version` is the interface to use, by default the device's newest. `timeout` bounds each call,
    in seconds. `credentials` has any TLS files and token. Raises Unreachable, also if the device
    refuses those, or BadInput if it lacks the version.
    """
    with ExitStack() as resources:
        if target is None:
            require_no_tls(credentials)
            target = resources.enter_context(local_server(version and require_version(version)))
        connection = Connection(target, timeout, credentials)
        resources.callback(connection.close)
        device = Device(connection, version)
        device._resources = resources.pop_all()
        return device


class _Sent(NamedTuple):
    """A model whose pools the device can see until `pools` is closed."""

    model: Model
    valid: ValidModel
    wire: Wire
    pools: ExitStack


class Device(Closing):
    """One interface of a device, from `connect`. Closing it frees all that was prepared on it."""

    def __init__(self, connection: Connection, version: Version | str | None) -> None:
        self._connection = connection
        self._proxy = connection.proxy(version)
        self._resources = ExitStack()
        self._lock = threading.Lock()
        self._kept: _Sent | None = None

    def close(self) -> None:
        self._resources.close()
        self._keep(None)

    @property
    def target(self) -> str:
        return self._connection.link.target

    @property
    def version(self) -> Version:
        """The interface in use."""
        return self._proxy.version

    @property
    def versions(self) -> list[Version]:
        """Every interface that the device serves."""
        return list(self._connection.proxies)

    @property
    def is_lost(self) -> bool:
        """Whether the connection has broken, and all that was prepared is gone. Connect again."""
        return self._connection.link.has_lost_session

    def info(self) -> DeviceInfo:
        return self._proxy.info()

    def declined(self, model: Model) -> dict[int, str]:
        """Returns the operations that the device cannot run, by index, with any reasons it gave."""
        with self._sent(model, keep=True) as (_, wire):
            reply = self._proxy.supported_operations(wire).check()
        if len(reply.operations) != len(model.operations):
            raise ProtocolError(
                f"getSupportedOperations gave {len(reply.operations)} answers "
                f"for {len(model.operations)} operations"
            )
        declined = (index for index, supported in enumerate(reply.operations) if not supported)
        return {index: reply.reasons.get(index, "") for index in declined}

    def prepare(
        self,
        model: Model,
        preference: ExecutionPreference = ExecutionPreference.FAST_SINGLE_ANSWER,
        cache_token: bytes | None = None,
        *,
        priority: Priority | None = None,
        deadline: float | None = None,
    ) -> PreparedModel:
        """Prepares `model`. With a 32-byte `cache_token`, also asks for a compilation cache.

        `priority`, and a `deadline` in seconds, need HAL 1.3.
        """
        proxy = with_options(self._proxy, priority=priority, deadline=deadline)
        if cache_token is not None and len(cache_token) != TOKEN_BYTES:
            raise BadInput(f"the cache token has {len(cache_token)} bytes, must have {TOKEN_BYTES}")
        with self._sent(model) as (valid, wire):
            if cache_token is None:
                reply = proxy.prepare(wire, preference)
            else:
                reply = proxy.prepare_with_cache(wire, preference, cache_token)
        return PreparedModel(self._proxy, valid, reply.check())

    def prepare_from_cache(
        self, model: Model, cache: CompilationCache, *, deadline: float | None = None
    ) -> PreparedModel:
        """Prepares from a `PreparedModel.cache`. `model` is not sent; it describes the arguments.

        Raises GeneralFailure if the device cannot use the cache: call `prepare` then.
        """
        valid = for_version(model, self.version)
        reply = with_options(self._proxy, deadline=deadline).prepare_from_cache(cache)
        return PreparedModel(self._proxy, valid, reply.check())

    def fence(self) -> Fence:
        """Creates a fence for `PreparedModel.execute_fenced` to wait for. Needs HAL 1.3."""
        proxy = require_1_3(self._proxy, "a fence")
        return Fence(proxy, proxy.create_fence())

    def allocate(
        self,
        inputs: Sequence[tuple[PreparedModel, int]] = (),
        outputs: Sequence[tuple[PreparedModel, int]] = (),
        shape: Sequence[int | None] = (),
    ) -> DeviceBuffer:
        """Allocates a buffer for use as these inputs and outputs, given by model and position.

        `shape` fixes extents that the models leave open. Needs HAL 1.3.
        """
        proxy = require_1_3(self._proxy, "a device buffer")
        models = list(dict.fromkeys(model for model, _ in (*inputs, *outputs)))
        read, written = ([(models.index(m), at, 1.0) for m, at in s] for s in (inputs, outputs))
        try:
            allocation = proxy.allocate(
                [m._id for m in models], read, written, tuple(e or 0 for e in shape)
            )
        except (TypeError, ValueError):
            raise BadInput("a position or an extent must be a whole number from 0") from None
        allocation.check()
        model, position = (inputs or outputs)[0]
        tensors = model._model.inputs if inputs else model._model.outputs
        return DeviceBuffer(proxy, allocation, tensors[position].type)

    @contextmanager
    def _sent(self, model: Model, keep: bool = False) -> Iterator[tuple[ValidModel, Wire]]:
        """Sends a model. `keep` leaves its registered weights on the device for `prepare`."""
        with self._lock:
            sent, self._kept = self._kept, None
        if sent is None or sent.model is not model:
            if sent:
                sent.pools.close()
            valid, pools = for_version(model, self.version), ExitStack()
            wire = pools.enter_context(self._proxy.sent_model(_with_few_copies(valid.model)))
            sent = _Sent(model, valid, wire, pools)
        with sent.pools:
            yield sent.valid, sent.wire
            if keep and any(memory.HasField("pool_id") for memory in sent.wire.pools):
                self._keep(sent._replace(pools=sent.pools.pop_all()))

    def _keep(self, sent: _Sent | None) -> None:
        with self._lock:
            earlier, self._kept = self._kept, sent
        if earlier:
            earlier.pools.close()


def _with_few_copies(model: Model) -> Model:
    """Moves the largest constants to a pool, which unlike operandValues can be sent in chunks."""
    operands, copied = list(model.operands), OperandLifeTime.CONSTANT_COPY
    sizes = {i: len(o.value or b"") for i, o in enumerate(operands) if o.lifetime is copied}
    excess = sum(sizes.values()) - CHUNK_BYTES
    for index in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if excess <= 0:
            break
        operands[index] = replace(operands[index], lifetime=OperandLifeTime.CONSTANT_REFERENCE)
        excess -= sizes[index]
    referenced = tuple(map(_with_few_copies, model.referenced))
    return replace(model, operands=tuple(operands), referenced=referenced)
