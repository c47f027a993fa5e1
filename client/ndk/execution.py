"""ANeuralNetworksExecution and ANeuralNetworksBurst."""

import threading
from collections.abc import Callable, Sequence
from enum import Enum, auto

from nnhal.client.ndk.arguments import Argument, Region
from nnhal.client.ndk.compilation import Compilation, Side, deadline_after
from nnhal.client.ndk.errors import NdkError, bad_data, bad_state, require_index
from nnhal.client.ndk.event import Event, WorkEvent
from nnhal.client.ndk.memory import DomainMemory, Role
from nnhal.client.ndk.steps import Call
from nnhal.common.model.budget import MAX_LOOP_SECONDS
from nnhal.common.model.graph import Operand
from nnhal.common.model.replies import OutputShape, Timing
from nnhal.common.nnapi.codes import DurationCode, ResultCode
from nnhal.common.nnapi.functions import PREFIX

_NOT_MEASURED = 2**64 - 1


class _State(Enum):
    PREPARING = auto()
    COMPUTING = auto()
    COMPLETED = auto()


class Execution:
    """The arguments and options of a computation, and then its outcome."""

    def __init__(self, compilation: Compilation) -> None:
        _ = compilation.program
        self.compilation = compilation
        self._arguments: dict[Side, dict[int, Argument]] = {Side.INPUT: {}, Side.OUTPUT: {}}
        self._pads = self._is_reusable = self._measures = False
        self._timeout = 0
        self._loop_seconds: float | None = None
        self._state, self._lock = _State.PREPARING, threading.Lock()
        # Of the latest computation. After a failure, only a short output leaves the shapes.
        self._shapes: Sequence[OutputShape] | None = None
        self._timing: Timing | None = None

    def set_argument(
        self, side: Side, index: int, given: Operand | None, place: memoryview | Region | None
    ) -> None:
        self._require_preparing()
        argument = Argument(Role(self.compilation, side, index), given, place, self._pads)
        if self._arguments[side].setdefault(index, argument) is not argument:
            raise bad_state(f"{side} {index} is already set")

    def enable_padding(self, enable: bool) -> None:
        self._require_preparing()
        if any(self._arguments.values()):
            raise bad_state("padding is chosen before any input or output is set")
        self._pads = enable

    def set_reusable(self, reusable: bool) -> None:
        self._require_preparing()
        self._is_reusable = reusable

    def set_measure_timing(self, measure: bool) -> None:
        self.compilation.require_one_device("timing")
        self._require_preparing()
        self._measures = measure

    def set_timeout(self, nanoseconds: int) -> None:
        self.compilation.require_one_device("a timeout")
        self._require_preparing()
        self._timeout = nanoseconds

    def set_loop_timeout(self, nanoseconds: int) -> None:
        self._require_preparing()
        self._loop_seconds = min(nanoseconds / 1e9, MAX_LOOP_SECONDS)

    def compute(self, is_burst: bool = False) -> None:
        self._begin(self._require_inputs)
        self._run(deadline_after(self._timeout), is_burst)

    def start(self) -> Event:
        self._begin(self._require_inputs)
        deadline = deadline_after(self._timeout)
        return WorkEvent(f"{PREFIX}Execution_startCompute", lambda: self._run(deadline), False)

    def start_fenced(self, wait_for: Sequence[Event], duration: int) -> Event:
        """Starts a computation that reads its inputs after `wait_for`, and then has `duration`."""

        def check() -> None:
            if duration:
                self.compilation.require_one_device("a duration")
            for index, output in self._arguments[Side.OUTPUT].items():
                if output.shape is None and output.place is not None:
                    raise bad_data(f"output {index} needs its whole shape in a fenced execution")

        def work() -> None:
            try:
                if any(event.wait() for event in wait_for):
                    raise NdkError(ResultCode.OP_FAILED, "an event that it waits for has failed")
            except BaseException:
                self._end()
                raise
            self._run(min(filter(None, (deadline, deadline_after(duration))), default=None))

        self._begin(check)
        deadline = deadline_after(self._timeout)
        return WorkEvent(f"{PREFIX}Execution_startComputeWithDependencies", work, True)

    def output_shape(self, index: int) -> OutputShape:
        if self._state is not _State.COMPLETED or self._shapes is None:
            raise bad_state("the execution has not completed, or has failed")
        require_index(index, len(self._shapes), "output")
        return self._shapes[index]

    def duration(self, code: int) -> int:
        """Returns one of the times of the latest computation, in nanoseconds."""
        if code not in list(DurationCode):
            raise bad_data(f"{code} is not a duration code")
        if self._state is not _State.COMPLETED or self._timing is None or not self._measures:
            raise bad_state("the execution has not completed, has failed, or was not measured")
        on_device, in_driver = self._timing
        microseconds = on_device if "HARDWARE" in DurationCode(code).name else in_driver
        return _NOT_MEASURED if microseconds is None else microseconds * 1000

    def _require_preparing(self) -> None:
        if self._state is not _State.PREPARING:
            raise bad_state("the execution cannot change once it has started")

    def _require_inputs(self) -> None:
        """Raises if an input's memory has no value of its shape."""
        for argument in self._arguments[Side.INPUT].values():
            if isinstance(argument.place, DomainMemory):
                argument.read()

    def _begin(self, check: Callable[[], None]) -> None:
        with self._lock:
            if self._state is _State.COMPUTING:
                raise bad_state("the execution is already computing")
            if self._state is _State.COMPLETED and not self._is_reusable:
                raise bad_state("the execution has completed, and is not reusable")
            self._state, self._shapes, self._timing = _State.COMPUTING, None, None
        model = self.compilation.model
        try:
            for side, count in ((Side.INPUT, len(model.inputs)), (Side.OUTPUT, len(model.outputs))):
                if len(given := self._arguments[side]) < count:
                    raise bad_data(f"{side} {min(set(range(count)) - set(given))} is not set")
            check()
        except BaseException:
            self._end()
            raise

    def _run(self, deadline: float | None, is_burst: bool = False) -> None:
        try:
            inputs, outputs = ([s[at] for at in range(len(s))] for s in self._arguments.values())
            call = Call(self._measures, deadline, self._loop_seconds, is_burst, {}, {})
            indexes = self.compilation.model.valid.model.output_indexes
            for index, output in zip(indexes, outputs, strict=True):
                if output.shape is not None:
                    call.shapes[index] = output.shape
                if isinstance(output.place, DomainMemory) and output.place.buffer:
                    call.buffers[index] = output.place.buffer
            results = self.compilation.run([each.read() for each in inputs], call)
            shapes = list(map(Argument.shape_of, outputs, results))
            for index, (dimensions, is_sufficient) in enumerate(shapes):
                if not is_sufficient:
                    self._shapes = shapes
                    reason = f"output {index} is {list(dimensions)}, too large for its buffer"
                    raise NdkError(ResultCode.OUTPUT_INSUFFICIENT_SIZE, reason)
            for output, result in zip(outputs, results, strict=True):
                output.write(result)
            self._shapes, self._timing = shapes, results.timing
        finally:
            self._end()

    def _end(self) -> None:
        if self._timing is None:
            for output in self._arguments[Side.OUTPUT].values():
                if isinstance(output.place, DomainMemory):
                    output.place.value = None
        self._state = _State.COMPLETED


class Burst:
    """Runs the executions of one compilation, one at a time, on the devices' own bursts."""

    def __init__(self, compilation: Compilation) -> None:
        _ = compilation.program
        self._compilation, self._turn = compilation, threading.Lock()

    def compute(self, execution: Execution) -> None:
        if execution.compilation is not self._compilation:
            raise bad_data("the burst and the execution are of different compilations")
        if not self._turn.acquire(blocking=False):
            raise bad_state("the burst is already computing")
        try:
            execution.compute(is_burst=True)
        finally:
            self._turn.release()
