"""Runs a model's operations in order, with the kernels that a driver compiles."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nnhal.common.model.budget import NO_LABEL, budgets, label_of, progress, stoppable
from nnhal.common.model.errors import GeneralFailure, HalError
from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.op import RuleViolation
from nnhal.common.runtime.compiler import GroupCompiler, Kernel, OperationCompiler, OutputBuffers
from nnhal.common.runtime.feasibility import MAX_OPERATIONS_RUN, known_work
from nnhal.common.runtime.footprint import last_uses, stored_bytes
from nnhal.common.runtime.quota import OverLimit, current_claim, working_memory
from nnhal.common.runtime.steps import GroupStep, OperationStep
from nnhal.common.validation.valid_model import Node, Tensors, ValidModel

_Compiler: TypeAlias = OperationCompiler | GroupCompiler
_Runners: TypeAlias = dict[ValidModel, "GraphRunner"]
# An execution can stop only between groups. A core does this many multiply-adds in about a second.
_GROUP_WORK = 2**34


class GraphRunner:
    """An Executable that runs `model` with the kernels of `compiler`.

    It handles shapes that come with a request, frees temporaries, stops at the deadline, counts
    memory on a server, and runs IF and WHILE. `is_static` says whether every execution calls the
    same kernels on the same shapes.
    """

    def __init__(
        self, model: ValidModel, compiler: _Compiler, *, _subgraphs: _Runners | None = None
    ) -> None:
        where = "" if model.index is None else f"subgraph {model.index}: "
        for index, reason in model.undefined.items():
            raise GeneralFailure(f"{where}operation {index} cannot run: {reason}")
        self._model = model
        self._declared_inputs = model.inputs
        subgraphs = {} if _subgraphs is None else _subgraphs  # Operations may share a subgraph.
        with np.errstate(all="ignore"):
            self._steps = list(_plan(model, compiler, subgraphs))
        steps = [step for _, step in self._steps]
        self._most_steps: int = len(steps)  # With each WHILE's body once, since loops time out.
        for node in model.nodes if subgraphs else ():
            called = (subgraphs[graph]._most_steps for graph in node.subgraphs.values())
            self._most_steps += max(called, default=0)
        if subgraphs and self._most_steps > MAX_OPERATIONS_RUN:
            raise OverLimit(
                f"{where}with its subgraphs, the graph could run {self._most_steps} operations, "
                f"over the limit of {MAX_OPERATIONS_RUN}"
            )
        self.is_static = not subgraphs and all(step.is_static for step in steps)
        # A server claims what the model alone implies before an execution starts.
        self._is_claimed_ahead = (
            model.index is None and not subgraphs and all(step.has_shapes for step in steps)
        )

    def run(
        self, inputs: Sequence[Array | None], output_buffers: Sequence[Array | None] | None = None
    ) -> list[Array]:
        """Returns the outputs for `inputs`, which must fit the model as a valid request's do.

        Raises GeneralFailure for a value that breaks a rule of its operation.
        """
        tensors: list[Tensor | None] = list(self._model.tensors)
        for tensor, data in zip(self._declared_inputs, inputs, strict=True):
            index = tensor.index
            tensors[index] = (
                None if data is None else Tensor(index, tensor.operand, data.shape, data)
            )
        outputs = self._model.model.output_indexes
        buffers = dict(zip(outputs, output_buffers, strict=True)) if output_buffers else {}
        self.run_steps(tensors, buffers)
        return [tensors[index].data for index in outputs]  # type: ignore[union-attr]  # All are set.

    @np.errstate(all="ignore")  # Infinities and NaNs are results like any other.
    def run_steps(self, tensors: list[Tensor | None], buffers: OutputBuffers) -> None:
        """Adds the outputs to `tensors`, a copy of the model's in which the inputs have values.

        A driver that keeps its inputs and outputs on a device calls this in place of `run`.
        """
        check_budget, running = budgets.get().check, progress.get().operation
        claim = None if self._is_claimed_ahead else current_claim.get()
        held_outside = claim.held if claim else 0
        for label, step in self._steps:
            check_budget()
            running[:] = label
            try:
                step.run(tensors, buffers, claim)
            except RuleViolation as violation:
                raise GeneralFailure(step.node.explain(violation)) from None
            except _OutOfMemory:  # A subgraph's, which has its place already.
                raise
            except MemoryError:
                raise _OutOfMemory(f"{step.node}: out of memory") from None
            if claim:
                claim.held += stored_bytes(tensors[index] for index in step.outputs)
                claim.held -= stored_bytes(tensors[index] for index in step.frees)
            for index in step.frees:
                tensors[index] = None
        running[:] = NO_LABEL
        if claim:
            claim.held = held_outside


class _OutOfMemory(GeneralFailure, MemoryError):
    """Still a MemoryError, so that a driver can give it another status."""


def _plan(
    model: ValidModel, compiler: _Compiler, subgraphs: _Runners
) -> Iterator[tuple[bytes, OperationStep | GroupStep]]:
    """Yields each step with its label, and adds a runner to `subgraphs` for each graph called."""
    freed, check_budget, running = last_uses(model), budgets.get().check, progress.get().operation
    where = "" if model.index is None else f" of subgraph {model.index}"
    for nodes in _split(model, compiler):
        node = nodes[0]
        frees, is_inferred = freed[node.index], node in model.inferred
        check_budget()
        name = node if len(nodes) == 1 else f"operations {node.index} to {nodes[-1].index}"
        running[:] = label = label_of(f"{name}{where}")
        if graphs := node.subgraphs:
            for graph in graphs.values():
                if graph not in subgraphs:
                    subgraphs[graph] = GraphRunner(graph, compiler, _subgraphs=subgraphs)
            calls = {name: _Subgraph(node, name, subgraphs[each]) for name, each in graphs.items()}
            flow = _ControlFlowCompiler(compiler, calls)
            yield label, OperationStep(node, frees, flow, is_inferred)
        elif isinstance(compiler, GroupCompiler):
            dead = {index for each in nodes for index in freed[each.index]}
            yield label, GroupStep(nodes, dead, compiler)
        else:
            yield label, OperationStep(node, frees, compiler, is_inferred)
    running[:] = NO_LABEL


def _split(model: ValidModel, compiler: _Compiler) -> list[list[Node]]:
    """Returns the operations of each step. An IF or a WHILE is always alone in its step."""
    if not isinstance(compiler, GroupCompiler):
        return [[node] for node in model.nodes]
    groups: list[list[Node]] = []
    written: set[int] = set()
    total = 0
    for node in stoppable(model.nodes):
        is_open = groups and not groups[-1][0].subgraphs and not node.subgraphs
        total += (work := known_work(node) if node in model.inferred else 0)
        if not is_open or total > _GROUP_WORK or compiler.starts_group(node, written):
            groups.append([])
            written.clear()
            total = work
        groups[-1].append(node)
        written.update(node.operation.outputs)
    return groups


@dataclass(frozen=True)
class _Subgraph:
    """Runs the subgraph `name` of `node`, and adds that place to the message of any error."""

    node: Node
    name: str
    runner: GraphRunner

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        try:
            return self.runner.run(inputs)
        except HalError as error:
            place = f"{self.node}: in {self.name} (subgraph {self.node[self.name].index})"
            raise error.with_message(f"{place}, {error}") from None


class _ControlFlowCompiler(OperationCompiler):
    """Compiles an IF or a WHILE to its definition's kernel, which calls `subgraphs`."""

    takes_any_shape = True

    def __init__(self, compiler: _Compiler, subgraphs: Mapping[str, _Subgraph]) -> None:
        self._wrap, self._subgraphs = compiler.wrap_control_flow, subgraphs
        if isinstance(compiler, OperationCompiler):
            self.max_tensor_bytes = compiler.max_tensor_bytes

    def compile(self, node: Node, tensors: Tensors) -> Kernel:
        names = [name for name in node.wanted_by(node.op.kernel) if name not in self._subgraphs]
        # A loop holds its body's last results while the body computes the next.
        body = node.subgraphs.get("body_model")
        carried = stored_bytes(body.outputs) if body else 0

        def kernel(tensors: Tensors, buffers: OutputBuffers) -> list[Array]:
            arguments = {name: node.argument(name, tensors) for name in names}
            with working_memory(carried, str(node)):
                results: list[Array] = node.op.kernel(**arguments, **self._subgraphs)
            return results

        return self._wrap(node, kernel)
