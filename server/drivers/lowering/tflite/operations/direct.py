"""The lowerings for a runtime under test, where they differ from XNNPACK's.

Each writes the operation's own TFLite operator, even where that does nothing or is known to be
inaccurate. It leaves to the other lowering only what that operator cannot express.
"""

from functools import partial
from typing import Any

import numpy as np

from nnhal.common import Node
from nnhal.server.drivers.lowering.tflite.graph import (
    BOOL,
    FLOAT32,
    INT8,
    INT32,
    MAX_RANK,
    UINT8,
    Dialect,
    Graph,
    Value,
    integers,
)
from nnhal.server.drivers.lowering.tflite.operations import (
    elementwise,
    layers,
    movement,
    statistics,
)
from nnhal.server.drivers.lowering.tflite.operations.elementwise import fused
from nnhal.server.drivers.lowering.tflite.operations.movement import listed
from nnhal.server.drivers.lowering.tflite.registry import DIRECT, lowers

_direct = partial(lowers, table=DIRECT)
# The file gives a quantized bias the scales of its layer, so each layer needs a copy.
_layer = partial(_direct, fixed_if_quantized=("bias",))
_layer("CONV_2D:", "DEPTHWISE_CONV_2D:", "GROUPED_CONV_2D:CONV_2D")(layers.convolve)
_layer("TRANSPOSE_CONV_2D", fixed=("output_shape",))(layers.convolve_transposed)
_layer("FULLY_CONNECTED")(layers.dense)
_direct("BATCH_MATMUL")(layers.multiply)
_direct("RESIZE_BILINEAR:", "RESIZE_NEAREST_NEIGHBOR:")(layers.resize)
_direct("RANK", rule=lambda node: "its result is known without the runtime")(movement.rank)


def _keep_shapes(*values: Value) -> bool:
    """Returns whether the file has these tensors with their own shapes."""
    return all(0 < len(value.shape) <= MAX_RANK for value in values)


@_direct("ABS:", "HARD_SWISH:", "RELU:", "RELU1:RELU_N1_TO_1", "RELU6:")
def function(name: str, graph: Graph, x: Value, output: Value) -> Value:
    return graph.emit(name, [x], output)


@_direct("RSQRT")
def reciprocal_root(graph: Graph, x: Value, output: Value) -> Value:
    if x.dtype == UINT8:  # TFLite's takes only int8.
        x, output = graph.resign(x, INT8), output.resigned()
    return graph.emit("RSQRT", [x], output)


@_direct("DEQUANTIZE")
def dequantize(graph: Graph, x: Value, output: Value) -> Value:
    return graph.emit("DEQUANTIZE", [x], output)


# The HAL's CAST ignores quantization, and a runtime's need not. Alone, it can be given none.
@_direct("CAST", is_alone=lambda node: any(each.is_quantized for each in node.tensors))
def cast(graph: Graph, x: Value, output: Value, node: Node) -> Value:
    if node.outputs[0].dtype == np.float16:
        return graph.cast(graph.cast(x, np.float16), FLOAT32)
    return graph.emit("CAST", [x], output)


@_direct("ADD:", "SUB:", "MUL:", "DIV:")
def arithmetic(
    name: str, graph: Graph, x: Value, y: Value, activation: int, output: Value
) -> Value:
    if name == "DIV" and x.dtype == INT32:
        return elementwise.divide(graph, x, y, activation)
    return graph.binary(name, x, y, output, **fused(activation, output))


@_direct("PRELU")
def prelu(graph: Graph, x: Value, alpha: Value, output: Value) -> Value:
    return graph.binary("PRELU", graph.broadcast(x, output.shape), alpha, output)


@_direct("EQUAL:", "GREATER:", "GREATER_EQUAL:", "LESS:", "LESS_EQUAL:", "NOT_EQUAL:")
def compare(name: str, graph: Graph, x: Value, y: Value, output: Value) -> Value:
    if x.dtype == BOOL and name not in ("EQUAL", "NOT_EQUAL"):
        return elementwise.compare(name, graph, x, y, output)
    return graph.binary(name, x, y, output)


