"""Runs a valid model with the kernels of its definitions."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nnhal.common.budget import current_budget
from nnhal.common.errors import GeneralFailure
from nnhal.common.inference import infer_outputs, with_shape
from nnhal.common.model import Array
from nnhal.common.node import Node
from nnhal.common.op import RuleViolation, require
from nnhal.common.subgraphs import PlannedSubgraph
from nnhal.common.tensor import NotKnownYet, Tensor
from nnhal.common.validation import ValidModel

DEFAULT_MAX_TENSOR_BYTES = 2**31


class Executor:
    """A model planned for execution. `run` may be called from many threads at once.

    A result of more than `max_tensor_bytes` is refused before it is allocated.
    """

    def __init__(
        self,
        model: ValidModel,
        max_tensor_bytes: int = DEFAULT_MAX_TENSOR_BYTES,
        *,
        _planned: dict[ValidModel, "Executor"] | None = None,
    ) -> None:
        where = "" if model.index is None else f"subgraph {model.index}: "
        for index, reason in model.undefined.items():
            raise GeneralFailure(f"{where}operation {index} cannot run: {reason}")
        self._model = model
        with np.errstate(all="ignore"):
            self._steps = [_Step(node, max_tensor_bytes) for node in model.nodes]
        planned = {} if _planned is None else _planned  # Operations may share a subgraph.
        for step in self._steps:
            for name, graph in step.node.subgraphs.items():
                if graph not in planned:
                    planned[graph] = Executor(graph, max_tensor_bytes, _planned=planned)
                step.give(name, PlannedSubgraph(step.node, name, planned[graph].run))
        last_use = {index: step for step in self._steps for _, index in step.node.bound()}
        outputs = set(model.model.output_indexes)
        for index, step in last_use.items():
            if model.tensors[index].operand.lifetime.is_computed and index not in outputs:
                step.frees.append(index)

    def run(self, inputs: Sequence[Array | None]) -> list[Array]:
        """The outputs for `inputs`, which must fit the model as a valid request's do.

        Raises GeneralFailure for a value that breaks a rule of its operation.
        """
        tensors: list[Any] = list(self._model.tensors)
        for index, data in zip(self._model.model.input_indexes, inputs, strict=True):
            tensors[index] = None if data is None else tensors[index].holding(data)
        check_budget = current_budget().check
        with np.errstate(all="ignore"):  # Infinities and NaNs are results like any other.
            for step in self._steps:
                check_budget()
                try:
                    step.run(tensors)
                except RuleViolation as violation:
                    raise GeneralFailure(step.node.explain(violation)) from None
                except MemoryError:
                    raise GeneralFailure(f"{step.node}: out of memory") from None
        return [tensors[index].data for index in self._model.model.output_indexes]


class _Step:
    """One operation, with everything done that does not have to wait for a request."""

    def __init__(self, node: Node, max_tensor_bytes: int) -> None:
        self.node = node
        self.frees: list[int] = []
        self._max_tensor_bytes = max_tensor_bytes
        self._outputs: list[Tensor] | None = None
        self._arguments: dict[str, Any] = {}
        self._late: list[str] = []
        for name in node.wanted_by(node.op.kernel):
            try:
                self._arguments[name] = _constant(node[name])
            except NotKnownYet:
                self._late.append(name)
        # A violation is reported by the execution that meets it, as the HAL's late checks are.
        with suppress(RuleViolation):
            with suppress(NotKnownYet):
                self._outputs = self._infer(node.model_tensors)
            # Shapes that are not checked yet may not fit; the shape rule will then say how.
            unchecked = () if self._outputs else (ValueError, IndexError)
            if node.op.pack:
                with suppress(NotKnownYet, *unchecked):
                    self._arguments["packed"] = node.call(node.op.pack, node.model_tensors)

    def give(self, name: str, subgraph: PlannedSubgraph) -> None:
        """Lets the kernel run a subgraph, where rules only see it."""
        self._arguments[name] = subgraph

    def run(self, tensors: list[Any]) -> None:
        outputs = self._outputs or self._infer(tensors)
        for output in outputs:
            tensors[output.index] = output
        if all(output.has_shape and output.size == 0 for output in outputs):
            results = [np.empty(output.shape, output.dtype) for output in outputs]
        else:
            results = self._compute(tensors)
        for param, output, result in zip(self.node.output_params, outputs, results, strict=True):
            if result.dtype != output.dtype:
                if result.dtype.kind != "f" or output.dtype.kind != "f":
                    raise TypeError(f"{self.node} gave {result.dtype} for {output}")
                result = result.astype(output.dtype)
            if result.shape != output.known_shape:
                with_shape(param, output, result.shape)
            tensors[output.index] = output.holding(result)
        for index in self.frees:
            tensors[index] = None

    def _infer(self, tensors: Sequence[Tensor | None]) -> list[Tensor]:
        outputs = infer_outputs(self.node, tensors)
        for param, output in zip(self.node.output_params, outputs, strict=True):
            size = output.size * output.dtype.itemsize if output.has_shape else 0
            require(
                size <= self._max_tensor_bytes,
                param.name,
                f"would take {size} bytes; the limit for a tensor is {self._max_tensor_bytes}",
            )
        return outputs

    def _compute(self, tensors: Sequence[Tensor | None]) -> list[Array]:
        node = self.node
        arguments = self._arguments | {name: node.argument(name, tensors) for name in self._late}
        if node.op.pack and "packed" not in arguments:
            arguments["packed"] = node.call(node.op.pack, tensors)
        results = node.op.kernel(**arguments)
        return results if isinstance(results, list) else [results]


def _constant(argument: Any) -> Any:
    """`argument`, unless an execution would give a different one."""
    if isinstance(argument, list) or (isinstance(argument, Tensor) and not argument.has_data):
        raise NotKnownYet
    return argument
