"""The device's side of fenced executions."""

import time
from collections.abc import Sequence
from typing import Any

from nnhal.common.hosting.fence import Fence
from nnhal.common.hosting.fenced_work import FencedWork
from nnhal.common.hosting.host import Caller
from nnhal.common.model.budget import Budget
from nnhal.common.model.enums import ErrorStatus, FenceState, Version
from nnhal.common.model.errors import HalError, InvalidArgument
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.execution import result_fields
from nnhal.hal_v1_0.serving import answer, failure
from nnhal.hal_v1_2.results import write_timing
from nnhal.hal_v1_3.buffers import Buffers
from nnhal.hal_v1_3.execution import Launch, seconds_of
from nnhal.hal_v1_3.stubs.fence_pb2 import ExecutionInfo

# The statuses of an execution that IFencedExecutionCallback.hal does not list.
_NOT_OF_EXECUTION_INFO = (ErrorStatus.OUTPUT_INSUFFICIENT_SIZE, ErrorStatus.INVALID_ARGUMENT)


def _awaited_fences(caller: Caller, fence_ids: Sequence[str]) -> list[Fence]:
    """Returns the fences of a waitFor. Raises InvalidArgument for an unknown or a failed one."""
    fences = [caller.get(fence_id, Fence, "fence") for fence_id in fence_ids]
    for position, fence in enumerate(fences):
        if fence.state is FenceState.ERROR:
            raise InvalidArgument(f"waitFor[{position}] has already failed")
    return fences


def launch_fenced_call(caller: Caller, buffers: Buffers, call: Wire) -> dict[str, Any]:
    """Checks an ExecuteFencedRequest, and runs it after its fences. Returns the reply's fields."""
    fences, launch = _awaited_fences(caller, call.wait_for), Launch(caller, buffers, call)
    launch.require_known_outputs()
    launch.bind(provisional=any(fence.state is FenceState.ACTIVE for fence in fences))
    execution = FencedExecution(caller, launch, seconds_of(call, "duration"))
    size = BOOKKEEPING_BYTES * (4 + len(fences)) + 2 * call.ByteSize()
    size += sum(pool.hidl_memory.size for pool in call.request.pools)
    caller.host.memory.hold_for(execution, size, "a fenced execution")
    execution_id = caller.add(execution, "fenced execution")
    execution.start_after(fences)
    return {"sync_fence": execution_id, "callback_id": execution_id}


class FencedExecution(FencedWork):
    """An execution, and its own fence. `info` is its outcome once that fence has settled."""

    def __init__(self, caller: Caller, launch: Launch, duration: float | None) -> None:
        super().__init__(caller.host.dispatcher, launch.budget, caller.session_end())
        launch.budget = self._budget  # The first refers to the call, and so to its message.
        self.info: Any = ExecutionInfo(
            status=ErrorStatus.GENERAL_FAILURE.name, message="the execution is not over yet"
        )
        self._launch = launch
        self._duration = duration
        self._launched = time.perf_counter_ns()

    def run(self, budget: Budget, error: HalError | None, unblocked: int) -> bool:
        launch = self._launch
        del self._launch  # Its model and pools need not live as long as the outcome.

        def work() -> dict[str, Any]:
            if error:  # Raising it would tie it and the launch into a cycle with its traceback.
                return failure(error, Version.V1_3)
            if self._duration is not None:
                ends = (budget.deadline, time.monotonic() + self._duration)
                launch.budget = budget._replace(deadline=min(filter(None, ends)))
            return self._info_of(launch.bind()(), unblocked)

        info = answer(ExecutionInfo, work, Version.V1_3)
        if info.status in _NOT_OF_EXECUTION_INFO:
            info.status = ErrorStatus.GENERAL_FAILURE.name
        self.info = info
        if info.status:
            launch.spoil_outputs()
        return not info.status

    def _info_of(self, result: ExecutionResult, unblocked: int) -> dict[str, Any]:
        fields, now = result_fields(result), time.perf_counter_ns()
        if result.timing.time_in_driver is not None:
            for name, since in (("timing_launched", self._launched), ("timing_fenced", unblocked)):
                timing = result.timing._replace(time_in_driver=(now - since) // 1000)
                fields[name] = write_timing(timing)
        return fields
