"""Runs a valid model with the kernels of its definitions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.common.model.budget import current_budget
from nnhal.common.model.errors import GeneralFailure, HalError
from nnhal.common.model.graph import MAX_OPERAND_BYTES, Array
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.op import RuleViolation, parameters_of, require
from nnhal.common.runtime.footprint import (
    array_bytes,
    last_uses,
    packed_bytes,
    stored_bytes,
    working_bytes,
)
from nnhal.common.runtime.quota import Claim, current_claim
from nnhal.common.validation.inference import infer_outputs, with_shape
from nnhal.common.validation.valid_model import Node, ValidModel

DEFAULT_MAX_TENSOR_BYTES = 2**31
_LARGE_BYTES = 64 << 10


class Executor:
    """A model planned for execution. `run` may be called from many threads at once.

    A result of more than `max_tensor_bytes` is refused before it is allocated. By default that is
    2 GiB, except in a server, whose memory limits apply instead.
    """

    def __init__(
        self,
        model: ValidModel,
        max_tensor_bytes: int | None = None,
        *,
        _planned: dict[ValidModel, "Executor"] | None = None,
    ) -> None:
        where = "" if model.index is None else f"subgraph {model.index}: "
        for index, reason in model.undefined.items():
            raise GeneralFailure(f"{where}operation {index} cannot run: {reason}")
        self._model = model
        if max_tensor_bytes is None:
            max_tensor_bytes = (
                MAX_OPERAND_BYTES if current_claim.get() else DEFAULT_MAX_TENSOR_BYTES
            )
        freed = last_uses(model)
        with np.errstate(all="ignore"):
            self._steps = [_Step(node, freed[node.index], max_tensor_bytes) for node in model.nodes]
        planned = {} if _planned is None else _planned  # Operations may share a subgraph.
        for step in self._steps:
            for name, graph in step.node.subgraphs.items():
                if graph not in planned:
                    planned[graph] = Executor(graph, max_tensor_bytes, _planned=planned)
                step.give(name, PlannedSubgraph(step.node, name, planned[graph].run))
        self._large = [
            (position, output.index)
            for position, output in enumerate(model.outputs)
            if output.dtype == np.float32 and stored_bytes([output]) >= _LARGE_BYTES
        ]
        self._is_foreseen = model.index is None and all(step.is_foreseen for step in self._steps)

    @np.errstate(all="ignore")  # Infinities and NaNs are results like any other.
    def run(
        self, inputs: Sequence[Array | None], output_buffers: Sequence[Array | None] | None = None
    ) -> list[Array]:
        """The outputs for `inputs`, which must fit the model as a valid request's do.

        Raises GeneralFailure for a value that breaks a rule of its operation.
        """
        tensors: list[Any] = list(self._model.tensors)
        for index, data in zip(self._model.model.input_indexes, inputs, strict=True):
            tensors[index] = None if data is None else tensors[index].holding(data)
        check_budget = current_budget().check
        buffers = (
            {index: output_buffers[at] for at, index in self._large} if output_buffers else None
        )
        # What could be foreseen, a server has claimed before the execution starts.
        claim = None if self._is_foreseen else current_claim.get()
        live = claim.held if claim else 0
        for step in self._steps:
            check_budget()
            try:
                live += step.run(tensors, claim, live, buffers)
            except RuleViolation as violation:
                raise GeneralFailure(step.node.explain(violation)) from None
            except MemoryError:
                raise GeneralFailure(f"{step.node}: out of memory") from None
        return [tensors[index].data for index in self._model.model.output_indexes]


class _Step:
    """One operation, with everything done that does not have to wait for a request."""

    def __init__(self, node: Node, frees: list[int], max_tensor_bytes: int) -> None:
        self.node = node
        self._frees = frees
        self._max_tensor_bytes = max_tensor_bytes
        self._outputs: list[Tensor] | None = None
        self._arguments: dict[str, Any] = {}
        self._late: list[str] = []
        self._plain: list[tuple[str, int]] = []
        for name in node.wanted_by(node.op.kernel):
            try:
                self._arguments[name] = _constant(node[name])
            except NotKnownYet:
                if (index := node.plain_operand(name)) is None:
                    self._late.append(name)
                else:
                    self._plain.append((name, index))
        # A violation is reported by the execution that meets it, as the HAL's late checks are.
        with suppress(RuleViolation):
            with suppress(NotKnownYet):
                self._outputs = self._infer(node.model_tensors)
            # Shapes that are not checked yet may not fit; the shape rule will then say how.
            unchecked = () if self._outputs else (ValueError, IndexError)
            if node.op.pack:
                with suppress(NotKnownYet, *unchecked):
                    self._pack(node.op.pack)
        self._takes_room = "out" in parameters_of(node.op.kernel)[
            0
        ] and "out" not in node.wanted_by(node.op.kernel)
        self._is_empty = _all_empty(self._outputs or ())
        # Most operations have one output, which the model fixes. `run` has a short way for those.
        self._only: tuple[Tensor, np.dtype[Any]] | None = None
        if self._outputs and len(self._outputs) == 1 and not (self._is_empty or node.subgraphs):
            self._only = (self._outputs[0], self._outputs[0].dtype)

    def _pack(self, pack: Callable[..., Any]) -> None:
        """On a server, claims an allowance first, and then keeps what the result really takes."""
        node, claim = self.node, current_claim.get()
        before, what = claim.amount if claim else 0, f"the weights of {node}"
        try:
            if claim:
                claim.grow_to(before + packed_bytes(node), what)
            self._arguments["packed"] = node.call(pack, node.model_tensors)
        finally:
            if claim:
                claim.shrink_to(before)
        if claim:
            claim.grow_to(before + array_bytes(self._arguments["packed"]), what)

    def give(self, name: str, subgraph: "PlannedSubgraph") -> None:
        """Lets the kernel run a subgraph, where rules only see it."""
        self._arguments[name] = subgraph

    @property
    def is_foreseen(self) -> bool:
        """Whether the model alone says how much memory this takes."""
        is_planned = bool(self._outputs) and not self.node.subgraphs
        return is_planned and all(output.has_shape for output in self.node.outputs)

    def run(
        self,
        tensors: list[Any],
        claim: Claim | None,
        live: int,
        rooms: Mapping[int, Array | None] | None,
    ) -> int:
        """With a claim, which already covers `live` bytes, returns the change in those.

        `rooms` has the arrays in which some outputs are wanted, by operand index.
        """
        if self._only and not claim:
            output, dtype = self._only
            tensors[output.index] = output
            room = rooms.get(output.index) if rooms and self._takes_room else None
            (result,) = self._compute(tensors, room)
            if result.dtype is not dtype or result.shape != output.known_shape:
                result = self._fitted(0, output, result)
            tensors[output.index] = output.holding(result)
            for index in self._frees:
                tensors[index] = None
            return 0
        if outputs := self._outputs:
            is_empty = self._is_empty
        else:
            is_empty = _all_empty(outputs := self._infer(tensors))
        if claim:
            inputs = [tensors[index] for index in self.node.operation.inputs]
            needed = live + stored_bytes(outputs) + working_bytes(inputs + outputs)
            claim.grow_to(needed, str(self.node))
            outer, claim.held = claim.held, live  # A subgraph's tensors come on top of these.
        for output in outputs:
            tensors[output.index] = output
        if is_empty:
            results = [np.empty(output.shape, output.dtype) for output in outputs]
        else:
            results = self._compute(tensors)
        for position, (output, result) in enumerate(zip(outputs, results, strict=True)):
            tensors[output.index] = output.holding(self._fitted(position, output, result))
        change = 0
        if claim:
            claim.held = outer
            change += stored_bytes(tensors[output.index] for output in outputs)
            change -= stored_bytes(tensors[index] for index in self._frees)
        for index in self._frees:
            tensors[index] = None
        return change

    def _fitted(self, position: int, output: Tensor, result: Array) -> Array:
        if result.dtype != output.dtype:
            if result.dtype.kind != "f" or output.dtype.kind != "f":
                raise TypeError(f"{self.node} gave {result.dtype} for {output}")
            result = result.astype(output.dtype)
        if result.shape != output.known_shape:
            with_shape(self.node.output_params[position], output, result.shape)
        return result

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

    def _compute(self, tensors: Sequence[Tensor | None], room: Array | None = None) -> list[Array]:
        node = self.node
        arguments = self._arguments.copy()
        for name, index in self._plain:
            arguments[name] = tensors[index]
        for name in self._late:
            arguments[name] = node.argument(name, tensors)
        if room is not None:
            arguments["out"] = room
        if node.op.pack and "packed" not in arguments:
            arguments["packed"] = node.call(node.op.pack, tensors)
        results = node.op.kernel(**arguments)
        return results if isinstance(results, list) else [results]


def _all_empty(outputs: Sequence[Tensor]) -> bool:
    return all(output.has_shape and output.size == 0 for output in outputs)


def _constant(argument: Any) -> Any:
    """`argument`, unless an execution would give a different one."""
    if isinstance(argument, list) or (isinstance(argument, Tensor) and not argument.has_data):
        raise NotKnownYet
    return argument


@dataclass(frozen=True)
class PlannedSubgraph:
    """What a kernel gets for the subgraph `name` of `node`: a function from inputs to outputs."""

    node: Node
    name: str
    run: Callable[[Sequence[Array]], list[Array]]

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        try:
            return self.run(inputs)
        except HalError as error:
            place = f"{self.node}: in {self.name} (subgraph {self.node[self.name].index})"
            raise type(error)(f"{place}, {error}") from None
