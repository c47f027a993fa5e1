"""ADD, SUB, MUL, DIV and ABS on int32."""

import operator
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.operations.aliases import V1_3
from tools.cases.families._formulas import NONE, RELU
from tools.cases.families._one_operation import finish, refused, start
from tools.cases.graph import INT32

FORMULAS = {"ADD": operator.add, "SUB": operator.sub, "MUL": operator.mul, "DIV": operator.floordiv}
# The shapes of x and y, and a bound on x. float32 cannot hold the larger values.
SETUPS = {"broadcast_both": ((2, 1, 4, 1), (3, 1, 5), 40), "large": ((3, 7), (3, 7), 2 * 10**8)}


def cases() -> Iterator[Case]:
    for name, formula in FORMULAS.items():
        for setup, (x_shape, y_shape, bound) in SETUPS.items():
            graph = start(name, "int32", setup)
            xs = graph.rng.integers(-bound, bound, x_shape)
            ys = graph.rng.choice([-9, -4, -3, -1, 1, 2, 5, 7], y_shape)
            y = (graph.constant if setup == "large" else graph.input)(INT32, ys)
            yield finish(graph, name, [graph.input(INT32, xs), y, NONE], INT32, formula(xs, ys))
        graph = start(name, "int32", "with_an_activation")
        x, y = (graph.input(INT32, values) for values in ([4, -6], [2, 3]))
        yield refused(graph, name, [x, y, RELU], INT32, (2,), V1_3)
    graph = start("ABS", "int32", "large_rank5")
    xs = graph.rng.integers(-(2**31) + 1, 2**31, (2, 1, 3, 2, 2))
    yield finish(graph, "ABS", [graph.input(INT32, xs)], INT32, np.abs(xs))
