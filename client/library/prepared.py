"""A model that is prepared on a remote device: numpy in, numpy out."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from nnhal.client.library.bursts import Burst, BurstRunner
from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.features import newer, with_options
from nnhal.client.library.fences import Fence, FencedExecution
from nnhal.client.library.layout import Layout, Outgrown
from nnhal.client.library.planning import Planner
from nnhal.client.library.remote_object import RemoteObject
from nnhal.client.library.staging import Outputs, Staging, Stagings
from nnhal.common.model.errors import InvalidRequest
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.replies import Execution, Mode, Preparation
from nnhal.common.model.tensor import describe_shape, full_shape
from nnhal.common.support.errors import BadInput
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.proxy import Proxy, Runner

_BURSTS = (Mode.BURST, Mode.LOCAL_BURST, Mode.STREAM_BURST)
_NOT_IN_A_BURST = "a burst takes no deadline, loop timeout or device buffer"


class PreparedModel(RemoteObject):
    """A model on a device, from `Device.prepare`. Many threads may execute it at once.

    `cache` has the compilation cache, if one was asked for and the device saved it.
    """

    def __init__(self, proxy: Proxy, model: ValidModel, preparation: Preparation) -> None:
        super().__init__(proxy, preparation.model_id)
        self.cache = preparation.cache
        self._model = model
        self._planner = Planner(model)
        self._stagings = Stagings(proxy.link)
        self._runners: dict[Mode, Runner] = {}
        self._bursts: dict[Mode, BurstRunner] = {}
        self._opened: weakref.WeakSet[Burst] = weakref.WeakSet()
        self._modes: dict[object, Mode] = {mode: mode for mode in Mode}
        self._modes[None] = Mode.SYNC if Mode.SYNC in proxy.modes else Mode.ASYNC

    def close(self) -> None:
        """Ends the model's bursts, and frees it on the device."""
        for runner in list(self._bursts.values()):
            runner.close()
        for burst in list(self._opened):
            burst.close()
        self._stagings.close()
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
        `deadline` and `loop_timeout` are seconds.
        """
        chosen, proxy = self._mode(mode), self._proxy
        state_shapes = chosen is Mode.FENCED or not proxy.reports_shapes
        given, layout = self._planner.plan(inputs, outputs, output_shapes, state_shapes)
        if layout.tokens or deadline is not None or loop_timeout is not None:
            times = {"deadline": deadline, "loop_timeout": loop_timeout}
            proxy = with_options(proxy, tokens=layout.tokens, **times)
        while True:
            try:
                return self._run(proxy, chosen, layout, given, 1 if measure else 0)
            except Outgrown as outgrown:
                self._planner.replace(layout, outgrown.layout)
                layout = outgrown.layout

    def open_burst(
        self, inputs: Sequence[Any] | None = None, mode: Mode | str = Mode.BURST
    ) -> Burst:
        """A burst whose arrays are filled and read in place. Needs HAL 1.2.

        `inputs` are its first values, and fix their shapes; by default they are zeros.
        """
        if (chosen := self._mode(mode)) not in _BURSTS:
            raise BadInput(f"the mode is {chosen.value!r}, must be one of {', '.join(_BURSTS)}")
        runner = BurstRunner(self._proxy, self._id, chosen)
        first = self._zeros() if inputs is None else inputs
        given, layout = self._planner.plan(first, None, None, False)
        if layout.tokens:
            raise BadInput(_NOT_IN_A_BURST)
        self._opened.add(burst := Burst(runner, layout, given))
        weakref.finalize(burst, runner.hang_up).atexit = False
        return burst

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
        newer(self._proxy, "fenced execution")
        for each in wait_for:
            if isinstance(each, FencedExecution) and not each._id:
                each.result()  # It is over, so only its failure matters.
        fences = tuple(each._id for each in wait_for if each._id)
        times = {"deadline": deadline, "loop_timeout": loop_timeout, "duration": duration}
        given, layout = self._planner.plan(inputs, outputs, output_shapes, True)
        proxy: Any = with_options(self._proxy, tokens=layout.tokens, wait_for=fences, **times)
        with ExitStack() as resources:
            staging = resources.enter_context(closing(Staging(self._proxy.link, layout)))
            launch = proxy.launch_fenced(self._id, staging.request(given), int(measure)).check()
            # So that an execution which waits for this one can infer its own shapes.
            for target, shape in zip(
                layout.arguments.outputs, layout.arguments.shapes, strict=True
            ):
                if isinstance(target, DeviceBuffer):
                    target.shape = full_shape(shape)

            def outputs_of(result: Execution) -> Outputs:
                return staging.outputs(result.check())

            return FencedExecution(proxy, launch, outputs_of, resources.pop_all())

    def _mode(self, mode: Mode | str | None) -> Mode:
        try:
            return self._modes[mode]
        except (KeyError, TypeError):
            raise BadInput(f"the mode is {mode!r}, must be one of {', '.join(Mode)}") from None

    def _run(
        self, proxy: Proxy, mode: Mode, layout: Layout, inputs: Sequence[Any], measure: int
    ) -> Outputs:
        if proxy is not self._proxy:
            if mode in _BURSTS:
                raise BadInput(_NOT_IN_A_BURST)
            return self._stagings.run(layout, inputs, proxy.runner(self._id, mode), measure)
        if mode not in _BURSTS:
            if mode not in self._runners:
                self._runners[mode] = proxy.runner(self._id, mode)
            return self._stagings.run(layout, inputs, self._runners[mode], measure)
        if mode not in self._bursts:
            self._bursts.setdefault(mode, BurstRunner(proxy, self._id, mode))
        return self._bursts[mode].run(layout, inputs, measure, True)

    def _zeros(self) -> list[Array]:
        for position, tensor in enumerate(self._model.inputs):
            if not tensor.has_shape:
                shape = describe_shape(tensor.known_shape)
                raise InvalidRequest(f"input {position} is {shape}, so open_burst needs inputs")
        return [np.zeros(tensor.shape, tensor.dtype) for tensor in self._model.inputs]
