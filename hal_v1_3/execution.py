"""A 1.3 execution on the device: its time budget, and the device buffers among its arguments."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from nnhal.common.hosting.device_buffer import Contents, DeviceBuffer, Role
from nnhal.common.hosting.execution import Execution
from nnhal.common.hosting.host import Caller
from nnhal.common.model.budget import (
    MAX_LOOP_SECONDS,
    Budget,
    current_budget,
    within,
)
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.errors import GeneralFailure, InvalidRequest, MissedDeadlinePersistent
from nnhal.common.model.graph import Buffer
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.model.tensor import (
    PartialShape,
    declared_shape,
    describe_shape,
    full_shape,
    merge_shapes,
)
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.execution import launch_execution, new_execution
from nnhal.hal_v1_0.serving import read_pools
from nnhal.hal_v1_0.stubs.types_pb2 import Memory, Request
from nnhal.hal_v1_2.results import read_measure
from nnhal.hal_v1_3.buffers import Buffers

_T = TypeVar("_T")


def seconds_of(call: Wire, field: str) -> float | None:
    """Returns an optional field of nanoseconds in seconds, or None."""
    return getattr(call, field) / 1e9 if call.HasField(field) else None


def budget_of(call: Wire) -> Budget:
    """Returns the running call's budget, with the deadline and loop timeout of its message."""
    budget = current_budget()
    if call.HasField("deadline"):
        budget = budget._replace(deadline=time.monotonic() + call.deadline / 1e9)
    if hasattr(call, "loop_timeout_duration") and call.HasField("loop_timeout_duration"):
        if (loop := call.loop_timeout_duration / 1e9) > MAX_LOOP_SECONDS:
            raise InvalidRequest(
                f"the loop timeout is {loop:g} s, must be at most {MAX_LOOP_SECONDS:g}"
            )
        budget = budget._replace(loop_seconds=loop)
    return budget


def run_within(budget: Budget, work: Callable[[], _T]) -> _T:
    """Returns the result of `work`, which runs with `budget` as the current one."""
    if budget.deadline is not None and time.monotonic() >= budget.deadline:
        raise MissedDeadlinePersistent("the deadline had passed before the work could start")
    with within(budget):
        return work()


def validating_within(budget: Budget) -> AbstractContextManager[None]:
    """Applies `budget` unless it is spent: an invalid model is refused as such, however late."""
    return within(budget if budget.seconds_left() else current_budget())


class _Use(NamedTuple):
    """A device buffer as one argument of the request."""

    role: Role
    buffer: DeviceBuffer
    pool_index: int

    @property
    def name(self) -> str:
        return f"{self.role.side} {self.role.position}"


