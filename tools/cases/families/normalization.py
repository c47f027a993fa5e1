"""SOFTMAX, LOG_SOFTMAX, and the L2, local response and instance normalizations."""

import itertools
import math
import statistics
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array
from tools.cases.families._one_operation import FLOATS, finish, refused, start
from tools.cases.graph import FLOAT32, quant8

KINDS = FLOATS | {"quant8": quant8(0.027, 119)}
FIXED_OUTPUTS = {"SOFTMAX": quant8(1 / 256, 0), "L2_NORMALIZATION": quant8(1 / 128, 128)}
# A shape and an axis; None leaves the input out.
SETUPS = {
    "rank4": ((2, 3, 2, 7), None),
    "rank2": ((3, 9), None),
    "rank3": ((2, 3, 6), None),
    "rank1": ((11,), None),
    "first_axis": ((6, 2, 3), 0),
    "negative_axis": ((2, 7, 3, 2), -3),
}
LOG_SOFTMAX_SETUPS = {
    "last_axis": ((3, 9), -1),
    "first_axis": ((6, 2, 3), 0),
    "rank5_negative_axis": ((2, 1, 7, 3, 2), -3),
}


def softmax(row: Array, beta: float) -> list[float]:
    return [1 / sum(math.exp(beta * (other - value)) for other in row) for value in row]


def log_softmax(row: Array, beta: float) -> list[float]:
    return [math.log(share) for share in softmax(row, beta)]


def l2(row: Array) -> list[float]:
    return [value / math.hypot(*row) for value in row]


def local_response(row: Array, radius: int, bias: float, alpha: float, beta: float) -> list[float]:
    def squares_near(centre: int) -> float:
        return sum(value**2 for at, value in enumerate(row) if abs(at - centre) <= radius)

    return [value / (bias + alpha * squares_near(at)) ** beta for at, value in enumerate(row)]


# Each formula of one slice, and its scalars.
FORMULAS = {
    "SOFTMAX": (softmax, (0.7,)),
    "LOG_SOFTMAX": (log_softmax, (0.7,)),
    "L2_NORMALIZATION": (l2, ()),
    "LOCAL_RESPONSE_NORMALIZATION": (local_response, (2, 1.5, 0.3, 0.75)),
}


def cases() -> Iterator[Case]:
    for name in FORMULAS:
        setups = LOG_SOFTMAX_SETUPS if name == "LOG_SOFTMAX" else SETUPS
        for label in KINDS if name in FIXED_OUTPUTS else FLOATS:
            for what in list(setups)[: 1 if label == "relaxed" else None]:
                yield along_axis(name, label, what, *setups[what])
        graph = start(name, "float32", "axis_out_of_range")
        x = graph.input(FLOAT32, graph.random(2, 3))
        yield refused(graph, name, [x, *FORMULAS[name][1], 2], FLOAT32, (2, 3))
    # exp() overflows on these unless each slice's own peak is subtracted first.
    offsets = np.array([[95], [-110], [0]])
    for name, label in (("SOFTMAX", "float32"), ("SOFTMAX", "float16"), ("LOG_SOFTMAX", "float32")):
        yield along_axis(name, label, "large_logits", (3, 6), -1, (1.0,), offsets)
    for what, radius in {"radius_0": 0, "radius_beyond_depth": 20}.items():
        scalars = (radius, 0.8, 0.4, 0.5)
        yield along_axis(
            "LOCAL_RESPONSE_NORMALIZATION", "float32", what, (2, 1, 3, 5), None, scalars
        )
    for label, nchw in itertools.product(FLOATS, (False, True)):
        if label != "relaxed" or not nchw:
            yield instance(label, nchw)
    graph = start("SOFTMAX", "float32", "negative_beta")
    yield refused(
        graph, "SOFTMAX", [graph.input(FLOAT32, graph.random(2, 3)), -1.0], FLOAT32, (2, 3)
    )


def along_axis(
    name: str,
    label: str,
    what: str,
    shape: tuple[int, ...],
    axis: int | None,
    scalars: tuple[float, ...] | None = None,
    offsets: Array | float = 0.0,
) -> Case:
    kind, (formula, usual) = KINDS[label], FORMULAS[name]
    graph = start(name, label, what)
    x = graph.input(kind, graph.random(*shape, low=-3, high=3) + offsets)
    inputs = [value if isinstance(value, int) else kind.scalar(value) for value in scalars or usual]
    expected = np.apply_along_axis(
        formula, -1 if axis is None else axis, x.real, *map(float, inputs)
    )
    if axis is not None:
        inputs.append(axis)
    output_kind = FIXED_OUTPUTS[name] if label == "quant8" else kind
    return finish(graph, name, [x, *inputs], output_kind, expected)


def instance(label: str, nchw: bool) -> Case:
    kind = FLOATS[label]
    graph = start("INSTANCE_NORMALIZATION", label, "nchw" if nchw else "nhwc")
    planes = graph.random(2, 5, 3, 4) * graph.random(2, 5, 1, 1, low=0.5, high=1.5)
    planes = (planes + graph.random(2, 5, 1, 1, low=-0.5, high=0.5)).round(3)
    x = graph.input(kind, planes if nchw else planes.transpose(0, 2, 3, 1))
    # An epsilon this large shows whether it is added inside the root.
    scalars = [kind.scalar(value) for value in (1.3, -0.4, 0.2)]
    gamma, beta, epsilon = map(float, scalars)
    expected = np.empty(x.real.shape)
    for image, channel in itertools.product(range(2), range(5)):
        at = np.s_[image, channel] if nchw else np.s_[image, :, :, channel]
        cells = x.real[at].ravel().tolist()
        spread = math.sqrt(statistics.pvariance(cells) + epsilon)
        expected[at] = (x.real[at] - statistics.fmean(cells)) * gamma / spread + beta
    return finish(graph, "INSTANCE_NORMALIZATION", [x, *scalars, nchw], kind, expected)