@_direct("RESHAPE", fixed=("shape",))
def reshape(graph: Graph, x: Value, output: Value) -> Value:
    return graph.copy(x, output.shape)


@_direct("SQUEEZE", fixed=("axes",))
def squeeze(graph: Graph, x: Value, axes: Value | None, output: Value) -> Value:
    if x.size == 1:  # TFLite's result may have rank 0, where the HAL's has rank 1.
        return reshape(graph, x, output)
    dropped = sorted({axis % len(x.shape) for axis in listed(axes)}) if axes else []
    dropped = dropped if axes else [axis for axis, extent in enumerate(x.shape) if extent == 1]
    if not dropped and 1 in x.shape:  # To TFLite, an empty list means all.
        return reshape(graph, x, output)
    return graph.emit("SQUEEZE", [x], output, squeezeDims=dropped)


@_direct("EXPAND_DIMS")
def expand(graph: Graph, x: Value, axis: int, output: Value) -> Value:
    if not _keep_shapes(x, output):
        return reshape(graph, x, output)
    return graph.emit("EXPAND_DIMS", [x, integers(axis)], output)


@_direct("TRANSPOSE", fixed=("perm",))
def transpose(graph: Graph, x: Value, perm: Value | None, output: Value) -> Value:
    return graph.emit("TRANSPOSE", [x, perm or integers(range(len(x.shape))[::-1])], output)


@_direct("DEPTH_TO_SPACE:", "SPACE_TO_DEPTH:")
def blocks(name: str, graph: Graph, x: Value, block_size: int, output: Value) -> Value:
    return graph.emit(name, [x], output, blockSize=block_size)


@_direct("PAD", "PAD_V2", fixed=("paddings",))
def pad(graph: Graph, x: Value, paddings: Value, output: Value, **params: Any) -> Value:
    if (fill := params.get("pad_value")) is None:
        return graph.emit("PAD", [x, paddings], output)
    return graph.emit("PADV2", [x, paddings, x.holding(fill)], output)


@_direct("CONCATENATION")
def concatenate(graph: Graph, x: list[Value], axis: int, output: Value) -> Value:
    parts = [graph.encode(part, output) for part in x if part.size]
    return graph.emit("CONCATENATION", parts, output, axis=axis)


@_direct("PACK")
def pack(graph: Graph, x: list[Value], axis: int, output: Value) -> Value:
    if not _keep_shapes(output):
        return movement.pack(graph, x, axis, output)
    return graph.emit("PACK", x, output, axis=axis, valuesCount=len(x))


@_direct("REVERSE", fixed=("axis",))
def reverse(graph: Graph, x: Value, axis: Value) -> Value:
    if not _keep_shapes(x):
        return movement.reverse(graph, x, axis)
    return graph.emit("REVERSE_V2", [x, axis], x)


@_direct("SPLIT")
def split(graph: Graph, x: Value, axis: int, num_splits: int) -> list[Value]:
    if not _keep_shapes(x):
        return movement.split(graph, x, axis, num_splits)
    shape = list(x.shape)
    shape[axis] //= num_splits
    parts = [x.shaped(shape)] * num_splits
    return graph.emit_many("SPLIT", [integers(axis), x], parts, numSplits=num_splits)


@_direct("SLICE", fixed=("begin", "size"))
def plain_slice(graph: Graph, x: Value, begin: Value, size: Value, output: Value) -> Value:
    if not _keep_shapes(x):
        return movement.plain_slice(graph, x, begin, output)
    return graph.emit("SLICE", [x, begin, size], output)


@_direct("STRIDED_SLICE", fixed=("begin", "end", "strides"))
def strided_slice(graph: Graph, x: Value, output: Value, **params: Any) -> Value:
    """Drops axes afterwards, since TFLite ignores the end and the stride of an axis it drops."""
    if graph.dialect is Dialect.ONNX:
        return movement.strided_slice(graph, x, **params)
    extents, dropped = iter(output.shape), params["shrink_axis_mask"]
    shape = [1 if dropped >> axis & 1 else next(extents) for axis in range(len(x.shape))]
    every = 2 ** len(shape) - 1
    masks = {"beginMask": params["begin_mask"] & every, "endMask": params["end_mask"] & every}
    operands = [x, params["begin"], params["end"], params["strides"]]
    return graph.emit("STRIDED_SLICE", operands, x.shaped(shape), **masks)


