"""MEAN and the REDUCE operations."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array, Shape
from tools.cases.families._one_operation import FLOATS, finish, refused, start
from tools.cases.graph import BOOL8, INT32, Graph, quant8

WITH_QUANT8 = FLOATS | {"quant8": quant8(0.017, 119)}
# Each formula, and the kinds that it takes.
OPERATIONS = {
    "MEAN": (statistics.fmean, WITH_QUANT8),
    "REDUCE_SUM": (math.fsum, FLOATS),
    "REDUCE_PROD": (math.prod, FLOATS),
    "REDUCE_MAX": (max, WITH_QUANT8),
    "REDUCE_MIN": (min, WITH_QUANT8),
    "REDUCE_ALL": (all, {"bool8": BOOL8}),
    "REDUCE_ANY": (any, {"bool8": BOOL8}),
}
# A shape, the axes and keep_dims.
SETUPS = {
    "spatial_keep_dims": ((2, 3, 4, 5), [1, 2], True),
    "repeated_negative_axes": ((2, 5, 4, 3), [-1, 0, 3, -4], False),
    "every_axis": ((2, 3, 2), [2, 0, 1], False),
    "axes_as_input": ((4, 5, 3), [1], False),
}


def cases() -> Iterator[Case]:
    for name, (formula, kinds) in OPERATIONS.items():
        flag = int if name == "MEAN" else bool
        for label, kind in kinds.items():
            for what in list(SETUPS)[: 1 if label == "relaxed" else None]:
                shape, axes, keep_dims = SETUPS[what]
                graph = start(name, label, what)
                x = graph.input(kind, values_for(graph, name, label, shape, axes))
                add_axes = graph.input if what == "axes_as_input" else graph.constant
                inputs = [x, add_axes(INT32, axes), flag(keep_dims)]
                yield finish(graph, name, inputs, kind, reduced(formula, x.real, axes, keep_dims))
        label, kind = next(iter(kinds.items()))
        graph = start(name, label, "axis_out_of_range")
        inputs = [graph.input(kind, graph.random(2, 3)), graph.constant(INT32, [2]), flag(False)]
        yield refused(graph, name, inputs, kind, (3,))


def groups_of(shape: Shape, axes: list[int]) -> list[list[tuple[int, ...]]]:
    """Returns the positions that go into each result, in the order of the results."""
    kept = [
        axis for axis in range(len(shape)) if axis not in axes and axis - len(shape) not in axes
    ]
    groups = defaultdict(list)
    for position in np.ndindex(shape):
        groups[tuple(position[axis] for axis in kept)].append(position)
    return [groups[key] for key in sorted(groups)]


def reduced(formula: Callable[..., float], x: Array, axes: list[int], keep_dims: bool) -> Array:
    results = [formula([x[at] for at in group]) for group in groups_of(x.shape, axes)]
    shape = []
    for axis, extent in enumerate(x.shape):
        if axis not in axes and axis - x.ndim not in axes:
            shape.append(extent)
        elif keep_dims:
            shape.append(1)
    return np.reshape(results, shape or [1])


def values_for(graph: Graph, name: str, label: str, shape: Shape, axes: list[int]) -> Array:
    if label == "bool8":  # One element decides every other result.
        values = np.full(shape, name == "REDUCE_ALL")
        for group in groups_of(shape, axes)[::2]:
            values[group[graph.rng.integers(len(group))]] ^= True
        return values
    if name == "REDUCE_PROD":
        return graph.rng.choice([-1, 1], shape) * graph.random(*shape, low=0.6, high=1.6)
    values = graph.random(*shape, low=-1, high=1)
    # Some groups lie wholly on one side of zero, which shows a wrong starting value.
    for number, group in enumerate(groups_of(shape, axes)):
        values[tuple(zip(*group, strict=True))] += (1.02, -1.02, 0)[number % 3]
    # Sums of sixteenths are exact in float16, in any order.
    return (values * 16).round() / 16 if label in ("float16", "relaxed") else values.round(3)
