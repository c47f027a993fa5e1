"""Work that outlasts the call that launched it, and starts when its fences are signalled."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from nnhal.common.hosting.fence import Fence
from nnhal.common.hosting.resources import Resources
from nnhal.common.model.budget import Budget
from nnhal.common.model.enums import FenceState
from nnhal.common.model.errors import GeneralFailure, HalError, MissedDeadlineTransient

_REFUSING_THREADS = 8


class Dispatcher:
    """Starts fenced work, and fails that whose deadline passes while it waits.

    It has a thread for every place in the device's queue, so that work waits nowhere else.
    """

    def __init__(self, resources: Resources) -> None:
        places = len(resources.turns) + resources.limits.queued_calls
        self.threads = ThreadPoolExecutor(places + _REFUSING_THREADS, "nnhal-fenced")
        self.activity = resources.activity
        self._changed = threading.Condition()
        self._deadlines: dict[FencedWork, float] = {}
        self._earliest = math.inf
        self._is_watching = False

    def watch(self, work: "FencedWork", deadline: float) -> None:
        with self._changed:
            self._deadlines[work] = deadline
            if deadline < self._earliest:
                self._changed.notify()
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, name="nnhal-deadlines", daemon=True).start()

    def unwatch(self, work: "FencedWork") -> None:
        with self._changed:
            if self._deadlines.pop(work, None) and not self._deadlines:
                self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while self._deadlines:
                self._earliest = min(self._deadlines.values())
                self._changed.wait(min(max(0, self._earliest - time.monotonic()), 3600))
                self._fail_late()
            self._is_watching = False

    def _fail_late(self) -> None:
        """Takes all that are late in one pass, since there may be very many."""
        now = time.monotonic()
        for work in [work for work, deadline in self._deadlines.items() if deadline <= now]:
            del self._deadlines[work]
            work.proceed(MissedDeadlineTransient("the deadline passed while it waited"))


class FencedWork(Fence, ABC):
    """Work, and the fence that settles when it is over. It holds no thread while it waits.

    Like a call, it takes a place in the queue, stops when its client has gone, and is waited for
    by a server that is stopping. `session_end` settles when the client's session ends.
    """

    def __init__(self, dispatcher: Dispatcher, budget: Budget, session_end: Fence) -> None:
        super().__init__()
        client = budget.client()  # The call that knows it is about to end.
        self._budget = budget._replace(
            is_wanted=lambda: session_end.state is FenceState.ACTIVE, client=lambda: client
        )
        self._dispatcher = dispatcher
        self._session_end = session_end
        self._waiting = threading.Lock()
        self._awaited: set[Fence] | None = None

    @abstractmethod
    def run(self, budget: Budget, error: HalError | None, unblocked: int) -> bool:
        """Does the work within `budget`, or records `error`. Returns whether it succeeded.

        `unblocked` is the time.perf_counter_ns() at which the wait ended.
        """

    def start_after(self, fences: Sequence[Fence]) -> None:
        self._awaited = set(fences)
        self._dispatcher.activity.begin(self)
        self._dispatcher.activity.uncollected.add(self)
        if fences and self._budget.deadline is not None:
            self._dispatcher.watch(self, self._budget.deadline)
        for fence in {*fences, self._session_end}:
            fence.listen(self._fence_settled)
        self._fence_settled(FenceState.SIGNALED)
        if self._awaited is None:  # The wait may have ended before the last `listen`.
            self._forget(fences)

    def collect(self) -> None:
        """Notes that the client has the outcome, so that a stopping server need not wait for it."""
        if self.state is not FenceState.ACTIVE:
            self._dispatcher.activity.uncollected.discard(self)

    def proceed(self, error: HalError | None) -> None:
        """Ends the wait, to run or to fail. Only the first call counts."""
        with self._waiting:
            awaited, self._awaited = self._awaited, None
        if awaited is not None:
            self._forget([*awaited])
            # On another thread even to fail, so that a long chain does not recurse.
            with suppress(RuntimeError):  # The process is ending.
                self._dispatcher.threads.submit(self._finish, error, time.perf_counter_ns())

    def _forget(self, fences: Sequence[Fence]) -> None:
        for fence in (*fences, self._session_end):
            fence.forget(self._fence_settled)

    def _fence_settled(self, state: FenceState) -> None:
        states = {state, *(fence.state for fence in self._awaited or ())}
        if FenceState.ERROR in states:
            self.proceed(GeneralFailure("a fence that the execution waited for has failed"))
        elif FenceState.ACTIVE not in states:
            self.proceed(None)

    def _finish(self, error: HalError | None, unblocked: int) -> None:
        self._dispatcher.unwatch(self)
        has_succeeded = False
        try:
            has_succeeded = self.run(self._budget, error, unblocked)
        finally:
            self.settle(FenceState.SIGNALED if has_succeeded else FenceState.ERROR)
            self._dispatcher.activity.end(self)
