"""A model as LiteRT programs: one, unless shapes or parameters have to wait for a request."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nnhal.common.model.budget import current_budget
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.errors import GeneralFailure
from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.op import RuleViolation
from nnhal.common.validation.valid_model import Node, ValidModel
from nnhal.server.drivers.xnnpack.graph import Graph, TooLarge, Value
from nnhal.server.drivers.xnnpack.lowerings import LOWERINGS
from nnhal.server.drivers.xnnpack.program import Program

_KEPT_PROGRAMS = 4


class XnnpackExecutable:
    """Runs a model in stages. A new one starts where a lowering must see an earlier result."""

    def __init__(self, model: ValidModel, threads: int) -> None:
        self._inputs = model.model.input_indexes
        self._outputs = [(tensor.index, tensor.dtype) for tensor in model.outputs]
        self.stages: list[Stage] = []
        wanted = set(model.model.output_indexes)
        for nodes in reversed(_split(model.nodes)):
            self.stages.insert(0, Stage(model, nodes, wanted, threads))
            wanted.update(self.stages[0].inputs)

    def run(self, inputs: Sequence[Array | None]) -> list[Array]:
        arrays: dict[int, Any] = dict(zip(self._inputs, inputs, strict=True))
        for stage in self.stages:
            current_budget().check()
            results = stage.run([arrays[index] for index in stage.inputs])
            arrays.update(zip(stage.outputs, results, strict=True))
        return [_narrowed(arrays[index], dtype) for index, dtype in self._outputs]


def _narrowed(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def _split(nodes: Sequence[Node]) -> list[list[Node]]:
    stages: list[list[Node]] = [[]]
    written: set[int] = set()
    for node in nodes:
        if written & LOWERINGS[node.op.name].seen_operands(node):
            stages.append([])
            written.clear()
        stages[-1].append(node)
        written.update(node.operation.outputs)
    return stages


class Stage:
    """Operations that make one program for each set of input shapes and fixed values."""

    def __init__(
        self, model: ValidModel, nodes: Sequence[Node], wanted: set[int], threads: int
    ) -> None:
        self._tensors, self._nodes, self._threads = model.tensors, nodes, threads
        written = {index for node in nodes for index in node.operation.outputs}
        read = {index for node in nodes for index in node.operation.inputs} - written
        self.inputs = [index for index in sorted(read) if _is_variable(model.tensors[index])]
        self.outputs = sorted(written & wanted)
        fixed = {i for node in nodes for i in LOWERINGS[node.op.name].fixed_operands(node)}
        self._fixed = fixed.intersection(self.inputs)
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, _Lowered] = OrderedDict()
        self._only: _Lowered | None = None
        if not self._fixed:
            with suppress(NotKnownYet):
                self._only = self._lower(list(model.tensors))

    @property
    def programs(self) -> list[Program]:
        """Those that are held now."""
        return [program for program, _ in ([self._only] if self._only else self._kept.values())]

    def run(self, inputs: Sequence[Any]) -> list[Array]:
        program, checks = self._only or self._lowered_for(inputs)
        for node, position, extent in checks:
            try:
                LOWERINGS[node.op.name].check_indices(inputs[position], extent)
            except RuleViolation as violation:
                raise GeneralFailure(node.explain(violation)) from None
        return program.run(inputs)

    def _lowered_for(self, inputs: Sequence[Array | None]) -> "_Lowered":
        key = tuple(
            None if array is None else (array.shape, index in self._fixed and array.tobytes())
            for index, array in zip(self.inputs, inputs, strict=True)
        )
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
            while len(self._kept) >= _KEPT_PROGRAMS:
                self._kept.popitem(last=False)
            tensors: list[Any] = list(self._tensors)
            for index, array in zip(self.inputs, inputs, strict=True):
                if array is not None and index in self._fixed:
                    array = array.copy()  # The program outlives the request.
                tensors[index] = None if array is None else tensors[index].holding(array)
            lowered = self._kept[key] = self._lower(tensors)
            return lowered

    def _lower(self, tensors: list[Any]) -> "_Lowered":
        graph, checks = Graph(), []
        values = {i: Value.of(tensors[i]) for i in self.inputs if tensors[i] is not None}
        inputs = [values.get(index, Value(())) for index in self.inputs]
        for index in self._fixed.intersection(values):
            del values[index]
        for node in self._nodes:
            lowering = LOWERINGS[node.op.name]
            try:
                lowering.apply(graph, node, tensors, values)
            except RuleViolation as violation:
                raise GeneralFailure(node.explain(violation)) from None
            except TooLarge as fault:
                raise GeneralFailure(f"{node}: {fault}") from None
            for index in lowering.index_operands(node).intersection(self.inputs):
                checks.append((node, self.inputs.index(index), lowering.extent(node, tensors)))
        outputs = [values[index] for index in self.outputs]
        return Program(graph, inputs, outputs, self._threads), checks


# A program, and each input that holds indices, with its reader and the extent that bounds them.
_Lowered = tuple[Program, list[tuple[Node, int, int]]]


def _is_variable(tensor: Tensor) -> bool:
    lifetime = tensor.operand.lifetime
    return lifetime.is_computed or lifetime is OperandLifeTime.MODEL_INPUT
