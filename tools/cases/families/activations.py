"""RELU, RELU1, RELU6, LOGISTIC, TANH and PRELU."""

import itertools
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from tools.cases.families._formulas import activation
from tools.cases.families._one_operation import FLOATS, finish, refused, start
from tools.cases.graph import quant8

CODES = {"RELU": 1, "RELU1": 2, "RELU6": 3, "TANH": 4, "LOGISTIC": 6}
KINDS = FLOATS | {"quant8": quant8(0.061, 117)}
FIXED_OUTPUTS = {"LOGISTIC": quant8(1 / 256, 0), "TANH": quant8(1 / 128, 128)}
# The shapes of x and alpha.
PRELU_SETUPS = {
    "per_channel": ((2, 3, 4, 5), (1, 1, 5)),
    "alpha_as_input": ((3, 7), (3, 7)),
    "broadcast_both_rank5": ((2, 1, 3, 1, 4), (2, 1, 5, 1)),
}


def cases() -> Iterator[Case]:
    for name in CODES:
        for label in KINDS:
            yield from unary(name, label)
        graph = start(name, "quant8", "wrong_output_quantization")
        x = graph.input(KINDS["quant8"], graph.random(2, 3))
        yield refused(graph, name, [x], quant8(0.25, 7), (2, 3))
    for label, setup in itertools.product(KINDS, PRELU_SETUPS):
        if label != "relaxed" or setup == "per_channel":
            yield prelu(label, setup)


def unary(name: str, label: str) -> Iterator[Case]:
    kind = KINDS[label]

    def case(what: str, values: object) -> Case:
        graph = start(name, label, what)
        x = graph.input(kind, graph.rng.permuted(values))
        output_kind = FIXED_OUTPUTS.get(name, kind) if label == "quant8" else kind
        with np.errstate(over="ignore"):
            return finish(graph, name, [x], output_kind, activation(x.real, CODES[name]))

    yield case("rank4", np.linspace(-7, 8, 120).round(3).reshape(2, 3, 4, 5))
    if label == "quant8":
        yield case("every_value", kind.load(np.arange(256)))
    elif label != "relaxed":
        # A sigmoid or tanh written as a quotient of exponentials overflows on these.
        yield case("extremes", [-6e4, -200, -20, -1, -0.001, 0, 0.001, 1, 6, 20, 200, 6e4])


def prelu(label: str, setup: str) -> Case:
    kinds = (KINDS[label],) * 3
    if label == "quant8":
        kinds = (quant8(0.033, 121), quant8(0.013, 90), quant8(0.047, 140))
    x_shape, alpha_shape = PRELU_SETUPS[setup]
    graph = start("PRELU", label, setup)
    x = graph.input(kinds[0], graph.random(*x_shape, low=-4, high=4))
    add_alpha = graph.input if setup == "alpha_as_input" else graph.constant
    # Slopes above 1 tell PRELU from max(x, alpha * x).
    slopes = np.linspace(-0.9, 1.5, np.prod(alpha_shape)).round(3).reshape(alpha_shape)
    alpha = add_alpha(kinds[1], graph.rng.permuted(slopes))
    expected = np.maximum(x.real, 0) + alpha.real * np.minimum(x.real, 0)
    return finish(graph, "PRELU", [x, alpha], kinds[2], expected)
