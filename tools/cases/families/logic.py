"""The comparisons, LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT and SELECT."""

import itertools
import operator
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Shape
from tools.cases.families._one_operation import FLOATS, finish, refused, start
from tools.cases.graph import BOOL8, FLOAT32, INT32, Graph, Kind, Value, quant8

COMPARISONS = {
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
}
CONNECTIVES = {"LOGICAL_AND": lambda x, y: x and y, "LOGICAL_OR": lambda x, y: x or y}
# The kinds of x and y. Scales that are powers of two make equal real values exactly equal.
KINDS = {label: (kind, kind) for label, kind in FLOATS.items()} | {
    "int32": (INT32, INT32),
    "quant8": (quant8(0.25, 121), quant8(0.0625, 140)),
    "bool8": (BOOL8, BOOL8),
}
# Few values, so that ties are common. Some neighbours are equal in any narrower type.
VALUES = {
    "float32": [-1.5, 0, 0.25, 1, 1.0001],
    "int32": [1 - 2**31, -3, 0, 2**30, 2**30 + 1],
    "bool8": [0, 1],
}
HALF_PRECISION_VALUES = [-1.5, -0.25, 0, 0.25, 2]
PAIRS = {
    "same_shape": ((3, 4, 5), (3, 4, 5)),
    "broadcast_both_rank5": ((2, 1, 3, 1, 2), (2, 1, 4, 1)),
}


def cases() -> Iterator[Case]:
    for name, label, what in itertools.product(COMPARISONS, KINDS, PAIRS):
        if label != "relaxed" or what == "same_shape":
            yield predicate(name, label, what)
    for name, what in itertools.product(CONNECTIVES, PAIRS):
        yield predicate(name, "bool8", what)
    for what, shape in {"rank1": (11,), "rank5": (2, 3, 1, 4, 2)}.items():
        graph = start("LOGICAL_NOT", "bool8", what)
        x = drawn(graph, BOOL8, [0, 1], shape)
        yield finish(graph, "LOGICAL_NOT", [x], BOOL8, 1 - x.real)
    yield from (select(label) for label in KINDS if label != "bool8")
    graph = start("SELECT", "float32", "shapes_differ")
    condition = drawn(graph, BOOL8, [0, 1], (2, 3))
    x, y = (graph.input(FLOAT32, graph.random(*shape)) for shape in ((2, 3), (3, 2)))
    yield refused(graph, "SELECT", [condition, x, y], FLOAT32, (2, 3))


def drawn(graph: Graph, kind: Kind, values: list[float], shape: Shape) -> Value:
    """Adds an input that holds each of `values` about equally often."""
    return graph.input(kind, graph.rng.permuted(np.resize(values, shape)))


def predicate(name: str, label: str, what: str) -> Case:
    graph = start(name, label, what)
    x, y = (
        drawn(graph, kind, VALUES.get(label, HALF_PRECISION_VALUES), shape)
        for kind, shape in zip(KINDS[label], PAIRS[what], strict=True)
    )
    formula = np.vectorize((COMPARISONS | CONNECTIVES)[name])
    return finish(graph, name, [x, y], BOOL8, formula(x.real, y.real))


def select(label: str) -> Case:
    graph = start("SELECT", label, "rank5")
    shape, bound = (2, 3, 1, 4, 2), 2**30 if label == "int32" else 7
    condition = drawn(graph, BOOL8, [0, 1], shape)
    x, y = (
        graph.input(kind, graph.random(*shape, low=-bound, high=bound)) for kind in KINDS[label]
    )
    expected = condition.real * x.real + (1 - condition.real) * y.real
    output_kind = quant8(0.047, 131) if label == "quant8" else x.kind
    return finish(graph, "SELECT", [condition, x, y], output_kind, expected)
