"""ADD, SUB, MUL and DIV."""

import itertools
import operator
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from tools.cases.families._formulas import NONE, RELU, RELU1, RELU6, activation
from tools.cases.graph import FLOAT16, FLOAT32, Graph, quant8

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
        if (name, label) == ("DIV", "quant8") or (label == "relaxed" and setup != "same_shape"):
            continue
        (x_kind, y_kind, output_kind), (x_shape, y_shape, code) = KINDS[label], SETUPS[setup]
        graph = Graph(f"{name.lower()}_{label}_{setup}")
        x = graph.input(x_kind, graph.random(*x_shape, low=-4, high=4))
        signs = graph.rng.choice([-1, 1], y_shape)
        add_y = graph.constant if np.prod(y_shape) == 1 else graph.input
        y = add_y(y_kind, signs * graph.random(*y_shape, low=0.5, high=3))
        output = graph.output(output_kind, activation(FORMULAS[name](x.real, y.real), code))
        graph.operation(name, [x, y, code], [output])
        yield graph.case(relaxed=label == "relaxed")
