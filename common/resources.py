"""The threads and the memory that a device's preparations and executions share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from nnhal.common.budget import current_budget
from nnhal.common.errors import DeviceUnavailable
from nnhal.common.footprint import current_claim
from nnhal.common.limits import Claim, Limits, MemoryQuota, OverLimit, Quota

_PATIENCE_SECONDS = 0.5


class Resources:
    """At most `threads` pieces of work run at once, and the rest wait in a bounded queue."""

    def __init__(self, threads: int = 1, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self.memory = MemoryQuota.of(self.limits, "memory_bytes")
        self.queue = Quota.of(self.limits, "queued_calls")
        self._threads = threading.BoundedSemaphore(threads)

    @contextmanager
    def turn(self, claim: Claim) -> Iterator[None]:
        """Holds a thread, with `claim` as the current one, and closes the claim afterwards."""
        if not self._threads.acquire(blocking=False):
            self._wait()
        previous = current_claim.set(claim)
        try:
            current_budget().check()
            yield
        finally:
            current_claim.reset(previous)
            claim.close()
            self._threads.release()

    def _wait(self) -> None:
        try:
            place = self.queue.claim(1, "a queued call")
        except OverLimit as error:
            raise DeviceUnavailable(f"the device is busy: {error}") from None
        with place:
            # A call that is no longer wanted gives up its place.
            while not self._threads.acquire(timeout=_PATIENCE_SECONDS):
                current_budget().check()
