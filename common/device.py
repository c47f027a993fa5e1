"""The HAL's rules around a driver, the same for every version."""

import time
from collections.abc import Sequence

import numpy as np

from nnhal.common.driver import Driver, Executable
from nnhal.common.enums import ErrorStatus, Version
from nnhal.common.errors import GeneralFailure, InvalidArgument
from nnhal.common.footprint import ExecutionClaim, peak_bytes
from nnhal.common.limits import Claim
from nnhal.common.model import Array, Model
from nnhal.common.node import Node
from nnhal.common.operand_rules import MAX_RANK
from nnhal.common.replies import Execution, OutputShape, Timing
from nnhal.common.request import Request, RequestValidator, ValidRequest
from nnhal.common.resources import Resources
from nnhal.common.subgraphs import declined_operations
from nnhal.common.tensor import describe_shape, merge_shapes
from nnhal.common.validation import ValidModel, validate_model


class Device:
    """A driver behind validation, and within the threads and limits of `resources`."""

    def __init__(self, driver: Driver, resources: Resources | None = None) -> None:
        self.driver = driver
        self._resources = resources or Resources()

    def validate(self, model: Model, version: Version) -> ValidModel:
        """Raises InvalidModel."""
        return validate_model(model, version, self.driver.extensions)

    def declined(self, model: ValidModel) -> dict[int, str]:
        """Why the device cannot run each operation that it cannot, by index."""
        return declined_operations(model, self._why_unsupported)

    def prepare(self, model: ValidModel) -> "PreparedModel":
        """Raises InvalidArgument for a model that the device declines, as Android's drivers do."""
        if declined := self.declined(model):
            index = min(declined)
            name = model.model.operations[index].type.name
            raise InvalidArgument(f"operation {index} ({name}) is declined: {declined[index]}")
        resources, peak = self._resources, peak_bytes(model)
        for limit in ("execution_bytes", "memory_bytes"):
            resources.limits.require(limit, peak, "an execution of the model needs {} bytes")
        with resources.turn(claim := Claim(resources.memory), model.priority):
            prepared = PreparedModel(model, self.driver.prepare(model), resources, peak)
            claim.pass_to(prepared)
        return prepared

    def _why_unsupported(self, node: Node) -> str | None:
        limits = self._resources.limits
        for tensor in node.tensors if limits.rank < MAX_RANK else ():
            if (rank := len(tensor.known_shape or ())) > limits.rank:
                return f"operand {tensor.index} has rank {rank}, over {limits.describe('rank')}"
        return self.driver.why_unsupported(node)


class PreparedModel:
    """A driver's executable behind request validation."""

    def __init__(
        self, model: ValidModel, executable: Executable, resources: Resources, peak: int
    ) -> None:
        self.model = model  # Its constants are counted for as long as it exists.
        self._outputs = model.outputs
        self._validate = RequestValidator(model)
        self._executable = executable
        self._resources = resources
        self._peak = peak

    def validate(self, request: Request, version: Version) -> ValidRequest:
        """Raises InvalidRequest."""
        valid = self._validate(request, unknown_outputs=version >= Version.V1_2)
        rank = max((array.ndim for array in valid.inputs if array is not None), default=0)
        self._resources.limits.require("rank", rank, "an input has rank {}")
        return valid

    def execute(self, request: ValidRequest, measure: bool) -> Execution:
        """Runs the model and writes its outputs, unless one is short. Raises other failures."""
        entered = time.perf_counter_ns()
        claim = ExecutionClaim(self._resources.memory, self._resources.limits)
        with self._resources.turn(claim, self.model.priority):
            claim.grow_to(self._peak, "the execution")
            started = time.perf_counter_ns()
            results = self._executable.run(request.inputs)
            on_device = time.perf_counter_ns() - started
            result = self._deliver(results, request)
        if not measure or result.status is not ErrorStatus.NONE:
            return result
        timing = Timing(on_device // 1000, (time.perf_counter_ns() - entered) // 1000)
        return Execution(shapes=result.shapes, timing=timing, values=results)

    def _deliver(self, results: Sequence[Array], request: ValidRequest) -> Execution:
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
        return Execution(shapes=shapes, values=results)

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
