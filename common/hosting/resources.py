"""The threads and the memory that all of a device's work shares."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nnhal.common.hosting.activity import Activity
from nnhal.common.hosting.limits import Limits
from nnhal.common.hosting.turns import RECORD, Turn, this_thread
from nnhal.common.model.budget import budgets, progress
from nnhal.common.model.enums import Priority
from nnhal.common.model.errors import DeviceUnavailable
from nnhal.common.runtime.quota import Claim, OverLimit, current_claim

_PATIENCE_SECONDS = 0.5
_T = TypeVar("_T")


@dataclass(eq=False)
class _Waiter:
    client: object
    priority: Priority
    turn: Turn | None = None
    granted: threading.Event = field(default_factory=threading.Event)


class Resources:
    """Runs at most `threads` pieces of work at once, and keeps the rest in a bounded queue.

    Clients are served in the order they came. Within one client's work, priority decides.
    `board` takes the turns' records. Once `why_closed` is set, work that waits gets it as an error.
    """

    def __init__(
        self, threads: int = 1, limits: Limits | None = None, board: memoryview | None = None
    ) -> None:
        self.limits = limits or Limits()
        self.memory = self.limits.quota("memory_bytes")
        self.execution_limit = (
            self.limits.execution_bytes,
            self.limits.describe("execution_bytes"),
        )
        self.queue = self.limits.quota("queued_calls")
        self.activity = Activity()
        board = board or memoryview(bytearray(threads * RECORD.size))
        self.turns = [Turn(number, board) for number in range(threads)]
        self.why_closed = ""
        self._lock = threading.Lock()
        self._idle = list(self.turns)
        self._waiting: list[_Waiter] = []

    def run(
        self,
        task: bytes,
        work: Callable[..., _T],
        *given: Any,
        claim: Claim | None = None,
        priority: Priority = Priority.MEDIUM,
    ) -> _T:
        """Waits for a turn, and calls `work(*given)` with `claim` as the current one. Closes it.

        `task` is from `task_of`. `work` must not call this again, or it could wait for itself.
        """
        try:
            turn = self._idle.pop()  # No turn is idle while any work waits, so this needs no lock.
        except IndexError:
            turn = None
        turn = turn or self._acquire(priority)
        outer_claim, outer_progress = current_claim.set(claim), progress.set(turn)
        try:
            turn.has_moved = True
            turn.text[:] = task
            turn.thread[0] = this_thread.native_id
            result: _T = turn.call(work, given)
            budgets.get().check()  # For drivers that never look at the time.
            return result
        finally:
            turn.thread[0] = 0
            progress.reset(outer_progress)
            current_claim.reset(outer_claim)
            if claim and claim.amount:
                claim.close()
            self._release(turn)

    def _acquire(self, priority: Priority) -> Turn:
        with self._lock:
            with suppress(IndexError):
                return self._idle.pop()
            waiter = _Waiter(budgets.get().client(), priority)
            self._waiting.append(waiter)
        try:
            return self._wait(waiter)
        except BaseException:
            with self._lock:
                if not (turn := waiter.turn):
                    self._waiting.remove(waiter)
            if turn:
                self._release(turn)
            raise

    def _wait(self, waiter: _Waiter) -> Turn:
        try:
            place = self.queue.claim(1, "a queued call")
        except OverLimit as error:
            raise DeviceUnavailable(f"the device is busy: {error}") from None
        budget = budgets.get()
        with place:
            # A call that is late, or no longer wanted, gives up its place.
            while not waiter.turn:
                budget.check()
                if self.why_closed:
                    raise DeviceUnavailable(self.why_closed)
                waiter.granted.wait(min(_PATIENCE_SECONDS, budget.seconds_left()))
        budget.check()
        return waiter.turn

    def _release(self, turn: Turn) -> None:
        with self._lock:
            if not self._waiting:
                self._idle.append(turn)
                return
            # The client at the front goes next, and its other work moves back to the places
            # that it already had, so that no other client loses or gains one.
            places = [i for i, w in enumerate(self._waiting) if w.client == self._waiting[0].client]
            own = [self._waiting[place] for place in places]
            own.remove(chosen := max(own, key=lambda waiter: waiter.priority))
            for place, waiter in zip(places[1:], own, strict=True):
                self._waiting[place] = waiter
            del self._waiting[0]
            chosen.turn = turn
            chosen.granted.set()
