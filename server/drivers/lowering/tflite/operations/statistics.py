"""Reductions, normalizations and rankings."""

import math
from collections.abc import Sequence

import numpy as np

from nnhal.common import PaddingCode
from nnhal.common.runtime import around
from nnhal.server.drivers.lowering.tflite.graph import INT32, Graph, Value, floats, integers
from nnhal.server.drivers.lowering.tflite.operations.layers import convolve
from nnhal.server.drivers.lowering.tflite.operations.movement import listed
from nnhal.server.drivers.lowering.tflite.registry import lowers

INT32_CODE = 2  # Among the schema's tensor types.
_SMALLEST_NORM = 1e-6
# The most values in one sum. Over more, float32 drifts, and XNNPACK's int8 sums can overflow.
_RUN = 256


def _count(x: Value, axes: Sequence[int]) -> int:
    return math.prod(x.shape[axis] for axis in {axis % len(x.shape) for axis in axes})


def _total(graph: Graph, x: Value, axes: Sequence[int]) -> Value:
    """Sums along `axes`, which stay. A long sum is made of shorter ones."""
    if _count(x, axes) <= _RUN:
        return graph.reduce("SUM", x, axes)
    for axis in sorted({axis % len(x.shape) for axis in axes}):
        outer, length, inner = around(x.shape, axis)
        terms = graph.reshape(x, (outer, length, inner))
        while length > _RUN:
            terms = graph.pad(terms, [(0, 0), (0, -length % _RUN), (0, 0)])
            length = terms.shape[1] // _RUN
            runs = graph.reduce("SUM", graph.reshape(terms, (outer * length, _RUN, inner)), [1])
            terms = graph.reshape(runs, (outer, length, inner))
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = graph.reshape(graph.reduce("SUM", terms, [1]), shape)
    return x


def _mean(graph: Graph, x: Value, axes: Sequence[int]) -> Value:
    if (count := _count(x, axes)) <= _RUN:
        return graph.reduce("MEAN", x, axes)
    return graph.binary("DIV", _total(graph, graph.real(x), axes), count)


@lowers("REDUCE_SUM:SUM", "MEAN:", fixed=("axes",))
def sum_or_mean(name: str, graph: Graph, x: Value, axes: Value) -> Value:
    return (_mean if name == "MEAN" else _total)(graph, x, listed(axes))


@lowers("REDUCE_ALL:", "REDUCE_ANY:", "REDUCE_MAX:", "REDUCE_MIN:", fixed=("axes",))
def reduce(name: str, graph: Graph, x: Value, axes: Value) -> Value:
    return graph.reduce(name, x, listed(axes))


@lowers("REDUCE_PROD", fixed=("axes",))
def product(graph: Graph, x: Value, axes: Value) -> Value:
    """Gives 0 where any factor is 0, even if the others overflow."""
    result = graph.reduce("REDUCE_PROD", x, listed(axes))
    has_zero = graph.reduce("REDUCE_ANY", graph.compare("EQUAL", x, 0), listed(axes))
    return graph.emit("SELECT_V2", [has_zero, floats([0]), result], result)


@lowers("ARGMAX:ARG_MAX", "ARGMIN:ARG_MIN")
def position(name: str, graph: Graph, x: Value, axis: int) -> Value:
    outer, _, inner = shape = around(x.shape, axis)
    operands = [graph.reshape(x, shape), integers(1)]
    return graph.emit(name, operands, Value((outer, inner), INT32), outputType=INT32_CODE)


@lowers("TOPK_V2")
def top_k(graph: Graph, x: Value, k: int) -> list[Value]:
    """Reverses the rows first, since of equal values LiteRT puts the lower index first."""
    count, length, _ = around(x.shape, -1)
    rows = graph.reshape(x, (count, length))
    backward = graph.emit("REVERSE_V2", [rows, integers([1])], rows)
    outputs = [x.shaped((count, k)), Value((count, k), INT32)]
    values, places = graph.emit_many("TOPK_V2", [backward, integers(k)], outputs)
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
    """Returns beta * (x - its peak along `axis`), at rank 3 with that axis in the middle."""
    x = graph.reshape(x, around(x.shape, axis))
    below = graph.binary("SUB", x, graph.reduce("REDUCE_MAX", x, [1]))
    return below if beta == 1 else graph.binary("MUL", below, beta)


@lowers("LOG_SOFTMAX")
def log_softmax(graph: Graph, x: Value, beta: float, axis: int) -> Value:
    exponents = _exponents(graph, x, beta, axis)
    sums = _total(graph, graph.unary("EXP", exponents), [1])
    return graph.binary("SUB", exponents, graph.unary("LOG", sums))


@lowers("L2_NORMALIZATION")
def l2_normalize(graph: Graph, x: Value, axis: int) -> Value:
    real = graph.real(x)
    norm = graph.unary("SQRT", _total(graph, graph.unary("SQUARE", real), [axis]))
    least = _SMALLEST_NORM * (x.scale if x.scales else 1)
    return graph.binary("DIV", real, graph.binary("MAXIMUM", norm, least))


@lowers("LOCAL_RESPONSE_NORMALIZATION")
def local_response(
    graph: Graph, x: Value, radius: int, bias: float, alpha: float, beta: float, axis: int
) -> Value:
    """Sums by convolution, since LiteRT's running total loses what follows a large value."""
    x = graph.reshape(x, (*around(x.shape, axis), 1))
    taps = 2 * min(radius, x.shape[1] - 1) + 1
    weights = floats(np.broadcast_to(np.float32(alpha), (1, taps, 1, 1)))
    window = {"padding": PaddingCode.SAME, "stride_width": 1, "stride_height": 1, "activation": 0}
    squares = graph.unary("SQUARE", x)
    sums = convolve("CONV_2D", graph, squares, weights, floats([bias]), x, **window)
    return graph.binary("MUL", x, graph.binary("POW", sums, -beta))


def standardize(graph: Graph, x: Value, axes: list[int], epsilon: float) -> Value:
    """Returns (x - mean) / sqrt(variance + epsilon)."""
    centred = graph.binary("SUB", x, _mean(graph, x, axes))
    variance = _mean(graph, graph.unary("SQUARE", centred), axes)
    return graph.binary("DIV", centred, graph.unary("SQRT", graph.binary("ADD", variance, epsilon)))


@lowers("INSTANCE_NORMALIZATION")
def instance_normalize(graph: Graph, x: Value, gamma: float, beta: float, epsilon: float) -> Value:
    scaled = graph.binary("MUL", standardize(graph, x, [1, 2], epsilon), gamma)
    return graph.binary("ADD", scaled, beta)
