"""Runs a part of a model: on a remote device, or on the reference in this process."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from nnhal.client.delegate.source import Converted
from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.layout import Outputs
from nnhal.client.library.prepared import PreparedModel
from nnhal.client.ndk.cache import CacheFile
from nnhal.client.ndk.devices import Remote
from nnhal.client.ndk.errors import bad_data
from nnhal.client.ndk.shutdown import KERNELS
from nnhal.common.model.budget import DEFAULT_LOOP_SECONDS, Budget, within
from nnhal.common.model.enums import ExecutionPreference, Priority, Version
from nnhal.common.model.errors import GeneralFailure, HalError, ResourceExhausted
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.replies import Mode, Timing
from nnhal.common.runtime.executor import Executor
from nnhal.common.support.errors import Unreachable
from nnhal.common.validation.requests import required_inputs
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.transport.link import Overloaded, Unimplemented

Value = Array | DeviceBuffer | None


class Preferences(NamedTuple):
    """What a program asks of a compilation. `deadline` is a time.monotonic()."""

    preference: ExecutionPreference = ExecutionPreference.FAST_SINGLE_ANSWER
    priority: Priority = Priority.MEDIUM
    deadline: float | None = None
    caching: tuple[Path, bytes] | None = None


class Call(NamedTuple):
    """What a program asks of a computation. The last two are about outputs, by operand index."""

    measure: bool
    deadline: float | None
    loop_seconds: float | None
    is_burst: bool
    shapes: dict[int, Shape]
    buffers: dict[int, DeviceBuffer]


def as_array(value: Value) -> Array | None:
    return value.copy_to() if isinstance(value, DeviceBuffer) else value


def _seconds_left(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0)


class ReferenceStep:
    """A model on the reference device, which reads `inputs` and writes `outputs`, by index."""

    def __init__(
        self, model: ValidModel, inputs: Sequence[int], outputs: Sequence[int], flaw: str | None
    ) -> None:
        for number, reason in model.undefined.items():
            raise bad_data(f"no device runs operation {number}: {reason}")
        self.inputs, self.outputs, self._flaw = inputs, outputs, flaw
        self._executor = None if flaw else Executor(model)
        required = required_inputs(model)
        self._required = [required.get(index) for index in model.model.input_indexes]

    def run(self, inputs: Sequence[Value], call: Call) -> Outputs:
        if not self._executor:
            raise GeneralFailure(self._flaw)
        for index, value, reason in zip(self.inputs, inputs, self._required, strict=True):
            if value is None and reason:
                raise bad_data(f"operand {index} is omitted, but {reason}")
        loop = DEFAULT_LOOP_SECONDS if call.loop_seconds is None else call.loop_seconds
        started = time.perf_counter_ns()
        with KERNELS.running(), within(Budget(call.deadline, loop)):
            outputs = Outputs(self._executor.run(list(map(as_array, inputs))))
        microseconds = (time.perf_counter_ns() - started) // 1000
        outputs.timing = Timing(microseconds, microseconds)
        return outputs

    def close(self) -> None:
        """Nothing is held outside the process."""


class RemoteStep:
    """A partition that is prepared on `device`. From its second run on, it uses a burst."""

    def __init__(self, device: Remote, converted: Converted, wishes: Preferences) -> None:
        self.device, self._converted = device, converted
        self.inputs = [tensor.index for tensor in converted.inputs]
        self.outputs = [tensor.index for tensor in converted.outputs]
        self.connection, version = device.connection, device.connection.version
        # Older devices take no hints about time, and the NDK then ignores them.
        self._takes_times = version >= Version.V1_3
        self._needs_shapes = version < Version.V1_2
        self._can_burst, self._has_run = version >= Version.V1_2, False
        self._burst_turn = threading.Lock()
        with converted.rewording_errors():
            self.prepared = self._prepare(wishes)

    def run(self, inputs: Sequence[Value], call: Call) -> Outputs:
        try:
            return self._run(inputs, call)
        except HalError as error:
            if self.connection.is_lost:  # What answers is not the device that had the model.
                raise Unreachable(str(error)) from None
            raise error.with_message(self._converted.reword(str(error))) from None

    def _run(self, inputs: Sequence[Value], call: Call) -> Outputs:
        options: dict[str, Any] = {}
        if self._takes_times and call.deadline is not None:
            options["deadline"] = _seconds_left(call.deadline)
        if self._converted.model.referenced and call.loop_seconds is not None:
            options["loop_timeout"] = call.loop_seconds
        if call.buffers or any(isinstance(each, DeviceBuffer) for each in inputs):
            options["outputs"] = [call.buffers.get(index) for index in self.outputs]
        stated = [call.shapes[index] for index in self.outputs if index in call.shapes]
        shapes = stated if self._needs_shapes and len(stated) == len(self.outputs) else None
        wants_burst = self._can_burst and (call.is_burst or self._has_run) and not options
        self._has_run = True
        # A burst runs one execution at a time, so those of other threads go beside it.
        if wants_burst and self._burst_turn.acquire(blocking=False):
            try:
                return self.prepared.execute(inputs, Mode.BURST, call.measure, shapes)
            except (ResourceExhausted, Overloaded, Unimplemented):
                self._can_burst = False
            finally:
                self._burst_turn.release()
        return self.prepared.execute(inputs, None, call.measure, shapes, **options)

    def close(self) -> None:
        self.prepared.close()

    def _prepare(self, wishes: Preferences) -> PreparedModel:
        device, model = self.connection, self._converted.model
        priority = wishes.priority if self._takes_times else None
        deadline = _seconds_left(wishes.deadline) if self._takes_times else None
        file = None
        if wishes.caching and self.device.has_cache:
            maker = self.device.name, self.device.version_string, device.version
            part = self._converted.origins, model  # A model's text leaves out its constants.
            file = CacheFile(*wishes.caching, maker, part, wishes.preference, priority)
            if cache := file.read():
                with suppress(HalError):
                    return device.prepare_from_cache(model, cache, deadline=deadline)
        token = file.token if file else None
        prepared = device.prepare(
            model, wishes.preference, token, priority=priority, deadline=deadline
        )
        if file and prepared.cache:
            file.write(prepared.cache)
        return prepared
