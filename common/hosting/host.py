"""Everything that the services of one server share."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from nnhal.common.hosting.cache_key import CacheKey
from nnhal.common.hosting.device import Device, PreparedModel
from nnhal.common.hosting.execution import Execution
from nnhal.common.hosting.fence import Fence
from nnhal.common.hosting.fenced_work import Dispatcher
from nnhal.common.hosting.objects import Closable, Objects, Owner
from nnhal.common.hosting.resources import Resources
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Buffer
from nnhal.common.operations.blockwise import assign
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.common.validation.valid_model import ValidModel

_T = TypeVar("_T")


@dataclass
class Host:
    """A device, the objects that it holds for clients, and its limits.

    `resources` are those that the device runs on. With `mutual_tls`, every call has an identity.
    """

    device: Device
    resources: Resources
    cache_key: CacheKey = field(default_factory=CacheKey)
    mutual_tls: bool = False
    version: Version = Version.V1_0  # The newest that the server has.

    def __post_init__(self) -> None:
        self.limits = self.resources.limits
        self.memory = self.resources.memory
        self.objects = Objects(self.limits.idle_seconds)
        self.prepared_models = self.limits.quota("prepared_models")
        self.dispatcher = Dispatcher(self.resources)
        self.bursts = self.limits.quota("bursts")
        self.local_bursts = self.limits.quota("local_bursts")


class HeldModel:
    """A prepared model under its id, and the latest of its executions that can be run again.

    The execution refers to the model, so keeping it in the model would make a reference cycle.
    """

    def __init__(self, prepared: PreparedModel) -> None:
        self.prepared = prepared
        self._idle: deque[Execution] = deque(maxlen=1)

    def take_execution(self) -> Execution | None:
        """Removes and returns the kept execution, if there is one."""
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def put_back(self, execution: Execution) -> None:
        if execution.layout is not None:
            self._idle.append(execution)


class Caller(NamedTuple):
    """One call's access to the host, limited to the objects that its client may reach."""

    host: Host
    session: str | None
    identity: str | None = None

    @property
    def owner(self) -> Owner:
        return Owner(self.session, self.identity)

    def add(self, value: object, kind: str = "pool", claim: Closable | None = None) -> str:
        """Stores an object and returns its id. `kind` names it in messages and metrics."""
        return self.host.objects.add(value, self.owner, kind, claim)

    def get(self, object_id: str, expected: type[_T], kind: str) -> _T:
        return self.host.objects.get(object_id, self.owner, expected, kind)

    def release(self, object_id: str) -> None:
        self.host.objects.release(object_id, self.owner)

    def session_end(self) -> Fence:
        """Returns a fence that fails when the client has gone."""
        return self.host.objects.session_end(self.owner)

    def prepare(self, model: ValidModel) -> str:
        """Prepares a model, and returns its id."""
        claim = self.host.prepared_models.claim(1, "a prepared model")
        try:
            return self.add(HeldModel(self.host.device.prepare(model)), "prepared model", claim)
        except BaseException:
            claim.close()
            raise

    def model(self, object_id: str) -> HeldModel:
        return self.get(object_id, HeldModel, "prepared model")

    def pool(self, object_id: str) -> memoryview:
        return self.get(object_id, memoryview, "pool")

    def new_pool(self, size: int) -> memoryview:
        """Returns a pool of zeros, which counts against the memory limit until it is freed."""
        self.host.limits.require("pool_bytes", size, "a pool has {} bytes")
        with self.host.memory.claim(size + BOOKKEEPING_BYTES, "a pool") as claim:
            contents = np.zeros(size, np.uint8)
            claim.pass_to(contents)
        return contents.data

    def pool_of(self, contents: Buffer) -> memoryview:
        """Returns a new pool with a copy of `contents`."""
        pool = self.new_pool(len(contents))
        copy_bytes(pool, contents)
        return pool


def copy_bytes(target: Buffer, source: Buffer) -> None:
    """Does `target[:] = source`, but lets other threads run meanwhile, and can be stopped."""
    assign(np.frombuffer(target, np.uint8), np.frombuffer(source, np.uint8))
