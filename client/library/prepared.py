"""A model that is prepared on a remote device: numpy in, numpy out."""

import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple, cast

import numpy as np

from nnhal.client.library.bursts import Burst, BurstConnection
from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.execution import Executions
from nnhal.client.library.features import Proxy13, require_1_3, with_options
from nnhal.client.library.fences import Fence, FencedExecution
from nnhal.client.library.layout import Outputs
from nnhal.client.library.remote_object import RemoteObject
from nnhal.client.library.reusable import ReusableExecution
from nnhal.client.library.sent_arrays import SentArrays
from nnhal.common.model.errors import InvalidRequest
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.replies import ExecutionResult, Mode, Preparation
from nnhal.common.model.tensor import describe_shape, full_shape
from nnhal.common.support.errors import BadInput
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.proxy import Proxy, Runner

_BURSTS = (Mode.BURST, Mode.LOCAL_BURST, Mode.STREAM_BURST)
_KEPT = (*_BURSTS, Mode.REUSABLE)
_NOT_IN_A_BURST = "a burst takes no deadline, loop timeout or device buffer"


class _KeptBurst(NamedTuple):
    """The burst that `execute` keeps for one mode, and its executions, one at a time."""

    connection: BurstConnection
    executions: Executions
    lock: threading.Lock


