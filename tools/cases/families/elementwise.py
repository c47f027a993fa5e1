"""FLOOR, ABS, NEG, EXP, LOG, SQRT, RSQRT, SIN, POW, MAXIMUM and MINIMUM."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from tools.cases.families._one_operation import FLOATS, finish, refused, start
from tools.cases.graph import FLOAT32, INT32, quant8

# Each formula, and the range of its inputs.
UNARY = {
    "ABS": (abs, -9, 9),
    "NEG": (lambda x: -x, -9, 9),
    "EXP": (math.exp, -3, 3),
    "LOG": (math.log, 0.02, 9),
    "SQRT": (math.sqrt, 0.02, 30),
    "RSQRT": (lambda x: x**-0.5, 0.02, 9),
    "SIN": (math.sin, -4, 4),
}
SHAPES = {"rank1": (23,), "rank5": (2, 3, 1, 4, 2)}
PAIRS = {
    "same_shape": ((3, 4, 5), (3, 4, 5)),
    "broadcast_both_rank5": ((2, 1, 3, 1, 4), (2, 1, 5, 1)),
}
EXTREMES = {"MAXIMUM": max, "MINIMUM": min}
# The kinds of x, y and the output.
EXTREME_KINDS = {label: (kind,) * 3 for label, kind in FLOATS.items()} | {
    "int32": (INT32,) * 3,
    "quant8": (quant8(0.033, 121), quant8(0.021, 140), quant8(0.019, 109)),
}


def cases() -> Iterator[Case]:
    yield from map(floor, FLOATS)
    for name, label, what in itertools.product(UNARY, FLOATS, SHAPES):
        if label != "relaxed" or what == "rank1":
            formula, low, high = UNARY[name]
            graph = start(name, label, what)
            x = graph.input(FLOATS[label], graph.random(*SHAPES[what], low=low, high=high))
            yield finish(graph, name, [x], x.kind, np.vectorize(formula)(x.real))
    graph = start("NEG", "int32", "beyond_float32")
    x = graph.input(INT32, [[0, 1, -7], [2**24 + 1, 2**31 - 1, 1 - 2**31]])
    yield finish(graph, "NEG", [x], INT32, -x.real)
    yield from powers()
    for name, label, what in itertools.product(EXTREMES, EXTREME_KINDS, PAIRS):
        if label != "relaxed" or what == "same_shape":
            yield extreme(name, label, what)
    for name in ("POW", *EXTREMES):
        graph = start(name, "float32", "shapes_do_not_broadcast")
        x, y = (graph.input(FLOAT32, graph.random(2, extent, low=1)) for extent in (6, 3))
        yield refused(graph, name, [x, y], FLOAT32, (2, 6))


def floor(label: str) -> Case:
    graph = start("FLOOR", label, "both_signs")
    shape = (2, 3, 4, 2)
    values = graph.rng.integers(-9, 9, shape) + graph.rng.choice([0, 0.1, 0.5, 0.9], shape)
    x = graph.input(FLOATS[label], values)
    return finish(graph, "FLOOR", [x], x.kind, np.vectorize(math.floor)(x.real))


def powers() -> Iterator[Case]:
    for label, kind in FLOATS.items():
        for what, (x_shape, y_shape) in PAIRS.items():
            if label != "relaxed" or what == "same_shape":
                graph = start("POW", label, what)
                x = graph.input(kind, graph.random(*x_shape, low=0.4, high=3))
                y = graph.input(kind, graph.random(*y_shape))
                yield finish(graph, "POW", [x, y], kind, np.vectorize(math.pow)(x.real, y.real))
        if label != "relaxed":  # exp(y * log(x)) fails here.
            graph = start("POW", label, "negative_base")
            x = graph.input(kind, [[-2.5], [-1], [-0.75], [1.5]])
            y = graph.constant(kind, [-2, -1, 0, 1, 2, 3])
            yield finish(graph, "POW", [x, y], kind, np.vectorize(math.pow)(x.real, y.real))


def extreme(name: str, label: str, what: str) -> Case:
    x_kind, y_kind, output_kind = EXTREME_KINDS[label]
    graph = start(name, label, what)
    bound = 2**30 if label == "int32" else 3
    x, y = (
        graph.input(kind, graph.random(*shape, low=-bound, high=bound))
        for kind, shape in zip((x_kind, y_kind), PAIRS[what], strict=True)
    )
    return finish(graph, name, [x, y], output_kind, np.vectorize(EXTREMES[name])(x.real, y.real))
