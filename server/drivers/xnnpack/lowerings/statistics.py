"""Reductions, normalizations and rankings."""

import numpy as np

from nnhal.common.enums import PaddingCode
from nnhal.common.flatbuffer.extra import schema
from nnhal.server.drivers.xnnpack.graph import (
    BOOL,
    INT32,
    Graph,
    Value,
    around,
    floats,
    integers,
)
from nnhal.server.drivers.xnnpack.lowerings.layers import convolve
from nnhal.server.drivers.xnnpack.lowerings.lowering import lowers
from nnhal.server.drivers.xnnpack.lowerings.movement import listed

_SMALLEST_NORM = 1e-6


@lowers(
    "MEAN:",
    "REDUCE_ALL:",
    "REDUCE_ANY:",
    "REDUCE_MAX:",
    "REDUCE_MIN:",
    "REDUCE_SUM:SUM",
    fixed=("axes",),
)
def reduce(name: str, graph: Graph, x: Value, axes: Value) -> Value:
    return graph.reduce(name, x, listed(axes))


@lowers("REDUCE_PROD", fixed=("axes",))
def product(graph: Graph, x: Value, axes: Value) -> Value:
    """A factor of 0 gives 0, even where the others overflow."""
    result = graph.reduce("REDUCE_PROD", x, listed(axes))
    has_zero = graph.reduce(
        "REDUCE_ANY", graph.binary("EQUAL", x, 0, Value((), BOOL)), listed(axes)
    )
    return graph.emit("SELECT_V2", [has_zero, floats([0]), result], result)


@lowers("ARGMAX:ARG_MAX", "ARGMIN:ARG_MIN")
def position(name: str, graph: Graph, x: Value, axis: int) -> Value:
    outer, _, inner = shape = around(x.shape, axis)
    operands = [graph.reshape(x, shape), integers([1])]
    kind = schema().TensorType.INT32
    return graph.emit(name, operands, Value((outer, inner), INT32), outputType=kind)


@lowers("TOPK_V2")
def top_k(graph: Graph, x: Value, k: int) -> list[Value]:
    """Rows are reversed, since of equal values LiteRT puts the lower index first."""
    count, length, _ = around(x.shape, -1)
    rows = graph.reshape(x, (count, length))
    backward = graph.emit("REVERSE_V2", [rows, integers([1])], rows)
    outputs = [x.shaped((count, k)), Value((count, k), INT32)]
    values, places = graph.emit_many("TOPK_V2", [backward, integers([k])], outputs)
    return [values, graph.binary("SUB", integers([length - 1]), places)]


@lowers("SOFTMAX")
def softmax(graph: Graph, x: Value, beta: float, axis: int, output: Value) -> Value:
    if beta != 1:  # XNNPACK has no beta.
        x, axis = _exponents(graph, graph.real(x), beta, axis), 1
        output = Value(x.shape)
    order = list(range(len(x.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    rows = graph.transpose(x, order)
    return graph.transpose(graph.emit("SOFTMAX", [rows], output.shaped(rows.shape), beta=1), order)


def _exponents(graph: Graph, x: Value, beta: float, axis: int) -> Value:
    """beta * x, less its peak along `axis`, which becomes axis 1 of 3."""
    x = graph.reshape(x, around(x.shape, axis))
    below = graph.binary("SUB", x, graph.reduce("REDUCE_MAX", x, [1]))
    return below if beta == 1 else graph.binary("MUL", below, beta)


@lowers("LOG_SOFTMAX")
def log_softmax(graph: Graph, x: Value, beta: float, axis: int) -> Value:
    exponents = _exponents(graph, x, beta, axis)
    sums = graph.reduce("SUM", graph.unary("EXP", exponents), [1])
    return graph.binary("SUB", exponents, graph.unary("LOG", sums))


@lowers("L2_NORMALIZATION")
def l2_normalize(graph: Graph, x: Value, axis: int) -> Value:
    real = graph.real(x)
    norm = graph.unary("SQRT", graph.reduce("SUM", graph.unary("SQUARE", real), [axis]))
    least = _SMALLEST_NORM * (x.scale if x.scales else 1)
    return graph.binary("DIV", real, graph.binary("MAXIMUM", norm, least))


@lowers("LOCAL_RESPONSE_NORMALIZATION")
def local_response(
    graph: Graph, x: Value, radius: int, bias: float, alpha: float, beta: float, axis: int
) -> Value:
    """A convolution sums each window. LiteRT's running total loses what follows a large value."""
    x = graph.reshape(x, (*around(x.shape, axis), 1))
    taps = 2 * min(radius, x.shape[1] - 1) + 1
    weights = floats(np.full((1, taps, 1, 1), alpha))
    window = {"padding": PaddingCode.SAME, "stride_width": 1, "stride_height": 1, "activation": 0}
    sums = convolve(
        "CONV_2D", graph, graph.unary("SQUARE", x), weights, floats([bias]), x, **window
    )
    return graph.binary("MUL", x, graph.binary("POW", sums, -beta))


def standardize(graph: Graph, x: Value, axes: list[int], epsilon: float) -> Value:
    """(x - mean) / sqrt(variance + epsilon)."""
    centred = graph.binary("SUB", x, graph.reduce("MEAN", x, axes))
    variance = graph.reduce("MEAN", graph.unary("SQUARE", centred), axes)
    return graph.binary("DIV", centred, graph.unary("SQRT", graph.binary("ADD", variance, epsilon)))


@lowers("INSTANCE_NORMALIZATION")
def instance_normalize(graph: Graph, x: Value, gamma: float, beta: float, epsilon: float) -> Value:
    scaled = graph.binary("MUL", standardize(graph, x, [1, 2], epsilon), gamma)
    return graph.binary("ADD", scaled, beta)