class PreparedModel(RemoteObject):
    """A model on a device, from `Device.prepare`. Many threads may execute it at once.

    `cache` has the compilation cache, if one was asked for and the device saved it.
    """

    def __init__(self, proxy: Proxy, model: ValidModel, preparation: Preparation) -> None:
        super().__init__(proxy.link, preparation.model_id)
        self._proxy = proxy
        self.cache = preparation.cache
        self._model = model
        self._executions = Executions(proxy.link, model)
        self._runners: dict[Mode, Runner] = {}
        self._bursts: dict[Mode, _KeptBurst] = {}
        self._opened: weakref.WeakSet[Burst] = weakref.WeakSet()
        self._modes: dict[object, Mode] = {mode: mode for mode in Mode}
        self._modes[None] = Mode.SYNC if Mode.SYNC in proxy.modes else Mode.ASYNC
        if Mode.REUSABLE not in proxy.modes:  # A plain call reuses its layout too.
            self._modes[Mode.REUSABLE] = self._modes[None]
        self._reusable: set[ReusableExecution] = set()

    def close(self) -> None:
        """Ends the model's bursts and reusable executions, and frees it on the device."""
        for connection, executions, _ in list(self._bursts.values()):
            connection.close()
            executions.close()
        for opened in (*self._opened, *self._reusable):
            opened.close()
        self._executions.close()
        super().close()

    def execute(
        self,
        inputs: Sequence[Any],
        mode: Mode | str | None = None,
        measure: bool = False,
        output_shapes: Sequence[Shape] | None = None,
        *,
        outputs: Sequence[DeviceBuffer | None] | None = None,
        deadline: float | None = None,
        loop_timeout: float | None = None,
    ) -> Outputs:
        """Runs the model on one array for each input; None omits an optional one.

        `mode` is a Mode or its name; by default sync where the version has it. A burst stays
        open until the model is closed. `measure` asks for timing, which needs HAL 1.2.
        `output_shapes` is for shapes that depend on the inputs' values, where the device cannot
        report them. From 1.3, an input or an entry of `outputs` may be a DeviceBuffer, and
        `deadline` and `loop_timeout` are seconds. A burst takes none of these before AIDL.
        """
        chosen, proxy, timing = self._mode(mode), self._proxy, 1 if measure else 0
        is_timed = deadline is not None or loop_timeout is not None
        if chosen in _KEPT:
            connection, executions, lock = self._bursts.get(chosen) or self._new_burst(chosen)
            with lock:
                execution, given = executions.take(inputs, outputs, output_shapes, False)
                try:
                    if not ((tokens := execution.layout.tokens) or is_timed):
                        return connection.run(execution, given, timing, True)
                    if not proxy.version.aidl or chosen is Mode.LOCAL_BURST:
                        raise BadInput(_NOT_IN_A_BURST + _remedy(proxy))
                    times = {"deadline": deadline, "loop_timeout": loop_timeout}
                    if chosen is not Mode.BURST:
                        proxy = with_options(proxy, tokens=tokens, **times)
                        return connection.run_with_options(proxy, execution, given, timing)
                finally:
                    executions.put_back(execution)
            return self.execute(  # Shared memory cannot carry these, but IBurst can.
                inputs, Mode.STREAM_BURST, measure, output_shapes, outputs=outputs, **times
            )
        state_shapes = chosen is Mode.FENCED or not proxy.reports_shapes
        execution, given = self._executions.take(inputs, outputs, output_shapes, state_shapes)
        try:
            if (tokens := execution.layout.tokens) or is_timed:
                times = {"deadline": deadline, "loop_timeout": loop_timeout}
                runner = with_options(proxy, tokens=tokens, **times).runner(self._id, chosen)
            else:
                runner = self._runners.get(chosen) or self._new_runner(chosen)
            return execution.run(runner, given, timing, True)
        finally:
            self._executions.put_back(execution)

    def open_burst(
        self, inputs: Sequence[Any] | None = None, mode: Mode | str = Mode.BURST
    ) -> Burst:
        """A burst whose arrays are filled and read in place. Needs HAL 1.2.

        `inputs` are its first values, and fix their shapes; by default they are zeros.
        """
        if (chosen := self._mode(mode)) not in _BURSTS:
            raise BadInput(f"the mode is {chosen.value!r}, must be one of {', '.join(_BURSTS)}")
        connection = BurstConnection(self._proxy, self._id, chosen)
        first = self._zeros("open_burst") if inputs is None else inputs
        execution, given = Executions(self._link, self._model).take(first, None, None, False)
        if execution.layout.tokens:
            raise BadInput(_NOT_IN_A_BURST + _remedy(self._proxy))
        self._opened.add(burst := Burst(connection, execution, given))
        weakref.finalize(burst, connection.close).atexit = False
        return burst

    def create_reusable_execution(
        self,
        inputs: Sequence[Any] | None = None,
        measure: bool = False,
        output_shapes: Sequence[Shape] | None = None,
        *,
        outputs: Sequence[DeviceBuffer | None] | None = None,
        loop_timeout: float | None = None,
    ) -> ReusableExecution:
        """Returns an execution to run many times: an IExecution on aidl4, and emulated before.

        `inputs` are its first values, and fix their shapes; by default they are zeros. The rest is
        as for `execute`.
        """
        first = self._zeros("create_reusable_execution") if inputs is None else inputs
        execution, given = Executions(self._link, self._model).take(
            first, outputs, output_shapes, not self._proxy.reports_shapes
        )
        proxy = with_options(self._proxy, tokens=execution.layout.tokens, loop_timeout=loop_timeout)
        mode, tensors, forget = (
            self._modes[Mode.REUSABLE],
            self._model.inputs,
            self._reusable.discard,
        )
        reusable = ReusableExecution(
            proxy, self._id, mode, execution, given, tensors, measure, forget
        )
        self._reusable.add(reusable)
        return reusable

    def execute_fenced(
        self,
        inputs: Sequence[Any],
        wait_for: Sequence[Fence | FencedExecution] = (),
        measure: bool = False,
        output_shapes: Sequence[Shape] | None = None,
        *,
        outputs: Sequence[DeviceBuffer | None] | None = None,
        deadline: float | None = None,
        loop_timeout: float | None = None,
        duration: float | None = None,
    ) -> FencedExecution:
        """Returns at once; the device runs the model when all of `wait_for` are signalled.

        Arrays are sent now, and device buffers are read then. `duration` is a second deadline, in
        seconds from then. The rest is as for `execute`. Needs HAL 1.3.
        """
        require_1_3(self._proxy, "fenced execution")
        for each in wait_for:
            if isinstance(each, FencedExecution) and not each._id:
                each.result()  # It is over, so only its failure matters.
        fences = tuple(each._id for each in wait_for if each._id)
        times = {"deadline": deadline, "loop_timeout": loop_timeout, "duration": duration}
        execution, given = self._executions.take(inputs, outputs, output_shapes, True)
        layout = execution.layout
        self._executions.put_back(execution)  # Each launch needs pools of its own.
        proxy = cast(
            Proxy13, with_options(self._proxy, tokens=layout.tokens, wait_for=fences, **times)
        )
        with ExitStack() as resources:
            arrays = resources.enter_context(closing(SentArrays(self._link, layout)))
            launch = proxy.launch_fenced(self._id, arrays.request(given), int(measure)).check()
            # So that an execution which waits for this one can infer its own shapes.
            for target, shape in zip(
                layout.arguments.outputs, layout.arguments.shapes, strict=True
            ):
                if isinstance(target, DeviceBuffer):
                    target.shape = full_shape(shape)

            def outputs_of(result: ExecutionResult) -> Outputs:
                return arrays.outputs(result.check())

            return FencedExecution(proxy, launch, outputs_of, resources.pop_all())

    def _mode(self, mode: Mode | str | None) -> Mode:
        try:
            return self._modes[mode]
        except (KeyError, TypeError):
            raise BadInput(f"the mode is {mode!r}, must be one of {', '.join(Mode)}") from None

    def _new_runner(self, mode: Mode) -> Runner:
        return self._runners.setdefault(mode, self._proxy.runner(self._id, mode))

    def _new_burst(self, mode: Mode) -> _KeptBurst:
        connection = BurstConnection(self._proxy, self._id, mode)
        burst = _KeptBurst(connection, Executions(self._link, self._model), threading.Lock())
        return self._bursts.setdefault(mode, burst)

    def _zeros(self, method: str) -> list[Array]:
        for position, tensor in enumerate(self._model.inputs):
            if not tensor.has_shape:
                shape = describe_shape(tensor.known_shape)
                raise InvalidRequest(f"input {position} is {shape}, so {method} needs inputs")
        return [np.zeros(tensor.shape, tensor.dtype) for tensor in self._model.inputs]


def _remedy(proxy: Proxy) -> str:
    return " in shared memory; use execute in the mode burst" if proxy.version.aidl else ""