@_direct("TILE", fixed=("multiples",))
def tile(graph: Graph, x: Value, multiples: Value, output: Value) -> Value:
    if not _keep_shapes(x):
        return movement.tile(graph, x, multiples)
    return graph.emit("TILE", [x, multiples], output)


@_direct("GATHER", indices="indices")
def gather(graph: Graph, x: Value, axis: int, indices: Value, output: Value) -> Value:
    if not _keep_shapes(x, indices, output):
        return movement.gather(graph, x, axis, indices)
    return graph.emit("GATHER", [x, indices], output, axis=axis)


@_direct("EMBEDDING_LOOKUP", indices="lookups")
def look_up(graph: Graph, x: Value, lookups: Value, output: Value) -> Value:
    return gather(graph, x, 0, lookups, output)


@_direct("MEAN:", "REDUCE_SUM:SUM", "REDUCE_PROD:", fixed=("axes",))
@_direct("REDUCE_ALL:", "REDUCE_ANY:", "REDUCE_MAX:", "REDUCE_MIN:", fixed=("axes",))
def reduce(name: str, graph: Graph, x: Value, axes: Value, output: Value) -> Value:
    reduced = {axis % len(x.shape) for axis in listed(axes)}
    kept = tuple(1 if axis in reduced else extent for axis, extent in enumerate(x.shape))
    keeps = kept == output.shape or len(reduced) == len(kept)
    return graph.emit(name, [x, axes], output.shaped(kept) if keeps else output, keepDims=keeps)


@_direct("ARGMAX:ARG_MAX", "ARGMIN:ARG_MIN")
def position(name: str, graph: Graph, x: Value, axis: int, output: Value) -> Value:
    if not 1 < len(x.shape) <= MAX_RANK:
        return statistics.position(name, graph, x, axis)
    return graph.emit(name, [x, integers(axis)], output, outputType=statistics.INT32_CODE)


def _along_last(
    name: str, graph: Graph, x: Value, axis: int, output: Value, **options: Any
) -> Value:
    """Adds an operator that works along the last axis, between transposes if `axis` is another."""
    order = list(range(len(x.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    rows = graph.transpose(x, order)
    return graph.transpose(graph.emit(name, [rows], output.shaped(rows.shape), **options), order)


@_direct("SOFTMAX")
def softmax(graph: Graph, x: Value, beta: float, axis: int, output: Value) -> Value:
    return _along_last("SOFTMAX", graph, x, axis, output, beta=beta)


@_direct("LOG_SOFTMAX")
def log_softmax(graph: Graph, x: Value, beta: float, axis: int) -> Value:
    if beta != 1 or not _keep_shapes(x):
        return statistics.log_softmax(graph, x, beta, axis)
    return _along_last("LOG_SOFTMAX", graph, x, axis, x)


@_direct("L2_NORMALIZATION")
def l2_normalize(graph: Graph, x: Value, axis: int, output: Value) -> Value:
    if graph.dialect is Dialect.ONNX:  # Its own operator has no least norm.
        return statistics.l2_normalize(graph, x, axis)
    return _along_last("L2_NORMALIZATION", graph, x, axis, output)


@_direct("LOCAL_RESPONSE_NORMALIZATION")
def local_response(
    graph: Graph, x: Value, radius: int, bias: float, alpha: float, beta: float, axis: int
) -> Value:
    image = graph.reshape(x, (1,) * (MAX_RANK - len(x.shape)) + x.shape)
    options = {"radius": radius, "bias": bias, "alpha": alpha, "beta": beta}
    axis = axis % len(x.shape) - len(x.shape)
    return _along_last("LOCAL_RESPONSE_NORMALIZATION", graph, image, axis, image, **options)
