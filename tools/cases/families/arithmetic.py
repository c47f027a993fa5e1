"""ADD, SUB, MUL and DIV."""

import itertools
import operator
from collections.abc import Iterator

from nnhal.client.cases import Case
from tools.cases.families._formulas import NONE, RELU, RELU1, RELU6, activation
from tools.cases.families._one_operation import finish, refused, start
from tools.cases.graph import FLOAT16, FLOAT32, quant8

FORMULAS = {"ADD": operator.add, "SUB": operator.sub, "MUL": operator.mul, "DIV": operator.truediv}
# The kinds of x, y and the output.
KINDS = {
    "float32": (FLOAT32,) * 3,
    "relaxed": (FLOAT32,) * 3,
    "float16": (FLOAT16,) * 3,
    "quant8": (quant8(0.033, 121), quant8(0.027, 140), quant8(0.071, 109)),
}
SETUPS = {
    "same_shape": ((2, 3, 4, 5), (2, 3, 4, 5), NONE),
    "broadcast_both_relu": ((2, 1, 4, 1), (3, 1, 5), RELU),
    "one_value_relu1": ((4, 7), (1,), RELU1),
    "lower_rank_first_relu6": ((6,), (3, 2, 6), RELU6),
}


def cases() -> Iterator[Case]:
    for name, label, setup in itertools.product(FORMULAS, KINDS, SETUPS):
        if (name, label) != ("DIV", "quant8") and (label != "relaxed" or setup == "same_shape"):
            yield ordinary(name, label, setup)
    yield from map(distant_scales, ("ADD", "SUB", "MUL"))
    yield from illegal()


def ordinary(name: str, label: str, setup: str) -> Case:
    (x_kind, y_kind, output_kind), (x_shape, y_shape, code) = KINDS[label], SETUPS[setup]
    graph = start(name, label, setup)
    xs = graph.random(*x_shape, low=-4, high=4)
    ys = graph.rng.choice([-1, 1], y_shape) * graph.random(*y_shape, low=0.5, high=3)
    if code == RELU6:  # One result above 6 for each of the four operations.
        xs[0], ys[:, 0, 0] = 3.9, (2.9, -2.9, 0.55)
    x = graph.input(x_kind, xs)
    y = (graph.constant if ys.size == 1 else graph.input)(y_kind, ys)
    expected = activation(FORMULAS[name](x.real, y.real), code)
    return finish(graph, name, [x, y, code], output_kind, expected)


def distant_scales(name: str) -> Case:
    """Tests that rescaling keeps the finer input's precision, and saturates at both ends."""
    graph = start(name, "quant8", "distant_scales_saturate")
    x = graph.input(quant8(0.5, 3), [[-1.5], [-0.5], [0], [0.5], [1], [3], [120]])
    y = graph.input(quant8(0.007, 200), graph.random(9, low=-1.4, high=0.38))
    return finish(graph, name, [x, y, NONE], quant8(0.011, 90), FORMULAS[name](x.real, y.real))


def illegal() -> Iterator[Case]:
    for name in FORMULAS:
        graph = start(name, "float32", "shapes_do_not_broadcast")
        x, y = (graph.input(FLOAT32, graph.random(2, extent)) for extent in (6, 3))
        yield refused(graph, name, [x, y, NONE], FLOAT32, (2, 6))
    graph = start("MUL", "quant8", "output_scale_too_small")
    x, y = (graph.input(quant8(0.5, 128), graph.random(2, 3)) for _ in range(2))
    yield refused(graph, "MUL", [x, y, NONE], quant8(0.125, 128), (2, 3))
