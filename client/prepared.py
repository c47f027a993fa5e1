"""A model that is prepared on a remote device: numpy in, numpy out."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from nnhal.client.arrays import fit_arrays, require_fit
from nnhal.common.enums import ErrorStatus
from nnhal.common.errors import (
    BadInput,
    InvalidModel,
    InvalidRequest,
    ProtocolError,
    TransportError,
)
from nnhal.common.inference import MAX_OPERAND_BYTES
from nnhal.common.model import Array, Shape, decode
from nnhal.common.replies import Execution, Mode, Preparation, Timing
from nnhal.common.request import RequestArgument
from nnhal.common.tensor import PartialShape, full_shape
from nnhal.common.validation import ValidModel, validate_model
from nnhal.hal_v1_0.pools import PoolContents, SentPools, discard, lay_out
from nnhal.hal_v1_0.proxy import Proxy, Runner, write_request

_FIRST_GUESS_BYTES = 4096


class Outputs(list[Array]):
    """The outputs of one execution in the model's order, and its `timing`."""

    timing: Timing = Timing()


class PreparedModel:
    """A model on a device, from `Device.prepare`. Many threads may execute it at once.

    `cache` has the compilation cache, if one was asked for and the device saved it.
    """

    def __init__(self, proxy: Proxy, model: ValidModel, preparation: Preparation) -> None:
        self.cache = preparation.cache
        self._proxy = proxy
        self._model = model
        self._id = preparation.model_id
        self._lock = threading.Lock()
        self._runners: dict[Mode, Runner] = {}
        self._inferred: tuple[object, list[PartialShape]] = (None, [])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the model on the device."""
        with self._lock:
            while self._runners:
                self._runners.popitem()[1].close()
        discard(self._proxy.link, self._id)

    def execute(
        self,
        inputs: Sequence[Any],
        mode: Mode | str | None = None,
        measure: bool = False,
        output_shapes: Sequence[Shape] | None = None,
    ) -> Outputs:
        """Runs the model on one array for each input; None omits an optional one.

        `mode` is "async", "sync" or "burst"; by default sync where the version has it. A burst
        stays open until the model is closed. `measure` asks for timing, which needs HAL 1.2.
        `output_shapes` is needed only before 1.2, for shapes that depend on the inputs' values.
        """
        chosen = self._mode(mode)
        arrays = fit_arrays("input", inputs, self._model.inputs)
        shapes = self._output_shapes(arrays, output_shapes)
        sizes = [
            _FIRST_GUESS_BYTES if known is None else math.prod(known) * tensor.dtype.itemsize
            for known, tensor in zip(map(full_shape, shapes), self._model.outputs, strict=True)
        ]
        while True:
            result, buffers = self._run(chosen, measure, arrays, shapes, sizes)
            short = result.status is ErrorStatus.OUTPUT_INSUFFICIENT_SIZE
            if not short or (larger := self._larger(sizes, shapes, result)) == sizes:
                return self._outputs(result.check(), shapes, buffers)
            sizes = larger

    def _mode(self, mode: Mode | str | None) -> Mode:
        if mode is None:
            return Mode.SYNC if Mode.SYNC in self._proxy.modes else Mode.ASYNC
        if mode not in list(Mode):
            raise BadInput(f"the mode is {mode!r}, must be one of {', '.join(Mode)}")
        return Mode(mode)

    def _output_shapes(
        self, arrays: list[Array | None], given: Sequence[Shape] | None
    ) -> list[PartialShape]:
        shapes = [tensor.known_shape for tensor in self._model.outputs]
        if given is not None:
            if len(given) != len(shapes):
                raise InvalidRequest(f"{len(given)} shapes are given for {len(shapes)} outputs")
            return [tuple(shape) for shape in given]
        if None not in map(full_shape, shapes):
            return shapes
        key = [None if array is None else array.shape for array in arrays]
        known_key, inferred = self._inferred
        if known_key != key:
            inferred = self._infer(key)
            self._inferred = (key, inferred)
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

    def _run(
        self,
        mode: Mode,
        measure: bool,
        arrays: list[Array | None],
        shapes: list[PartialShape],
        sizes: list[int],
    ) -> tuple[Execution, list[Any]]:
        pools: list[PoolContents] = []
        given = [array.ravel().view(np.uint8).data for array in arrays if array is not None]
        places = iter(lay_out(given, pools))
        inputs = [
            RequestArgument(has_no_value=True)
            if array is None
            else RequestArgument(False, next(places), array.shape)
            for array in arrays
        ]
        rooms = lay_out([max(size, 1) for size in sizes], pools)
        outputs = [
            RequestArgument(False, room, () if self._proxy.reports_shapes else full_shape(s) or ())
            for room, s in zip(rooms, shapes, strict=True)
        ]
        with SentPools(self._proxy.link, pools) as sent:
            result = self._execute(mode, write_request(inputs, outputs, sent), measure)
            if result.status is not ErrorStatus.NONE:
                return result, []
            written = {room.pool_index for room in rooms}
            fetched = {index: memoryview(sent.fetch(index, result)) for index in written}
        return result, [fetched[index][at : at + length] for index, at, length in rooms]

    def _execute(self, mode: Mode, request: Any, measure: bool) -> Execution:
        with self._lock:
            if mode not in self._runners:
                self._runners[mode] = self._proxy.runner(self._id, mode)
            runner = self._runners[mode]
        try:
            return runner.execute(request, int(measure))
        except TransportError:  # A broken burst cannot be used again; the next call opens one.
            self._runners.pop(mode, None)
            runner.close()
            raise

    def _larger(self, sizes: list[int], shapes: list[PartialShape], result: Execution) -> list[int]:
        """Room for the outputs of unknown shape that a device found short."""
        if len(result.shapes) != len(sizes):
            return sizes
        larger = []
        for size, shape, reported, tensor in zip(
            sizes, shapes, result.shapes, self._model.outputs, strict=True
        ):
            if not reported.is_sufficient and full_shape(shape) is None:
                needed = math.prod(reported.dimensions) * tensor.dtype.itemsize
                size = min(needed if needed > size else 4 * size, MAX_OPERAND_BYTES)
            larger.append(size)
        return larger

    def _outputs(
        self, result: Execution, shapes: list[PartialShape], buffers: list[Any]
    ) -> Outputs:
        if len(result.shapes) not in (0, len(shapes)):
            raise ProtocolError(f"the device gave {len(result.shapes)} shapes for {len(shapes)}")
        outputs = Outputs()
        outputs.timing = result.timing
        for position, (tensor, buffer) in enumerate(zip(self._model.outputs, buffers, strict=True)):
            shape = (
                result.shapes[position].dimensions
                if result.shapes
                else full_shape(shapes[position])
            )
            try:
                if shape is None:
                    raise ValueError("has no reported shape")
                require_fit(shape, shapes[position])
                size = math.prod(shape) * tensor.dtype.itemsize
                if size > len(buffer):
                    raise ValueError(f"has shape {list(shape)}, too large for its buffer")
            except ValueError as error:
                raise ProtocolError(f"the device's output {position} {error}") from None
            outputs.append(decode(memoryview(buffer)[:size], tensor.dtype, shape).copy())
        return outputs
