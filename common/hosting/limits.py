"""The limits that a server enforces."""

import os
import resource
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from nnhal.common.model.graph import MAX_RANK
from nnhal.common.runtime.quota import OverLimit, Quota
from nnhal.common.support.errors import BadInput

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# gRPC's own default, which clients count on.
USUAL_MESSAGE_BYTES = 4 << 20
# A message is held by gRPC, as bytes, parsed, and as the pools that are copied out of it.
MESSAGE_COPIES = 4


def _limit(default: float | None, text: str, least: float = 1, most: float = 2**62) -> Any:
    return field(default=default, metadata={"help": text, "range": (least, most)})


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A server's limits. Each is a flag of hal-server: `pool_bytes` is `--max-pool-bytes`."""

    message_bytes: int = _limit(
        256 << 20,
        "The size of one gRPC message, if the memory has room for it.",
        USUAL_MESSAGE_BYTES,
        2**31 - 1,  # Protobuf's own limit.
    )
    pool_bytes: int = _limit(4 << 30, "The size of one pool.")
    operands: int = _limit(1_000_000, "Operands, and operations, in one model.")
    rank: int = _limit(MAX_RANK, "The rank of a tensor.", most=MAX_RANK)
    execution_bytes: int = _limit(None, "Memory for one execution; by default half the total.")
    memory_bytes: int = _limit(None, "Memory in total; by default 80% of what there is.")
    prepared_models: int = _limit(4096, "Prepared models held.")
    sessions: int = _limit(512, "Open sessions: one for each connected client.")
    bursts: int = _limit(256, "Open bursts.")
    local_bursts: int = _limit(256, "Of those, bursts in shared memory; 0 shares no memory.", 0)
    calls: int = _limit(
        512, "Calls in progress, other than sessions and bursts; and as many waits."
    )
    queued_calls: int = _limit(256, "Work of any kind that waits for a thread.", 0)
    idle_seconds: float = _limit(600, "How long an unused object with no session lives.", 0.01, 1e9)
    keepalive_seconds: float = _limit(
        30, "How often a client is pinged, and how long it has to answer.", 0.1, 1e6
    )
    hang_seconds: float = _limit(
        300, "How long a driver may show no progress before the server ends; 0 is for ever.", 0, 1e9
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
        """Returns a limit's value and flag, as a refusal names them."""
        return f"the limit of {getattr(self, name)} ({flag_of(name)})"

    def quota(self, name: str) -> Quota:
        """Returns a new count of what is in use of one limit."""
        return Quota(getattr(self, name), self.describe(name))

    def require(self, name: str, amount: int, fact: str) -> None:
        """Raises OverLimit if `amount` passes a limit. `fact` has {} for the amount."""
        if amount > getattr(self, name):
            raise OverLimit(f"{fact.replace('{}', str(amount))}, over {self.describe(name)}")


def receivable_bytes(limits: Limits) -> int:
    """Returns the largest message worth receiving. The memory would never admit a larger one."""
    return min(limits.message_bytes, USUAL_MESSAGE_BYTES + limits.memory_bytes // MESSAGE_COPIES)


def reply_bytes(size: int) -> int:
    """Returns the memory to claim for sending `size` bytes of tensors in a reply."""
    return 2 * size if size > USUAL_MESSAGE_BYTES else 0


def flag_of(name: str) -> str:
    return ("--" if name.endswith("_seconds") else "--max-") + name.replace("_", "-")


def _available_memory() -> int:
    """Returns the least of the machine's memory, the container's and the address space."""
    amounts = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    amounts += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # Absent, or "max".
            amounts.append(int(Path(path).read_text()))
    return min(amount for amount in amounts if amount > 0)
