"""A model that is prepared on a remote device: numpy in, numpy out."""

import math
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from nnhal.client.arrays import fit_arrays
from nnhal.client.device_buffer import DeviceBuffer
from nnhal.client.features import newer, with_options
from nnhal.client.fences import Fence, FencedExecution
from nnhal.client.remote_object import RemoteObject
from nnhal.client.staging import Outputs, StagedRequest
from nnhal.common.enums import ErrorStatus
from nnhal.common.errors import BadInput, InvalidModel, InvalidRequest
from nnhal.common.inference import MAX_OPERAND_BYTES
from nnhal.common.model import Array, Shape
from nnhal.common.replies import Execution, Mode, Preparation
from nnhal.common.tensor import PartialShape, full_shape
from nnhal.common.validation import ValidModel, validate_model
from nnhal.hal_v1_0.proxy import Proxy, Runner

_FIRST_GUESS_BYTES = 4096


class _Arguments(NamedTuple):
    """An output is a buffer, or the room to give it."""

    inputs: list[Array | DeviceBuffer | None]
    outputs: list[DeviceBuffer | int]
    shapes: list[PartialShape]


class PreparedModel(RemoteObject):
    """A model on a device, from `Device.prepare`. Many threads may execute it at once.

    `cache` has the compilation cache, if one was asked for and the device saved it.
    """

    def __init__(self, proxy: Proxy, model: ValidModel, preparation: Preparation) -> None:
        super().__init__(proxy, preparation.model_id)
        self.cache = preparation.cache
        self._model = model
        self._lock = threading.Lock()
        self._burst: Runner | None = None
        self._inferred: tuple[object, list[PartialShape]] = (None, [])

    def close(self) -> None:
        """Frees the model on the device."""
        with self._lock:
            if self._burst:
                self._burst.close()
            self._burst = None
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

        `mode` is "async", "sync", "burst" or "fenced"; by default sync where the version has it. A
        burst stays open until the model is closed. `measure` asks for timing, which needs HAL 1.2.
        `output_shapes` is for shapes that depend on the inputs' values, where the device cannot
        report them. From 1.3, an input or an entry of `outputs` may be a DeviceBuffer, and
        `deadline` and `loop_timeout` are seconds.
        """
        chosen = self._mode(mode)
        times = {"deadline": deadline, "loop_timeout": loop_timeout}
        arguments = self._arguments(inputs, outputs, output_shapes)
        state_shapes = chosen is Mode.FENCED or not self._proxy.reports_shapes
        while True:
            with StagedRequest(self._proxy.link, *arguments, state_shapes) as staged:
                proxy = with_options(self._proxy, tokens=staged.tokens, **times)
                result = self._execute(proxy, chosen, staged.request, measure)
                larger = self._larger(arguments, result)
                if larger == arguments.outputs:
                    return staged.outputs(result, self._model.outputs)
            arguments = arguments._replace(outputs=larger)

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
        arguments = self._arguments(inputs, outputs, output_shapes)
        with ExitStack() as resources:
            staged = resources.enter_context(StagedRequest(self._proxy.link, *arguments, True))
            proxy: Any = with_options(self._proxy, tokens=staged.tokens, wait_for=fences, **times)
            launch = proxy.launch_fenced(self._id, staged.request, int(measure)).check()
            # So that an execution which waits for this one can infer its own shapes.
            for target, shape in zip(arguments.outputs, arguments.shapes, strict=True):
                if isinstance(target, DeviceBuffer):
                    target.shape = full_shape(shape)
            outputs_of = partial(staged.outputs, tensors=self._model.outputs)
            return FencedExecution(proxy, launch, outputs_of, resources.pop_all())

    def _mode(self, mode: Mode | str | None) -> Mode:
        if mode is None:
            return Mode.SYNC if Mode.SYNC in self._proxy.modes else Mode.ASYNC
        if mode not in list(Mode):
            raise BadInput(f"the mode is {mode!r}, must be one of {', '.join(Mode)}")
        return Mode(mode)

    def _arguments(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[DeviceBuffer | None] | None,
        output_shapes: Sequence[Shape] | None,
    ) -> _Arguments:
        tensors = self._model.outputs
        given = fit_arrays("input", inputs, self._model.inputs, kept=DeviceBuffer)
        targets = [None] * len(tensors) if outputs is None else outputs
        if len(targets) != len(tensors) or not all(
            isinstance(t, DeviceBuffer | None) for t in targets
        ):
            raise InvalidRequest(
                f"outputs must have a DeviceBuffer or None for each of {len(tensors)}"
            )
        input_shapes = [None if each is None else each.shape for each in given]
        shapes = self._output_shapes(input_shapes, output_shapes)
        sizes = [
            _FIRST_GUESS_BYTES if known is None else math.prod(known) * tensor.dtype.itemsize
            for known, tensor in zip(map(full_shape, shapes), tensors, strict=True)
        ]
        return _Arguments(
            given, [t or size for t, size in zip(targets, sizes, strict=True)], shapes
        )

    def _output_shapes(
        self, input_shapes: list[Shape | None], given: Sequence[Shape] | None
    ) -> list[PartialShape]:
        shapes = [tensor.known_shape for tensor in self._model.outputs]
        if given is not None:
            if len(given) != len(shapes):
                raise InvalidRequest(f"{len(given)} shapes are given for {len(shapes)} outputs")
            return [tuple(shape) for shape in given]
        if None not in map(full_shape, shapes):
            return shapes
        inferred_for, inferred = self._inferred
        if inferred_for != input_shapes:
            inferred = self._infer(input_shapes)
            self._inferred = (input_shapes, inferred)
        return inferred

    def _infer(self, input_shapes: Sequence[Shape | None]) -> list[PartialShape]:
        """What follows from the inputs' shapes. It saves a retry, and older versions need it."""
        model = self._model.model
        operands = list(model.operands)
        for index, shape in zip(model.input_indexes, input_shapes, strict=True):
            if shape is not None:
                operands[index] = replace(operands[index], dimensions=shape)
        try:
            fixed = validate_model(replace(model, operands=tuple(operands)))
        except InvalidModel as error:
            raise InvalidRequest(str(error)) from None
        return [tensor.known_shape for tensor in fixed.outputs]

    def _execute(self, proxy: Proxy, mode: Mode, request: Any, measure: bool) -> Execution:
        if mode is not Mode.BURST:
            return proxy.runner(self._id, mode).execute(request, int(measure))
        if proxy is not self._proxy:
            raise BadInput("a burst takes no deadline, loop timeout or device buffer")
        with self._lock:
            burst = self._burst = self._burst or proxy.runner(self._id, mode)
        try:
            return burst.execute(request, int(measure))
        except BaseException:  # The stream is closed by now; the next call opens another.
            self._burst = None
            burst.close()
            raise

    def _larger(self, arguments: _Arguments, result: Execution) -> list[DeviceBuffer | int]:
        """The outputs, with more room for those of unknown shape that the device found short."""
        outputs = list(arguments.outputs)
        is_short = result.status is ErrorStatus.OUTPUT_INSUFFICIENT_SIZE
        reports = result.shapes if is_short and len(result.shapes) == len(outputs) else ()
        for position, (dimensions, is_sufficient) in enumerate(reports):
            room, is_known = outputs[position], full_shape(arguments.shapes[position]) is not None
            if isinstance(room, int) and not (is_sufficient or is_known):
                needed = math.prod(dimensions) * self._model.outputs[position].dtype.itemsize
                outputs[position] = min(needed if needed > room else 4 * room, MAX_OPERAND_BYTES)
        return outputs
