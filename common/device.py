"""The HAL's rules around a driver, the same for every version."""

import threading
import time
from collections.abc import Sequence

import numpy as np

from nnhal.common.driver import Driver, Executable
from nnhal.common.enums import ErrorStatus, Version
from nnhal.common.errors import GeneralFailure, InvalidArgument
from nnhal.common.model import Array, Model
from nnhal.common.replies import Execution, OutputShape, Timing
from nnhal.common.request import Request, RequestValidator, ValidRequest
from nnhal.common.subgraphs import declined_operations
from nnhal.common.tensor import describe_shape, merge_shapes
from nnhal.common.validation import ValidModel, validate_model


class Device:
    """A driver behind validation. At most `threads` preparations and executions run at once."""

    def __init__(self, driver: Driver, threads: int = 1) -> None:
        self.driver = driver
        self._compute = threading.BoundedSemaphore(threads)

    def validate(self, model: Model, version: Version) -> ValidModel:
        """Raises InvalidModel."""
        return validate_model(model, version, self.driver.extensions)

    def declined(self, model: ValidModel) -> dict[int, str]:
        """Why the device cannot run each operation that it cannot, by index."""
        return declined_operations(model, self.driver.why_unsupported)

    def prepare(self, model: ValidModel) -> "PreparedModel":
        """Raises InvalidArgument for a model that the device declines, as Android's drivers do."""
        if declined := self.declined(model):
            index = min(declined)
            name = model.model.operations[index].type.name
            raise InvalidArgument(f"operation {index} ({name}) is declined: {declined[index]}")
        with self._compute:
            return PreparedModel(model, self.driver.prepare(model), self._compute)


class PreparedModel:
    """A driver's executable behind request validation."""

    def __init__(
        self, model: ValidModel, executable: Executable, compute: threading.Semaphore
    ) -> None:
        self._outputs = model.outputs
        self._validate = RequestValidator(model)
        self._executable = executable
        self._compute = compute

    def validate(self, request: Request, version: Version) -> ValidRequest:
        """Raises InvalidRequest."""
        return self._validate(request, unknown_outputs=version >= Version.V1_2)

    def execute(self, request: ValidRequest, measure: bool) -> Execution:
        """Runs the model and writes its outputs, unless one is short. Raises other failures."""
        entered = time.perf_counter_ns()
        with self._compute:
            started = time.perf_counter_ns()
            results = self._executable.run(request.inputs)
            on_device = time.perf_counter_ns() - started
        self._check(results, request)
        shapes, short = [], []
        for position, (result, buffer) in enumerate(zip(results, request.outputs, strict=True)):
            room = result.nbytes if buffer.memory is None else len(buffer.memory)
            shapes.append(OutputShape(result.shape, result.nbytes <= room))
            if result.nbytes > room:
                short.append(f"output {position} needs {result.nbytes} bytes, but has {room}")
        if short:
            status = ErrorStatus.OUTPUT_INSUFFICIENT_SIZE
            return Execution(status=status, message="; ".join(short), shapes=shapes)
        for result, buffer in zip(results, request.outputs, strict=True):
            if buffer.memory is not None and result.size:
                np.ndarray(result.shape, result.dtype, buffer.memory)[...] = result
        timing = Timing(on_device // 1000, (time.perf_counter_ns() - entered) // 1000)
        return Execution(shapes=shapes, timing=timing if measure else Timing())

    def _check(self, results: Sequence[Array], request: ValidRequest) -> None:
        if len(results) != len(self._outputs):
            raise GeneralFailure(
                f"the driver gave {len(results)} outputs, but the model has {len(self._outputs)}"
            )
        for position, (result, output) in enumerate(zip(results, self._outputs, strict=True)):
            if result.dtype != output.dtype:
                raise GeneralFailure(
                    f"output {position}: the driver gave {result.dtype} for {output.type.name}"
                )
            wanted = request.outputs[position].shape
            try:
                merge_shapes(result.shape, wanted)
            except ValueError:
                raise GeneralFailure(
                    f"output {position} comes out as {list(result.shape)}, "
                    f"but is declared as {describe_shape(wanted)}"
                ) from None
