"""Arithmetic, activations, logic and conversions."""

from typing import Any

import numpy as np

from nnhal.common import FusedActivationFunc, Node, RecurrentActivation
from nnhal.common.runtime import activation_bounds, quantize
from nnhal.server.drivers.lowering.tflite.graph import BOOL, FLOAT32, INT32, Graph, Value, floats
from nnhal.server.drivers.lowering.tflite.registry import lowers

ACTIVATIONS: dict[int, str] = {
    RecurrentActivation.RELU: "RELU",
    RecurrentActivation.RELU1: "RELU_N1_TO_1",
    RecurrentActivation.RELU6: "RELU6",
    RecurrentActivation.TANH: "TANH",
    RecurrentActivation.SIGMOID: "LOGISTIC",
}
_CODES = {name: code for code, name in ACTIVATIONS.items()}
_LARGEST = float(np.finfo(np.float32).max)
# The largest float32 that an int32 holds.
_BELOW_2_31 = 2.0**31 - 128


def fused(activation: int, output: Value) -> dict[str, Any]:
    """Returns the option for a fused activation, whose codes TFLite and the HAL share."""
    if output.scales and output.scale < 2.0**-20:
        # LiteRT fails on a bound of 2^31 steps, though all that is past 255 is no bound.
        from_zero = activation in (FusedActivationFunc.RELU, FusedActivationFunc.RELU6)
        activation = FusedActivationFunc.RELU if from_zero else FusedActivationFunc.NONE
    return {"fusedActivationFunction": int(activation)}


def activate(graph: Graph, x: Value, activation: int) -> Value:
    return clamp(ACTIVATIONS[activation], graph, x) if activation else x


@lowers("RELU:", "RELU1:RELU_N1_TO_1", "RELU6:")
def clamp(name: str, graph: Graph, x: Value) -> Value:
    if not x.scales:
        return graph.unary(name, x)
    with np.errstate(invalid="ignore"):  # A bound may be infinite.
        real = np.array(activation_bounds(_CODES[name]), np.float32)
        bounds = quantize(real, x.scale, x.zero_point, x.dtype)
    return graph.clamp(x, *bounds.tolist())


@lowers("EXP:", "FLOOR:", "HARD_SWISH:", "LOG:", "LOGICAL_NOT:", "NEG:", "RSQRT:", "SIN:", "SQRT:")
def function(name: str, graph: Graph, x: Value) -> Value:
    return graph.unary(name, graph.real(x))


@lowers("LOGISTIC:", "TANH:")
def sigmoid(name: str, graph: Graph, x: Value, output: Value) -> Value:
    return graph.emit(name, [x], output)


@lowers("ABS")
def absolute(graph: Graph, x: Value) -> Value:
    if x.dtype == INT32:
        return graph.binary("MAXIMUM", x, graph.unary("NEG", x))
    return graph.unary("ABS", x)


@lowers("ELU")
def elu(graph: Graph, x: Value, alpha: float) -> Value:
    if alpha == 1:
        return graph.unary("ELU", x)
    if alpha >= 0:
        below = graph.unary("ELU", graph.binary("MINIMUM", x, 0))
    else:
        below = graph.binary("SUB", graph.unary("EXP", graph.unary("RELU", x)), 1)
    return graph.binary("ADD", graph.unary("RELU", x), graph.binary("MUL", below, alpha))


@lowers("PRELU")
def prelu(graph: Graph, x: Value, alpha: Value, output: Value) -> Value:
    """Broadcasts x first, since TFLite broadcasts only alpha."""
    return graph.binary("PRELU", graph.broadcast(graph.real(x), output.shape), graph.real(alpha))


@lowers("ADD:", "SUB:", "MUL:")
def arithmetic(
    name: str, graph: Graph, x: Value, y: Value, activation: int, output: Value
) -> Value:
    if x.scales:
        least = 2**-15 if name == "MUL" else 2**-9
        scales = [x.scale * y.scale] if name == "MUL" else [x.scale, y.scale]
        # XNNPACK's integer kernels take only such ratios, and LiteRT's abort on some others.
        if not all(least <= scale / output.scale <= 128 for scale in scales):
            x, y, output = graph.real(x), graph.real(y), Value(output.shape)
    return graph.binary(name, x, y, output, **fused(activation, output))


@lowers("DIV")
def divide(graph: Graph, x: Value, y: Value, activation: int) -> Value:
    if x.dtype == FLOAT32:
        quotient = graph.binary("DIV", x, y, **fused(activation, x))
        return graph.clamp(quotient, -_LARGEST, _LARGEST)
    # LiteRT fails on a divisor of 0, for which the HAL gives 0.
    is_zero = graph.cast(graph.compare("EQUAL", y, 0), INT32)
    quotient = graph.binary("FLOOR_DIV", x, graph.binary("ADD", y, is_zero))
    return graph.binary("MUL", quotient, graph.binary("SUB", y.holding([1]), is_zero))


@lowers("LOGICAL_AND:", "LOGICAL_OR:", "MAXIMUM:", "MINIMUM:", "POW:")
def pairwise(name: str, graph: Graph, x: Value, y: Value, output: Value) -> Value:
    if not x.encoding == y.encoding == output.encoding:
        x, y = graph.real(x), graph.real(y)
    return graph.binary(name, x, y)


@lowers("EQUAL:", "GREATER:", "GREATER_EQUAL:", "LESS:", "LESS_EQUAL:", "NOT_EQUAL:")
def compare(name: str, graph: Graph, x: Value, y: Value, output: Value) -> Value:
    x, y = (graph.cast(side, INT32) if side.dtype == BOOL else graph.real(side) for side in (x, y))
    return graph.binary(name, x, y, output)


@lowers("SELECT")
def select(graph: Graph, condition: Value, x: Value, y: Value, output: Value) -> Value:
    choices = [graph.encode(side, output) for side in (x, y)]
    return graph.emit("SELECT", [condition, *choices], output)


@lowers("DEQUANTIZE", "QUANTIZE")
def convert(graph: Graph, x: Value) -> Value:
    return graph.real(x)


@lowers("CAST")
def cast(graph: Graph, x: Value, output: Value, node: Node) -> Value:
    if output.scales:
        limits = np.iinfo(output.dtype)
        if x.encoding == output.encoding:
            return x
        whole = graph.clamp(_truncated(graph, x), int(limits.min), int(limits.max))
        return graph.emit("CAST", [whole], output)
    if output.dtype != FLOAT32:
        return x if x.dtype == output.dtype else _truncated(graph, x)
    real = graph.cast(graph.cast(x, INT32) if x.scales else x, FLOAT32)
    if node.outputs[0].dtype == np.float16:
        return graph.cast(graph.cast(real, np.float16), FLOAT32)
    return real


def _truncated(graph: Graph, x: Value) -> Value:
    """Casts stored values to int32. LiteRT's CAST is undefined for NaN and out of range."""
    if x.dtype != FLOAT32:
        return graph.cast(x, INT32)
    number = graph.emit("SELECT_V2", [graph.compare("EQUAL", x, x), x, floats([0])], x)
    whole = graph.cast(graph.clamp(number, -(2.0**31), _BELOW_2_31), INT32)
    is_over = graph.compare("GREATER", x, _BELOW_2_31)
    return graph.emit("SELECT_V2", [is_over, whole.holding([2**31 - 1]), whole], whole)
