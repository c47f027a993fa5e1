"""The reference driver with derived faults, and a way to watch its operations."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnhal.common import Executable, Node, Tensor, ValidModel
from nnhal.common.operations.properties import Value
from nnhal.common.runtime import (
    Array,
    GraphRunner,
    Kernel,
    OperationCompiler,
    OutputBuffers,
    Tensors,
)
from nnhal.common.runtime.executor import BoundKernel
from nnhal.server.drivers.reference import ReferenceDriver
from tools.mutants.effects import spoiled
from tools.mutants.facts import facts_of
from tools.mutants.fault import Fault


class Use(NamedTuple):
    """One execution of an operation: its facts, its right first output, and all its operands."""

    operation: str
    facts: Mapping[str, Value]
    output: Tensor
    relaxed: bool
    node: Node
    tensors: Sequence[Tensor]

    def spoiled(self, effect: str) -> Array:
        return spoiled(effect, self.output, self.relaxed, bool(self.facts.get("nchw.value")))


class Mutant(ReferenceDriver):
    """Computes as the reference does, but for the fault whose name is the option `fault`."""

    name = "nnhal-mutant"

    def __init__(self, fault: str) -> None:
        self._fault = Fault.named(fault)

    def prepare(self, model: ValidModel) -> Executable:
        fault = self._fault

        def change(use: Use) -> Array:
            return use.spoiled(fault.effect) if fault.applies(use.facts) else use.output.data

        return GraphRunner(model, _Compiler(model.relaxed, [fault.operation], change))


def watch(
    model: ValidModel, inputs: Sequence[Array | None], operations: Sequence[str]
) -> tuple[list[Array], list[Use]]:
    """Runs a model without any fault. Returns its outputs, and each use of `operations`."""
    uses = []

    def keep(use: Use) -> Array:
        uses.append(use)
        return use.output.data

    return GraphRunner(model, _Compiler(model.relaxed, operations, keep)).run(inputs), uses


class _Compiler(OperationCompiler):
    """Lets `change` replace the first output of each of `operations`."""

    takes_any_shape = True

    def __init__(
        self, relaxed: bool, operations: Sequence[str], change: Callable[[Use], Array]
    ) -> None:
        self._relaxed, self._operations, self._change = relaxed, operations, change

    def compile(self, node: Node, tensors: Tensors) -> Kernel:
        run = BoundKernel(node, node.op.kernel, node.op.pack).run
        if node.op.name not in self._operations:
            return run

        def kernel(tensors: Tensors, buffers: OutputBuffers) -> list[Array]:
            results = run(tensors, {})
            known = [now or then for now, then in zip(tensors, node.model_tensors, strict=True)]
            for output, result in zip(node.outputs, results, strict=True):
                known[output.index] = output.holding(np.asarray(result, output.dtype))
            params = zip(node.output_params, node.operation.outputs, strict=True)
            at, index = next((at, i) for at, (p, i) in enumerate(params) if not p.unspecified)
            if known[index].size:
                facts = facts_of(node, known, self._relaxed)
                results[at] = self._change(
                    Use(node.op.name, facts, known[index], self._relaxed, node, known)
                )
            return results

        return kernel
