"""ARGMAX, ARGMIN and TOPK_V2."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array, Shape
from tools.cases.families._one_operation import FLOATS, finish, is_relaxed, refused, start
from tools.cases.graph import FLOAT32, INT32, Graph, Value, quant8

KINDS = FLOATS | {"int32": INT32, "quant8": quant8(0.125, 119)}
EXTREMES = {"ARGMAX": max, "ARGMIN": min}
# A shape and an axis.
AXES = {
    "inner_axis": ((2, 5, 3, 4), 1),
    "rank5_negative_axis": ((2, 1, 3, 2, 6), -1),
    "rank1": ((17,), 0),
}
# A shape, k, and how many different values there are.
TOPS = {"distinct": ((2, 3, 11), 4, 66), "ties": ((3, 12), 7, 4), "whole_row": ((9,), 9, 9)}


def cases() -> Iterator[Case]:
    for name, label, what in itertools.product(EXTREMES, KINDS, AXES):
        if label != "relaxed" or what == "inner_axis":
            yield position(name, label, what)
    for name in EXTREMES:
        graph = start(name, "float32", "axis_out_of_range")
        yield refused(graph, name, [graph.input(FLOAT32, graph.random(2, 3)), 2], INT32, (3,))
    for label, what in itertools.product(KINDS, TOPS):
        if label != "relaxed" or what == "distinct":
            yield top(label, what)


def levels(graph: Graph, label: str, shape: Shape, count: int) -> Value:
    """Adds an input of `count` different values. As float32, the int32 ones would be equal."""
    steps = graph.rng.permuted(np.resize(np.arange(count) - count // 2, shape))
    return graph.input(KINDS[label], steps + 2**30 if label == "int32" else steps / 8)


def position(name: str, label: str, what: str) -> Case:
    """Returns a case without ties, as the specification does not say which index wins one."""
    shape, axis = AXES[what]
    graph = start(name, label, what)
    x = levels(graph, label, shape, math.prod(shape))
    found = np.apply_along_axis(lambda row: list(row).index(EXTREMES[name](row)), axis, x.real)
    return finish(graph, name, [x, axis], INT32, np.atleast_1d(found))


def top(label: str, what: str) -> Case:
    shape, k, count = TOPS[what]
    graph = start("TOPK_V2", label, what)
    x = levels(graph, label, shape, count)

    def best(row: Array, part: int) -> list[float]:
        pairs = sorted(((value, at) for at, value in enumerate(row)), reverse=True)
        return [pair[part] for pair in pairs[:k]]

    values, indices = (np.apply_along_axis(best, -1, x.real, part) for part in (0, 1))
    graph.operation("TOPK_V2", [x, k], [graph.output(x.kind, values), graph.output(INT32, indices)])
    return graph.case(relaxed=is_relaxed(graph))
