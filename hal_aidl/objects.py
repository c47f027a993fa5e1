"""The device's side of IBurst and IExecution."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from nnhal.common.hosting.execution import Execution
from nnhal.common.hosting.fence import Fence
from nnhal.common.hosting.host import Caller, HeldModel
from nnhal.common.model.budget import current_budget
from nnhal.common.model.enums import FenceState, Version
from nnhal.common.model.errors import InvalidArgument
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.hal_aidl.arguments import copy_time, execution_call
from nnhal.hal_aidl.results import write_result
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.execution import new_execution
from nnhal.hal_v1_0.serving import read_pools
from nnhal.hal_v1_3.buffers import Buffers
from nnhal.hal_v1_3.execution import Launch, budget_of, launch_request, run_within
from nnhal.hal_v1_3.fenced import launch_fenced_call
from nnhal.hal_v1_3.stubs.device_pb2 import ExecuteFencedRequest, ExecuteRequest


class OneAtATime:
    """An object on which a `with` block is an execution. A second one at once is refused."""

    noun = ""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fence: Fence | None = None  # That of its latest fenced execution.

    def __enter__(self) -> None:
        if self._lock.acquire(blocking=False):
            if self._fence is None or self._fence.state is not FenceState.ACTIVE:
                self._fence = None
                return
            self._lock.release()
        raise InvalidArgument(f"the {self.noun} is in use, and runs only one execution at a time")

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


class Burst(OneAtATime):
    """An IBurst. It keeps nothing by token, since a registered pool is in place already."""

    noun = "burst object"

    def __init__(self, model_id: str) -> None:
        super().__init__()
        self.model_id = model_id


class ReusableExecution(OneAtATime):
    """An IExecution: a request that is checked once. Raises InvalidArgument.

    A fenced execution, or one with device buffers, is launched from a copy of the request instead.
    """

    noun = "reusable execution"

    def __init__(self, caller: Caller, buffers: Buffers, call: Wire) -> None:
        super().__init__()
        self._buffers = buffers
        self._model_id = model_id = call.prepared_model_id
        older = execution_call(ExecuteRequest, caller, model_id, call)
        self._measure, self._loop_seconds = bool(older.measure), budget_of(older).loop_seconds
        given = older.request.pools
        memories = {at: p.hidl_memory for at, p in enumerate(given) if not p.HasField("token")}
        pools = dict(zip(memories, read_pools(caller, [*memories.values()]), strict=True))
        self._inline: dict[int, memoryview] = {}
        # Dropped with the model, which would otherwise outlive its place in --max-prepared-models.
        self._checked = WeakKeyDictionary[HeldModel, Execution]()
        for index, memory in memories.items():
            if not memory.HasField("pool_id"):
                pool = pools[index]
                kept = pool if isinstance(pool, memoryview) else caller.pool_of(pool)
                pools[index] = self._inline[index] = kept
                memory.size = len(kept)
        if len(pools) < len(given):
            Launch(caller, buffers, older).bind(provisional=True)
        else:
            model, inline = caller.model(model_id), [at in self._inline for at in pools]
            self._checked[model] = new_execution(
                model.prepared, older.request, [*pools.values()], inline, Version.V1_3
            )
        self._layout = older.SerializeToString()
        parts = 1 + len(older.request.inputs) + len(older.request.outputs)
        size = BOOKKEEPING_BYTES * parts + len(self._layout)
        caller.host.memory.hold_for(self, size, f"a {self.noun}")

    def execute(self, caller: Caller, call: Wire) -> Wire:
        """Serves executeSynchronously, and returns its reply."""
        with self:
            if (execution := self._checked.get(caller.model(self._model_id))) is None:
                older = self._older_call(ExecuteRequest(), call)
                return write_result(launch_request(caller, self._buffers, older)())
            return write_result(self._run(execution, call))

    def execute_fenced(self, caller: Caller, call: Wire) -> dict[str, Any]:
        """Serves executeFenced, and returns the fields of its reply."""
        with self:
            older: Wire = ExecuteFencedRequest(wait_for=call.wait_for)
            copy_time(call, "duration", older)
            ids = launch_fenced_call(caller, self._buffers, self._older_call(older, call))
            self._fence = caller.get(ids["sync_fence"], Fence, "fence")
            return ids

    def _run(self, execution: Execution, call: Wire) -> ExecutionResult:
        budget = current_budget()
        if call.HasField("deadline_ns"):
            copy_time(call, "deadline", older := ExecuteRequest())
            budget = budget_of(older)
        self._write(call.pools[:])
        if budget.deadline is None and budget.loop_seconds == self._loop_seconds:
            return execution.run(self._measure)
        budget = budget._replace(loop_seconds=self._loop_seconds)
        return run_within(budget, partial(execution.run, self._measure))

    def _older_call(self, older: Wire, call: Wire) -> Wire:
        """Fills a 1.3 message in with the request, and with what its inline pools hold now."""
        copy_time(call, "deadline", older)
        self._write(call.pools[:])
        older.MergeFromString(self._layout)
        for index, pool in self._inline.items():
            older.request.pools[index].hidl_memory.data = bytes(pool)
        return older

    def _write(self, written: Sequence[Wire]) -> None:
        contents = [(each.pool_index, each.data) for each in written]
        for index, data in contents:
            if index not in self._inline:
                raise InvalidArgument(f"pool {index} is no inline pool of the execution's request")
            if len(data) != (size := len(self._inline[index])):
                raise InvalidArgument(f"pool {index} has {size} bytes, but {len(data)} were sent")
        for index, data in contents:
            self._inline[index][:] = data
