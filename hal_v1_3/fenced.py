"""The device's side of fenced executions. One that waits for its fences holds no thread."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from nnhal.common.hosting.fence import Fence
from nnhal.common.model.enums import ErrorStatus, FenceState, Version
from nnhal.common.model.errors import GeneralFailure, HalError, MissedDeadlineTransient
from nnhal.common.model.replies import ExecutionResult
from nnhal.hal_v1_0.execution import result_fields
from nnhal.hal_v1_0.serving import answer, failure
from nnhal.hal_v1_2.results import write_timing
from nnhal.hal_v1_3.execution import Launch
from nnhal.hal_v1_3.stubs.fence_pb2 import ExecutionInfo

# Executions whose fences are signalled. The device's own queue decides which of them compute.
_STARTED_AT_ONCE = 32
# The statuses of an execution that IFencedExecutionCallback.hal does not list.
_NOT_OF_EXECUTION_INFO = (ErrorStatus.OUTPUT_INSUFFICIENT_SIZE, ErrorStatus.INVALID_ARGUMENT)


class Dispatcher:
    """Starts fenced executions, and fails those whose deadline passes while they wait."""

    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(_STARTED_AT_ONCE, "nnhal-fenced")
        self._changed = threading.Condition()
        self._deadlines: dict[FencedExecution, float] = {}
        self._is_watching = False

    def watch(self, execution: "FencedExecution", deadline: float) -> None:
        with self._changed:
            self._deadlines[execution] = deadline
            self._changed.notify()
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, name="nnhal-deadlines", daemon=True).start()

    def unwatch(self, execution: "FencedExecution") -> None:
        with self._changed:
            if self._deadlines.pop(execution, None) and not self._deadlines:
                self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while self._deadlines:
                first = min(self._deadlines, key=self._deadlines.__getitem__)
                if (left := self._deadlines[first] - time.monotonic()) > 0:
                    self._changed.wait(min(left, 3600))
                else:
                    del self._deadlines[first]
                    first.proceed(MissedDeadlineTransient("the deadline passed while it waited"))
                del first
            self._is_watching = False


class FencedExecution(Fence):
    """An execution, and its own fence. `info` is its outcome once that fence has settled."""

    def __init__(self, launch: Launch, duration: float | None, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.info: Any = ExecutionInfo(
            status=ErrorStatus.GENERAL_FAILURE.name, message="the execution is not over yet"
        )
        self._launch: Launch | None = launch
        self._duration = duration
        self._dispatcher = dispatcher
        self._launched = time.perf_counter_ns()
        self._waiting = threading.Lock()
        self._awaited: set[Fence] = set()

    def start_after(self, fences: Sequence[Fence]) -> None:
        launch, self._awaited = self._launch, set(fences)
        if fences and launch and launch.budget.deadline is not None:
            self._dispatcher.watch(self, launch.budget.deadline)
        for fence in set(fences):
            fence.listen(self._fence_settled)
        self._fence_settled(FenceState.SIGNALED)

    def proceed(self, error: HalError | None) -> None:
        """Ends the wait, to run or to fail. Only the first call counts."""
        with self._waiting:
            launch, self._launch = self._launch, None
            awaited, self._awaited = self._awaited, set()
        for fence in awaited:
            fence.forget(self._fence_settled)
        if launch:
            # On another thread even to fail, so that a long chain does not recurse.
            with suppress(RuntimeError):  # The process is ending.
                self._dispatcher.threads.submit(self._finish, launch, error, time.perf_counter_ns())

    def _fence_settled(self, state: FenceState) -> None:
        states = {state, *(fence.state for fence in self._awaited)}
        if FenceState.ERROR in states:
            self.proceed(GeneralFailure("a fence that the execution waited for has failed"))
        elif FenceState.ACTIVE not in states:
            self.proceed(None)

    def _finish(self, launch: Launch, error: HalError | None, unblocked: int) -> None:
        self._dispatcher.unwatch(self)

        def work() -> dict[str, Any]:
            if error:  # Raising it would tie it and the launch into a cycle with its traceback.
                return failure(error, Version.V1_3)
            if self._duration is not None:
                ends = (launch.budget.deadline, time.monotonic() + self._duration)
                launch.budget = launch.budget._replace(deadline=min(filter(None, ends)))
            return self._info_of(launch.bind()(), unblocked)

        info = answer(ExecutionInfo, work, Version.V1_3)
        if info.status in _NOT_OF_EXECUTION_INFO:
            info.status = ErrorStatus.GENERAL_FAILURE.name
        self.info = info
        if self.info.status:
            launch.spoil_outputs()
        self.settle(FenceState.ERROR if self.info.status else FenceState.SIGNALED)

    def _info_of(self, result: ExecutionResult, unblocked: int) -> dict[str, Any]:
        fields, now = result_fields(result), time.perf_counter_ns()
        if result.timing.time_in_driver is not None:
            for name, since in (("timing_launched", self._launched), ("timing_fenced", unblocked)):
                timing = result.timing._replace(time_in_driver=(now - since) // 1000)
                fields[name] = write_timing(timing)
        return fields