class Launch:
    """A fenced request, or one with device buffers, before it is bound. Raises InvalidArgument."""

    def __init__(self, caller: Caller, buffers: Buffers, call: Wire) -> None:
        self._caller = caller
        self._prepared = caller.model(call.prepared_model_id).prepared
        self._measure = read_measure(call.measure)
        self.budget = budget_of(call)
        request = call.request
        self._arguments = Request(inputs=request.inputs, outputs=request.outputs)
        held = {
            index: buffers.by_token(caller, pool.token, f"pool {index}")
            for index, pool in enumerate(request.pools)
            if pool.HasField("token")
        }
        memories = [
            Memory(data=b"") if index in held else pool.hidl_memory
            for index, pool in enumerate(request.pools)
        ]
        self._pools = read_pools(caller, memories)
        self._inline = [not memory.HasField("pool_id") for memory in memories]
        self._uses = self._find_uses(call.prepared_model_id, held)
        self._written = [use for use in self._uses if use.role.side == "output"]

    def bind(self, provisional: bool = False) -> Callable[[], ExecutionResult]:
        """Validates the request with the buffers as they are now, and returns the task to run.

        A `provisional` binding only checks: its inputs may not have been written yet.
        """
        arguments, pools, shapes = Request(), list(self._pools), {}
        arguments.CopyFrom(self._arguments)
        for use in self._uses:
            argument = getattr(arguments, f"{use.role.side}s")[use.role.position]
            if use.role.side == "output":
                shapes[use] = use.buffer.agreeing(use.name, argument.dimensions, use.buffer.shape)
                argument.Clear()
                argument.has_no_value = True  # Its value is taken from the result.
                continue
            contents = None if provisional else use.buffer.read(f"the buffer of {use.name}")
            known = use.buffer.shape if contents is None else contents.shape
            shape = full_shape(use.buffer.agreeing(use.name, argument.dimensions, known))
            if shape is None:
                return lambda: self.bind()()
            pools[use.pool_index] = contents.data if contents else self._stand_in(use, shape)
            argument.dimensions[:] = shape
        execution = new_execution(self._prepared, arguments, pools, self._inline, Version.V1_3)
        return lambda: self._run(execution, shapes)

    def require_known_outputs(self) -> None:
        """Requires every extent of each output, since a fenced execution cannot report shapes."""
        held = {use.role.position: use.buffer.shape for use in self._written}
        for position, (tensor, argument) in enumerate(
            zip(self._prepared.model.outputs, self._arguments.outputs, strict=False)
        ):
            accounts = (declared_shape(tensor.operand), held.get(position))
            stated = argument.dimensions and 0 not in argument.dimensions
            if not (
                argument.has_no_value or stated or any(full_shape(a) is not None for a in accounts)
            ):
                raise InvalidRequest(
                    f"output {position} is {describe_shape(accounts[0])}; in a fenced execution "
                    "the model or the request must give every extent"
                )

    def spoil_outputs(self) -> None:
        for use in self._written:
            use.buffer.contents = None

    def _stand_in(self, use: _Use, shape: tuple[int, ...]) -> Buffer:
        return self._caller.new_pool(use.buffer.size_of(shape))

    def _run(self, execution: Execution, shapes: dict[_Use, PartialShape]) -> ExecutionResult:
        self.spoil_outputs()
        result = run_within(self.budget, partial(execution.run, self._measure))
        if result.status is not ErrorStatus.NONE:
            return result
        if shapes:
            # The execution has given its claim back, but its results are still here.
            size = sum(values.nbytes for values in result.values)
            with self._caller.host.memory.claim(size, "the results"):
                kept = [self._contents(use, allowed, result) for use, allowed in shapes.items()]
            for use, contents in zip(shapes, kept, strict=True):
                use.buffer.contents = contents
        return result

    def _contents(self, use: _Use, allowed: PartialShape, result: ExecutionResult) -> Contents:
        values = result.values[use.role.position]
        try:
            merge_shapes(values.shape, allowed)
        except ValueError:
            raise GeneralFailure(
                f"{use.name} comes out as {list(values.shape)}, "
                f"but its buffer is {describe_shape(allowed)}"
            ) from None
        return Contents(self._caller.pool_of(values.ravel().view(np.uint8).data), values.shape)

    def _find_uses(self, model_id: str, held: dict[int, DeviceBuffer]) -> list[_Use]:
        uses: list[_Use] = []
        first_use: dict[DeviceBuffer, _Use] = {}
        for side in ("input", "output") if held else ():
            for position, argument in enumerate(getattr(self._arguments, f"{side}s")):
                location = argument.location
                if argument.has_no_value or location.pool_index not in held:
                    continue
                use = _Use(
                    Role(model_id, side, position), held[location.pool_index], location.pool_index
                )
                if location.offset or location.length:
                    raise InvalidRequest(
                        f"{use.name} is a device buffer, so offset and length are 0"
                    )
                if use.role not in use.buffer.roles:
                    raise InvalidRequest(
                        f"the buffer was not allocated as {use.name} of this model"
                    )
                earlier = first_use.setdefault(use.buffer, use)
                if earlier is not use and side == "output":
                    raise InvalidRequest(f"{use.name} is in the same buffer as {earlier.name}")
                uses.append(use)
        return uses


def launch_request(caller: Caller, buffers: Buffers, call: Wire) -> Callable[[], ExecutionResult]:
    """Checks an ExecuteRequest, and returns the task that runs it."""
    pools = call.request.pools
    memories = [pool.hidl_memory for pool in pools if not pool.HasField("token")]
    if len(memories) < len(pools):  # A device buffer's contents are replaced, not rewritten.
        return Launch(caller, buffers, call).bind()
    measure, budget = read_measure(call.measure), budget_of(call)
    task = launch_execution(caller, call, memories, Version.V1_3, measure)
    return partial(run_within, budget, task)
