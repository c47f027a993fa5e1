"""The threads and the memory that a device's preparations and executions share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nnhal.common.hosting.limits import Limits
from nnhal.common.model.budget import current_budget
from nnhal.common.model.enums import Priority
from nnhal.common.model.errors import DeviceUnavailable
from nnhal.common.runtime.quota import Claim, OverLimit, current_claim

_PATIENCE_SECONDS = 0.5
_T = TypeVar("_T")


@dataclass(eq=False)
class _Waiter:
    client: object
    priority: Priority
    granted: threading.Event = field(default_factory=threading.Event)


class Resources:
    """Runs at most `threads` pieces of work at once, and keeps the rest in a bounded queue.

    Clients are served in the order they came. Within one client's work, priority decides.
    """

    def __init__(self, threads: int = 1, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self.memory = self.limits.quota("memory_bytes")
        self.execution_limit = (
            self.limits.execution_bytes,
            self.limits.describe("execution_bytes"),
        )
        self.queue = self.limits.quota("queued_calls")
        self._lock = threading.Lock()
        self._idle = threads
        self._waiting: list[_Waiter] = []

    def run(self, claim: Claim, priority: Priority, work: Callable[..., _T], *given: Any) -> _T:
        """Waits for a turn, and calls `work(*given)` with `claim` as the current one. Closes it."""
        self._acquire(priority)
        previous = current_claim.set(claim)
        try:
            budget = current_budget()
            budget.check()
            result = work(*given)
            budget.check()  # For drivers that never look at the time.
            return result
        finally:
            current_claim.reset(previous)
            claim.close()
            self._release()

    def _acquire(self, priority: Priority) -> None:
        with self._lock:
            if self._idle:
                self._idle -= 1
                return
            waiter = _Waiter(current_budget().client(), priority)
            self._waiting.append(waiter)
        try:
            self._wait(waiter)
        except BaseException:
            with self._lock:
                if not (was_granted := waiter.granted.is_set()):
                    self._waiting.remove(waiter)
            if was_granted:
                self._release()
            raise

    def _wait(self, waiter: _Waiter) -> None:
        try:
            place = self.queue.claim(1, "a queued call")
        except OverLimit as error:
            raise DeviceUnavailable(f"the device is busy: {error}") from None
        budget = current_budget()
        with place:
            # A call that is late, or no longer wanted, gives up its place.
            while not waiter.granted.wait(min(_PATIENCE_SECONDS, budget.seconds_left())):
                budget.check()

    def _release(self) -> None:
        with self._lock:
            if not self._waiting:
                self._idle += 1
                return
            # The client at the front goes next, and its other work moves back to the places
            # that it already had, so that no other client loses or gains one.
            places = [i for i, w in enumerate(self._waiting) if w.client == self._waiting[0].client]
            own = [self._waiting[place] for place in places]
            own.remove(chosen := max(own, key=lambda waiter: waiter.priority))
            for place, waiter in zip(places[1:], own, strict=True):
                self._waiting[place] = waiter
            del self._waiting[0]
            chosen.granted.set()
