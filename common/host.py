"""Everything that the services of one server share."""

from dataclasses import dataclass, field

import numpy as np

from nnhal.common.cache_key import CacheKey
from nnhal.common.device import Device, PreparedModel
from nnhal.common.errors import GeneralFailure
from nnhal.common.objects import Objects


@dataclass(frozen=True)
class Limits:
    """What a server refuses to exceed."""

    message_bytes: int = 256 << 20
    pool_bytes: int = 2**32 - 1
    idle_seconds: float = 600


@dataclass
class Host:
    """A device, the objects that it holds for clients, and its limits."""

    device: Device
    limits: Limits = field(default_factory=Limits)
    cache_key: CacheKey = field(default_factory=CacheKey)
    objects: Objects = field(init=False)

    def __post_init__(self) -> None:
        self.objects = Objects(self.limits.idle_seconds)


@dataclass(frozen=True)
class Caller:
    """The host as one call sees it: with only the objects that its session may reach."""

    host: Host
    session: str | None

    def add(self, value: PreparedModel | memoryview) -> str:
        return self.host.objects.add(value, self.session)

    def release(self, object_id: str) -> None:
        self.host.objects.release(object_id, self.session)

    def prepared_model(self, object_id: str) -> PreparedModel:
        return self.host.objects.get(object_id, self.session, PreparedModel, "prepared model")

    def pool(self, object_id: str) -> memoryview:
        return self.host.objects.get(object_id, self.session, memoryview, "pool")

    def new_pool(self, size: int) -> memoryview:
        """Zero bytes, which take no memory until they are written."""
        if size > (limit := self.host.limits.pool_bytes):
            raise GeneralFailure(f"a pool of {size} bytes is over the limit of {limit}")
        return np.zeros(size, np.uint8).data
