"""The HAL's rules around a driver, the same for every version."""

import functools
import inspect
import time
from collections.abc import Sequence

import numpy as np

from nnhal.common.hosting.resources import Resources
from nnhal.common.hosting.turns import task_of
from nnhal.common.model.budget import NO_LABEL, current_budget, label_of, progress
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.errors import GeneralFailure, InvalidArgument
from nnhal.common.model.graph import MAX_RANK, Array, Model
from nnhal.common.model.replies import ExecutionResult, OutputShape, Timing
from nnhal.common.model.request import Request
from nnhal.common.model.tensor import PartialShape, describe_shape, merge_shapes
from nnhal.common.operations.blockwise import assign
from nnhal.common.runtime.driver import Driver, Executable
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES, peak_bytes
from nnhal.common.runtime.quota import Claim
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.requests import RequestValidator, ValidRequest
from nnhal.common.validation.subgraphs import declined_operations
from nnhal.common.validation.valid_model import Node, ValidModel

_output_shape = functools.lru_cache(256)(OutputShape)  # Finding one is quicker than making it.


class Device:
    """Validates and prepares models for a driver, within the threads and limits of `resources`."""

    def __init__(self, driver: Driver, resources: Resources | None = None) -> None:
        self.driver = driver
        self._resources = resources or Resources()

    def validate(self, model: Model, version: Version) -> ValidModel:
        """Raises InvalidModel."""
        return validate_model(model, version, self.driver.extensions)

    def declined(self, model: ValidModel) -> dict[int, str]:
        """Returns the reason for each operation that the device cannot run, by index."""
        task = task_of("asking the driver about", model)
        return self._resources.run(task, declined_operations, model, self._why_unsupported)

    def prepare(self, model: ValidModel) -> "PreparedModel":
        """Raises InvalidArgument for a model that the device declines, as Android's drivers do."""
        task, claim = task_of("preparing", model), Claim(self._resources.memory)
        return self._resources.run(
            task, self._prepare, model, claim, claim=claim, priority=model.priority
        )

    def _prepare(self, model: ValidModel, claim: Claim) -> "PreparedModel":
        if declined := declined_operations(model, self._why_unsupported):
            index = min(declined)
            name = model.model.operations[index].type.name
            raise InvalidArgument(f"operation {index} ({name}) is declined: {declined[index]}")
        resources, peak = self._resources, peak_bytes(model)
        for limit in ("execution_bytes", "memory_bytes"):
            resources.limits.require(limit, peak, "an execution of the model needs {} bytes")
        prepared = PreparedModel(model, self.driver.prepare(model), resources, peak)
        claim.pass_to(prepared)
        return prepared

    def _why_unsupported(self, node: Node) -> str | None:
        limits = self._resources.limits
        for tensor in node.tensors if limits.rank < MAX_RANK else ():
            if (rank := len(tensor.known_shape or ())) > limits.rank:
                return f"operand {tensor.index} has rank {rank}, over {limits.describe('rank')}"
        current_budget().check()
        (running := progress.get().operation)[:] = label_of(str(node))
        reason = self.driver.why_unsupported(node)
        running[:] = NO_LABEL
        return reason


class PreparedModel:
    """Validates requests for a driver's executable, runs it, and writes its outputs."""

    def __init__(
        self, model: ValidModel, executable: Executable, resources: Resources, peak: int
    ) -> None:
        self.model = model  # Its constants are counted for as long as it exists.
        self._dtypes = [output.dtype for output in model.outputs]
        self._validate = RequestValidator(model)
        self._executable = executable
        self._resources = resources
        self._peak = peak
        self._task = task_of("executing", model)
        self._takes_buffers = _takes_output_buffers(executable)

    def validate(self, request: Request, version: Version) -> ValidRequest:
        """Raises InvalidRequest."""
        valid = self._validate(request, version >= Version.V1_2)
        if (limits := self._resources.limits).rank < MAX_RANK:
            rank = max((array.ndim for array in valid.views if array is not None), default=0)
            limits.require("rank", rank, "an input has rank {}")
        return valid

    def execute(self, request: ValidRequest, measure: bool) -> ExecutionResult:
        """Runs the model and writes its outputs. A short one is a status; other failures raise."""
        resources, entered = self._resources, time.perf_counter_ns() if measure else None
        claim = Claim(resources.memory, resources.execution_limit)
        return resources.run(
            self._task,
            self._execute,
            request,
            claim,
            entered,
            claim=claim,
            priority=self.model.priority,
        )

    def _execute(self, request: ValidRequest, claim: Claim, entered: int | None) -> ExecutionResult:
        if request.copied_bytes or self._peak > BOOKKEEPING_BYTES:
            claim.held = request.copied_bytes
            claim.grow_to(self._peak + claim.held, "the execution")
        inputs = request.read_inputs() if request.copied else list(request.views)
        run = self._executable.run
        started = 0 if entered is None else time.perf_counter_ns()
        if self._takes_buffers:
            results = run(inputs, output_buffers=request.output_buffers)  # type: ignore[call-arg]
        else:
            results = run(inputs)
        if entered is None:
            return self._deliver(results, request)
        on_device = time.perf_counter_ns() - started
        result = self._deliver(results, request)
        if not result.status:
            result.timing = Timing(on_device // 1000, (time.perf_counter_ns() - entered) // 1000)
        return result

    def _deliver(self, results: Sequence[Array], request: ValidRequest) -> ExecutionResult:
        if len(results) != len(self._dtypes):
            raise GeneralFailure(
                f"the driver gave {len(results)} outputs, but the model has {len(self._dtypes)}"
            )
        shapes, short, wanted = [], [], []
        for position, (memory, shape) in enumerate(request.outputs):
            result = results[position]
            if result.shape != shape or result.dtype != self._dtypes[position]:
                self._check(position, result, shape)
            size = result.nbytes
            room = size if memory is None else len(memory)
            shapes.append(_output_shape(result.shape, size <= room))
            if size > room:
                short.append(f"output {position} needs {size} bytes, but has {room}")
            elif size and memory is not None and result is not request.output_buffers[position]:
                wanted.append((result, memory))
        if short:
            status = ErrorStatus.OUTPUT_INSUFFICIENT_SIZE
            return ExecutionResult(status=status, message="; ".join(short), shapes=shapes)
        for result, memory in wanted:
            assign(np.ndarray(result.shape, result.dtype, memory), result)
        return ExecutionResult(shapes=shapes, values=results)

    def _check(self, position: int, result: Array, wanted: PartialShape) -> None:
        if result.dtype != self._dtypes[position]:
            name = self.model.outputs[position].type.name
            raise GeneralFailure(f"output {position}: the driver gave {result.dtype} for {name}")
        try:
            merge_shapes(result.shape, wanted)
        except ValueError:
            raise GeneralFailure(
                f"output {position} comes out as {list(result.shape)}, "
                f"but is declared as {describe_shape(wanted)}"
            ) from None


def _takes_output_buffers(executable: Executable) -> bool:
    """Returns whether `run` has that parameter, and any decorator of it passes the keyword on."""
    try:
        inspect.signature(executable.run, follow_wrapped=False).bind([], output_buffers=[])
    except (TypeError, ValueError):  # A function of an extension module may have no signature.
        return False
    return "output_buffers" in inspect.signature(executable.run).parameters
