"""Joining steps into a case that every correct device passes."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnhal.client.cases import Case, Expected, Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.vts.graphs.draw import Dice
from nnhal.client.vts.graphs.recipes import RECIPES
from nnhal.client.vts.graphs.steps import MAX_ELEMENTS, Assembly, Step, demand, tensors_in
from nnhal.client.vts.graphs.tiers import EXACT, Tier, is_half
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array, Model
from nnhal.common.model.quantization import saturate
from nnhal.common.model.tensor import Tensor

SMALL_GRAPH, LARGE_GRAPH = 5, 40
GRAPH_ELEMENTS = MAX_ELEMENTS // 8
_MARGIN = 0.4
# Android's tests do not judge larger expectations.
_LARGEST_VALUE = 100
# The shares of an operation's quantized results that its shadow makes one lower, and one higher.
_LOWER, _HIGHER = 0.1, 0.03
# Android's own MEAN truncates.
_LOWER_IN_MEAN = 0.5


class Graph:
    """Steps in execution order. A result that no step reads is a model output.

    Each result has a shadow: the same value, computed with rounding errors added at each
    operation. A step is accepted only if its shadow is well within the tolerance.
    """

    def __init__(self, relaxed: bool) -> None:
        self.steps: list[Step] = []
        self.relaxed = relaxed
        self._shadows: dict[Tensor, Array] = {}
        self._ancestors: dict[Tensor, frozenset[Step]] = {}

    @property
    def outputs(self) -> list[Tensor]:
        read = {tensor for step in self.steps for tensor in step.inputs}
        return [t for step in self.steps for t in step.outputs if t not in read]

    def ancestors(self, step: Step) -> frozenset[Step]:
        """Returns `step` and all steps on whose results it depends."""
        return frozenset([step]).union(*(self._ancestors.get(t, ()) for t in step.inputs))

    def tolerance(self, step: Step, output: Tensor) -> Tolerance:
        """Returns an output's tolerance, which depends on how many operations lead to it."""
        if step.judged[output] == "hits":
            return EXACT
        count = len(self.ancestors(step))
        tier = Tier.SMALL_GRAPH if count <= SMALL_GRAPH else Tier.LARGE_GRAPH
        return (_tier(step) if count == 1 else tier).tolerance(output.type, self.relaxed)

    def add(self, step: Step) -> None:
        """Appends a step. Raises Unfit instead if a correct device might then fail."""
        ancestors = self.ancestors(step)
        self._shadows |= self._checked_shadows(step, len(ancestors) > 1)
        self.steps.append(step)
        self._ancestors |= dict.fromkeys(step.outputs, ancestors)

    def _checked_shadows(self, step: Step, is_later: bool) -> dict[Tensor, Array]:
        safe = RECIPES[step.op.name].safe
        demand(not safe or safe(step), "too near a point where rounding matters")
        for output in step.judged:
            if output.dtype.kind == "f":
                demand(np.abs(output.data).max() <= _LARGEST_VALUE, "a result is too large")
        results = [output.data for output in step.outputs]
        if is_later:
            results = step.executor.run([self._shadows.get(t, t.data) for t in step.inputs])
        shadows = dict(zip(step.outputs, results, strict=True))
        for output in step.judged if not RECIPES[step.op.name].alone else ():
            if _tier(step) is not Tier.STRICT:
                shadows[output] = self._misrounded(step, output, shadows[output])
            if is_later:
                tolerance = _share_of(self.tolerance(step, output), _MARGIN)
                drift = values_mismatch(shadows[output], output.data, tolerance)
                demand(not drift, "rounding errors grow too large")
        return shadows

    def case(self, name: str) -> Case:
        """Returns the graph as a case, labelled with the oldest version that accepts it."""
        model, inputs, version = self._assembled()
        if self.relaxed:
            model, version = replace(model, relaxed=True), max(version, Version.V1_1)
        steps = {output: step for step in self.steps for output in step.outputs}
        expected = [
            Expected.of(output.data, self.tolerance(steps[output], output))
            if output in steps[output].judged
            else replace(Expected.of(output.data), ignored=True)
            for output in self.outputs
        ]
        return Case(name, version, model, tuple(t.data for t in inputs), tuple(expected))

    def _assembled(self) -> tuple[Model, Sequence[Tensor], Version]:
        """Returns the model, its inputs, and the oldest version that accepts it."""
        if len(self.steps) == 1:
            return self.steps[0].model, self.steps[0].inputs, self.steps[0].version
        assembly = Assembly()
        for step in self.steps:
            assembly.connect(step.op, step.arguments, step.outputs)
        model = assembly.builder.finish(*(assembly.values[output] for output in self.outputs))
        return model, assembly.inputs, assembly.builder.version

    def _misrounded(self, step: Step, output: Tensor, values: Array) -> Array:
        noise = np.resize(_noise(len(self.steps)), values.shape)
        if output.is_quantized:
            lower = _LOWER_IN_MEAN if step.op.name == "MEAN" else _LOWER
            moved = values.astype(np.int32) - (noise < lower) + (noise > 1 - _HIGHER)
            return saturate(moved, output.dtype)
        if output.dtype.kind != "f":
            return values
        # A sum's error follows the size of its terms, not that of its result.
        sizes = np.abs(values, dtype=np.float64)
        unit = np.finfo(np.float16 if is_half(output.type, self.relaxed) else np.float32).eps
        errors = (4 * noise - 2) * float(unit) * (sizes + sizes.mean())
        return np.asarray(values + errors, output.dtype)


def gains_from_bounds(case: Case) -> bool:
    """Returns whether a derived bound is likely to be much tighter than the case's tiers.

    Through many operations, the worst case of the errors outgrows the values.
    """
    tiers = {RECIPES[operation.type.name].tier for operation in case.model.operations}
    is_loose = not tiers.isdisjoint([Tier.RELAXED, Tier.CONVOLUTION])
    return is_loose and len(case.model.operations) <= SMALL_GRAPH


@functools.cache
def _noise(position: int) -> Array:
    """Returns the numbers that decide how the step at this position of any graph misrounds."""
    return Dice(str(position)).uniform(0, 1, [GRAPH_ELEMENTS])


def _tier(step: Step) -> Tier:
    """Returns the tolerance tier of an operation on its own."""
    recipe = RECIPES[step.op.name]
    tensors: Sequence[Tensor] = [*tensors_in(step.arguments), *step.outputs]
    quantizations = {(t.scale, t.zero_point) for t in tensors if t.is_quantized}
    return Tier.MEDIUM if recipe.rescales and len(quantizations) > 1 else recipe.tier


def _share_of(tolerance: Tolerance, share: float) -> Tolerance:
    return Tolerance(
        tolerance.atol * share,
        tolerance.rtol * share,
        tolerance.bias * share,
        tolerance.mse * share,
    )
