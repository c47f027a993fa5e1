"""ELU and HARD_SWISH."""

from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.cases.signed import signed_twin
from tools.cases.families._one_operation import FLOATS, finish, start
from tools.cases.graph import Kind, quant8

RAMP = np.linspace(-5, 7, 120).round(3).reshape(2, 3, 2, 2, 5)
EXTREMES = [-9e3, -200, -20, -3, -0.001, 0, 0.001, 3, 20, 200, 9e3]


def elu(label: str, what: str, values: object, alpha: float) -> Case:
    kind, graph = FLOATS[label], start("ELU", label, what)
    x = graph.input(kind, graph.rng.permuted(values))
    expected = np.where(x.real > 0, x.real, alpha * (np.exp(np.minimum(x.real, 0)) - 1))
    return finish(graph, "ELU", [x, kind.scalar(alpha)], kind, expected)


def hard_swish(label: str, what: str, values: object, kind: Kind, output: Kind) -> Case:
    graph = start("HARD_SWISH", label, what)
    x = graph.input(kind, graph.rng.permuted(values))
    expected = x.real * np.maximum(0, np.minimum(6, x.real + 3)) / 6
    return finish(graph, "HARD_SWISH", [x], output, expected)


def cases() -> Iterator[Case]:
    for label, kind in FLOATS.items():
        yield elu(label, "rank5", RAMP, 1.75)
        yield hard_swish(label, "rank5", RAMP, kind, kind)
        if label != "relaxed":
            yield elu(label, "extremes", EXTREMES, 0.25)
            yield hard_swish(label, "extremes", EXTREMES, kind, kind)
    kind = quant8(0.047, 117)
    for what, output in {"every_value": kind, "rescaled": quant8(0.019, 23)}.items():
        case = hard_swish("quant8", what, kind.load(np.arange(256)), kind, output)
        yield from (case, signed_twin(case))
