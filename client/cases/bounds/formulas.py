"""The bounds of element-wise formulas, and of those too long to analyse."""

import functools
import itertools
import math

import numpy as np

from nnhal.client.cases.bounds.choices import is_rescaled
from nnhal.client.cases.bounds.estimate import SIGMAS, SINGLE, Unbounded, farthest, typical
from nnhal.client.cases.bounds.step import Result, Step, wide
from nnhal.common.model.graph import Array
from nnhal.common.operations.error_bound import Formula, UlpsOf
from nnhal.common.operations.op import RuleViolation

_PROBES = 4


def formula(step: Step, bound: Formula) -> list[Result]:
    """Bounds an element-wise operation by its results at the ends of its inputs' ranges."""
    output = step.outputs[0]
    is_whole = output.dtype.kind != "f" and not output.is_quantized
    names = [param.name for param in step.node.input_params if param.is_tensor]
    inputs = [step.estimate(name) for name in names]

    def evaluate(*values: Array) -> Array:
        given = dict(zip(names, map(wide, values), strict=True))
        (results,) = step.evaluate(None, **given)
        return np.floor(results) if is_whole else results

    values = evaluate(*(each.values for each in inputs))
    carried: Array | float = 0.0
    if bound.slope:
        carried = bound.slope * inputs[0].errors
    elif not all(each.is_exact for each in inputs):
        points = []
        for name, each in zip(names, inputs, strict=True):
            ends = [each.values] if each.is_exact else [each.low, each.high]
            if step[name].dtype.kind == "b":
                ends = [np.fmax(each.low, 0), np.fmin(each.high, 1)]
            elif bound.turn is not None and not each.is_exact:
                ends.append(np.clip(bound.turn, *ends))
            points.append(ends)
        carried = farthest(values, *itertools.starmap(evaluate, itertools.product(*points)))
    if is_whole or not (bound.ulps or is_rescaled(step)):
        return [Result(values, carried)]
    sizes = np.abs(values)
    if bound.of is UlpsOf.LARGEST:
        sizes = functools.reduce(np.maximum, (each.largest for each in inputs), sizes)
    elif bound.of is UlpsOf.EXPONENT:
        sizes = sizes * (1 + np.abs(np.log(np.maximum(sizes, step.precision.smallest))))
    # The rounding to the output's type is the first of the ULPs.
    own = step.precision.ulp * np.maximum(bound.ulps * sizes - np.abs(values), 0)
    return [Result(values, carried, own, approximated=bound.approximated)]


def probed(step: Step) -> list[Result]:
    """Bounds an operation by how its results move when its operands are disturbed at random."""
    precision, results = step.precision, step.evaluate()
    terms = max(estimate.values.shape[-1] for estimate in step.inputs.values())
    # As much as a running sum of that many terms rounds each of them.
    share = precision.ulp * math.sqrt(terms)
    sizes = {i: each.errors + share * np.abs(each.values) for i, each in step.inputs.items()}
    random, moved, given = np.random.default_rng(0), [], step.inputs.items()
    trials = [
        {i: each.values + sizes[i] * random.uniform(-1, 1, each.values.shape) for i, each in given}
        for _ in range(_PROBES)
    ]
    if precision is SINGLE:  # An accumulator that truncates shrinks every sum.
        trials.append({i: each.values * (1 - terms * precision.unit / 2) for i, each in given})
    for changed in trials:
        try:
            moved.append(step.evaluate(changed))
        except RuleViolation as violation:
            raise Unbounded(f"after rounding, {step.node.explain(violation)}") from None
    found = []
    for values, *others in zip(results, *moved, strict=True):
        changes = farthest(values, *others)
        # Each of two nested activations may come from a table.
        tables = 2 * precision.tolerance(np.maximum(np.abs(values), typical(values)))
        own = 3 * np.maximum(changes, typical(changes)) + tables
        found.append(Result(values, own=own, own_spread=2 / SIGMAS))
    return found
