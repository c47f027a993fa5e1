"""Making a case from a model and inputs."""

import math
from collections.abc import Sequence
from typing import Any

from nnhal.client.cases.case import Case, Expected
from nnhal.client.cases.compare import logits_of
from nnhal.client.library.arrays import fit_arrays
from nnhal.common.model.errors import InvalidRequest
from nnhal.common.model.operation_type import OperationType
from nnhal.common.runtime.executor import Executor
from nnhal.common.validation.requests import required_inputs
from nnhal.common.validation.valid_model import ValidModel

# Standard deviations of a class's share within which a correct sampler practically always stays.
_SAMPLING_SIGMAS = 6


def fit_inputs(model: ValidModel, inputs: Sequence[Any]) -> list[Any]:
    """Returns an array, or None if it may be omitted, for each input. Raises InvalidRequest."""
    arrays = fit_arrays("input", inputs, model.inputs)
    required = required_inputs(model)
    for position, (array, tensor) in enumerate(zip(arrays, model.inputs, strict=True)):
        if array is None and tensor.index in required:
            raise InvalidRequest(f"input {position} has no value, but {required[tensor.index]}")
    return arrays


def record_case(
    name: str, model: ValidModel, inputs: Sequence[Any], outputs: Sequence[Any] | None = None
) -> Case:
    """Returns a case that expects `outputs`, or else the reference's results. Raises HalError."""
    if not isinstance(name, str) or not name.strip():
        raise InvalidRequest(f"the name is {name!r}; a case needs a name")
    for side, given in (("input", inputs), ("output", () if outputs is None else outputs)):
        if not isinstance(given, list | tuple):
            raise InvalidRequest(f"{side}s must be a list with one array for each {side}")
    arrays = fit_inputs(model, inputs)
    results = Executor(model).run(arrays) if outputs is None else outputs
    unspecified, samples = set(), set()
    for node in model.nodes:
        unspecified |= {index for param, index in node.bound() if param.unspecified}
        if node.type is OperationType.RANDOM_MULTINOMIAL:
            samples |= set(node.operation.outputs)
    expected, bounds = [], []
    for position, array in enumerate(fit_arrays("output", results, model.outputs)):
        if array is None:
            raise InvalidRequest(f"output {position} has no value")
        index = model.model.output_indexes[position]
        expected.append(Expected(array.copy(), array.shape, ignored=index in unspecified))
        if index in samples and array.size:
            bounds.append(min(0.999, _SAMPLING_SIGMAS * 0.5 / math.sqrt(array.shape[-1])))
    tolerance = max(bounds, default=None)
    kept = tuple(None if array is None else array.copy() for array in arrays)
    case = Case(name, model.version, model.model, kept, tuple(expected), False, tolerance)
    for position, index in enumerate(model.model.output_indexes):
        if tolerance and index in samples and logits_of(case, position) is None:
            fact = "is sampled from computed logits, so no case can judge it"
            raise InvalidRequest(f"output {position} {fact}; make them an input or a constant")
    return case
