"""What a server refuses to exceed, and the counting of what is in use."""

import gc
import os
import resource
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from nnhal.common.enums import ErrorStatus
from nnhal.common.errors import BadInput, GeneralFailure
from nnhal.common.operand_rules import MAX_RANK

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class OverLimit(GeneralFailure):
    """A call would pass one of the Limits. If `is_transient`, it may succeed later."""

    def __init__(self, message: str, is_transient: bool = False) -> None:
        super().__init__(message)
        self.is_transient = is_transient

    @property
    def status(self) -> ErrorStatus:  # type: ignore[override]  # Here it depends on the instance.
        """Interfaces before 1.3 turn both of these into GENERAL_FAILURE."""
        if self.is_transient:
            return ErrorStatus.RESOURCE_EXHAUSTED_TRANSIENT
        return ErrorStatus.RESOURCE_EXHAUSTED_PERSISTENT


def _limit(default: float | None, text: str, least: float = 1, most: float = 2**62) -> Any:
    return field(default=default, metadata={"help": text, "range": (least, most)})


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A server's limits. Each is a flag of hal-server: `pool_bytes` is `--max-pool-bytes`."""

    # Clients count on gRPC's usual 4 MiB, and protobuf stops at 2 GiB.
    message_bytes: int = _limit(256 << 20, "The size of one gRPC message.", 4 << 20, 2**31 - 1)
    pool_bytes: int = _limit(4 << 30, "The size of one pool.")
    operands: int = _limit(1_000_000, "Operands, and operations, in one model.")
    rank: int = _limit(MAX_RANK, "The rank of a tensor.", most=MAX_RANK)
    execution_bytes: int = _limit(None, "Memory for one execution; by default half the total.")
    memory_bytes: int = _limit(None, "Memory in total; by default 80% of what there is.")
    prepared_models: int = _limit(4096, "Prepared models held.")
    sessions: int = _limit(512, "Open sessions: one for each connected client.")
    bursts: int = _limit(256, "Open bursts.")
    local_bursts: int = _limit(256, "Of those, bursts in shared memory; 0 offers none.", 0)
    calls: int = _limit(512, "Calls in progress, other than sessions and bursts.")
    queued_calls: int = _limit(256, "Preparations and executions that wait for a thread.", 0)
    idle_seconds: float = _limit(600, "How long an unused object with no session lives.", 0.01, 1e9)
    keepalive_seconds: float = _limit(
        30, "How often a client is pinged, and how long it has to answer.", 0.1, 1e6
    )

    def __post_init__(self) -> None:
        if self.memory_bytes is None:
            object.__setattr__(self, "memory_bytes", _available_memory() * 4 // 5)
        if self.execution_bytes is None:
            object.__setattr__(self, "execution_bytes", max(1, self.memory_bytes // 2))
        for each in fields(self):
            least, most = each.metadata["range"]
            if not least <= (value := getattr(self, each.name)) <= most:
                rule = f"at most {most}" if value > most else f"at least {least}"
                raise BadInput(f"{flag_of(each.name)} is {value}, must be {rule}")

    def describe(self, name: str) -> str:
        """The words with which every refusal names its limit."""
        return f"the limit of {getattr(self, name)} ({flag_of(name)})"

    def require(self, name: str, amount: int, fact: str) -> None:
        """Raises OverLimit if `amount` passes a limit. `fact` has {} for the amount."""
        if amount > getattr(self, name):
            raise OverLimit(f"{fact.replace('{}', str(amount))}, over {self.describe(name)}")


def flag_of(name: str) -> str:
    return ("--" if name.endswith("_seconds") else "--max-") + name.replace("_", "-")


def _available_memory() -> int:
    """The least of the machine's memory, the container's and the process's address space."""
    amounts = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    amounts += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # Absent, or "max".
            amounts.append(int(Path(path).read_text()))
    return min(amount for amount in amounts if amount > 0)


class Quota:
    """How much of one limit is in use, by all clients together."""

    def __init__(self, limit: int, described: str) -> None:
        self.used = 0
        self._limit = limit
        self._described = described
        self._lock = threading.RLock()  # A finalizer may give while this thread takes.

    @classmethod
    def of(cls, limits: Limits, name: str) -> Self:
        return cls(getattr(limits, name), limits.describe(name))

    def take(self, amount: int, what: str) -> None:
        """Raises OverLimit, which says that there is no room for `what`."""
        if amount <= self._limit < self.used + amount:
            self._make_room()
        with self._lock:
            if self.used + amount > self._limit:
                raise OverLimit(
                    f"no room for {what}: {amount} more, with {self.used} in use, "
                    f"is over {self._described}",
                    is_transient=amount <= self._limit,
                )
            self.used += amount

    def give(self, amount: int) -> None:
        with self._lock:
            self.used -= amount

    def claim(self, amount: int, what: str) -> "Claim":
        claim = Claim(self)
        claim.grow_to(amount, what)
        return claim

    def _make_room(self) -> None:
        return


class MemoryQuota(Quota):
    """Bytes, most of which come back only when Python frees what they were claimed for."""

    _next_collection = 0.0

    def _make_room(self) -> None:
        # A traceback's reference cycle may be all that still holds a released pool.
        if time.monotonic() > self._next_collection:
            started = time.monotonic()
            gc.collect()
            self._next_collection = started + 10 * (time.monotonic() - started)


class Claim:
    """A share of a quota, held until it is closed or its `with` block ends."""

    def __init__(self, quota: Quota) -> None:
        self.amount = 0
        self.held = 0  # How much of it the graphs around the running one have filled.
        self._quota = quota

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def grow_to(self, amount: int, what: str) -> None:
        if amount > self.amount:
            self._quota.take(amount - self.amount, what)
            self.amount = amount

    def shrink_to(self, amount: int) -> None:
        if amount < self.amount:
            self._quota.give(self.amount - amount)
            self.amount = amount

    def close(self) -> None:
        if self.amount:
            self._quota.give(self.amount)
            self.amount = 0

    def pass_to(self, holder: object) -> None:
        """Keeps what is claimed so far for as long as `holder` exists."""
        amount, self.amount = self.amount, 0
        weakref.finalize(holder, self._quota.give, amount).atexit = False
