"""Making a failing case smaller, without making it one that a correct device fails."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.cases.bounds import Unbounded, bounded_case
from nnhal.client.vts.graphs.cropping import axis_groups, cropped
from nnhal.client.vts.graphs.graph import Graph
from nnhal.client.vts.graphs.recipes import RECIPES
from nnhal.client.vts.graphs.steps import (
    MAX_ELEMENTS,
    Step,
    Unfit,
    demand,
    specs_of,
    substituted,
    tensor_of,
    tensors_in,
)
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.validation.models import validate_model

# Looser than in generation, so that unlucky rounding errors do not reject part of a good graph.
_MARGIN = 0.6
_Changes: TypeAlias = Mapping[Tensor, Tensor]


class _BudgetSpent(Exception):
    pass


def shrink(case: Case, fails: Callable[[Case], bool], budget: int, bounded: bool = False) -> Case:
    """Returns a smaller case of the same name that still `fails`, or else `case` itself.

    `case` is assumed to fail. `fails` is called at most `budget` times. The smaller cases have
    derived bounds if `bounded`, and otherwise tiers.
    """
    search = _Search(case, fails, budget, bounded)
    with suppress(_BudgetSpent, Unfit, InvalidModel, NotKnownYet):
        search.steps = _steps_of(case)
        if len(search.steps) > 1 and not search.isolate():
            search.drop_steps()
        while search.crop():
            pass
        search.simplify()
    return search.best


class _Search:
    def __init__(
        self, case: Case, fails: Callable[[Case], bool], budget: int, bounded: bool
    ) -> None:
        self.best = self._original = case
        self.steps: Sequence[Step] = ()
        self._fails, self._budget = fails, budget
        self._relaxed, self._bounded = case.model.relaxed, bounded

    def isolate(self) -> bool:
        """Looks for one operation that fails when given the reference's intermediate values.

        It bisects: half of the suspects run in one model, unconnected, each with its own
        tolerance.
        """
        suspects = []
        for step in self.steps:
            with suppress(Unfit):
                suspects += self._graph([[step]]).steps
        while len(suspects) > 1:
            half = len(suspects) // 2
            guilty = self._failing([[step] for step in suspects[:half]])
            suspects = suspects[:half] if guilty else suspects[half:]
        return bool(suspects) and self._adopt(suspects)

    def drop_steps(self) -> None:
        """Removes ever shorter runs of operations, and makes their results model inputs."""
        length = len(self.steps) // 2
        while length:
            steps, runs = self.steps, range(0, len(self.steps), length)
            rests = ([*steps[:at], *steps[at + length :]] for at in reversed(runs))
            dropped = any(self._adopt(rest) for rest in rests)
            length = min(length if dropped else length // 2, len(self.steps) // 2)

    def crop(self) -> bool:
        """Tries once to shorten each dimension. Returns whether any became shorter."""
        before, position = self.best, 0
        while position < len(groups := axis_groups(_given(self.steps))):
            extent, axes = groups[position]
            lengths = sorted({1, (extent + 3) // 4, (extent + 1) // 2})
            any(self._adopt(self.steps, cropped(axes, length, extent)) for length in lengths)
            position += 1
        return self.best is not before

    def simplify(self) -> None:
        """Drops fused activations, and makes each tensor zero or else rounds it."""
        if any(RECIPES[step.op.name].alone for step in self.steps):
            return
        for position in range(len(self.steps)):
            steps = list(self.steps)
            if (step := steps[position]).arguments.get("activation"):
                steps[position] = replace(step, arguments={**step.arguments, "activation": 0})
                self._adopt(steps)
        for position in range(len(_given(self.steps))):
            tensor = _given(self.steps)[position]
            any(self._adopt(self.steps, {tensor: plain}) for plain in _plainer(tensor))

    def _adopt(self, steps: Sequence[Step], changes: _Changes | None = None) -> bool:
        if found := self._failing([steps], changes):
            self.steps, self.best = found
        return bool(found)

    def _failing(
        self, parts: Iterable[Sequence[Step]], changes: _Changes | None = None
    ) -> tuple[Sequence[Step], Case] | None:
        if self._budget <= 0:
            raise _BudgetSpent
        try:
            graph = self._graph(parts, changes)
            case = graph.case(self._original.name)
            if self._bounded:
                case = replace(
                    case, outputs=bounded_case(case.name, case.model, case.inputs).outputs
                )
        except (Unfit, Unbounded):
            return None
        if case.version > self._original.version or not case.inputs:
            return None
        self._budget -= 1
        return (graph.steps, case) if self._fails(case) else None

    def _graph(self, parts: Iterable[Sequence[Step]], changes: _Changes | None = None) -> Graph:
        """Runs each part again in a new graph. What a part reads from outside becomes an input."""
        graph = Graph(self._relaxed, None if self._bounded else _MARGIN)
        for steps in parts:
            sources = {old: (changes or {}).get(old, old) for old in _given(steps)}
            new = {old: tensor_of(t.operand, t.data, self._relaxed) for old, t in sources.items()}
            for old in steps:
                arguments = substituted(old.arguments, new)
                most = max(MAX_ELEMENTS, *(output.size for output in old.outputs))
                step = Step.run(old.op, arguments, specs_of(old.outputs), most)
                graph.add(replace(step, exposed=old.exposed))
                new.update(zip(old.outputs, step.outputs, strict=True))
        return graph


def _steps_of(case: Case) -> list[Step]:
    valid = validate_model(case.model)
    demand(not case.expect_failure and not valid.undefined, "no values to expect")
    tensors: list[Any] = list(valid.tensors)
    for index, values in zip(case.model.input_indexes, case.inputs, strict=True):
        tensors[index] = None if values is None else tensors[index].holding(values)
    read = {index for operation in case.model.operations for index in operation.inputs}
    exposed = read.intersection(case.model.output_indexes)
    steps = []
    for node in valid.nodes:
        demand(node.op.name in RECIPES, "no tier is known")
        arguments = {param.name: node.argument(param.name, tensors) for param in node.input_params}
        step = Step.run(node.op, arguments, specs_of(node.outputs))
        steps.append(replace(step, exposed=not exposed.isdisjoint(node.operation.outputs)))
        for index, output in zip(node.operation.outputs, steps[-1].outputs, strict=True):
            tensors[index] = output
    return steps


def _given(steps: Sequence[Step]) -> list[Tensor]:
    """Returns the tensors that `steps` read and do not compute."""
    computed = {output for step in steps for output in step.outputs}
    read = dict.fromkeys(tensor for step in steps for tensor in tensors_in(step.arguments))
    return [tensor for tensor in read if tensor not in computed]


def _plainer(tensor: Tensor) -> Iterator[Tensor]:
    """Yields simpler values: zeros, then whole numbers, then quarters. Stops at `tensor`'s own."""
    choices = [np.full(tensor.shape, tensor.zero_point)]
    if tensor.dtype.kind == "f":
        choices += [np.rint(tensor.real * parts) / parts for parts in (1, 4)]
    for values in choices:
        if np.array_equal(values, tensor.data):
            return
        yield tensor_of(tensor.operand, values)
