"""Convolutions, dense layers, pools and resizes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.common import Node
from nnhal.common.runtime import Axis, Window, source_coordinates
from nnhal.server.drivers.lowering.tflite.graph import (
    INT8,
    UINT8,
    Dialect,
    Graph,
    TooLarge,
    Value,
    floats,
    integers,
)
from nnhal.server.drivers.lowering.tflite.operations.elementwise import activate, fused
from nnhal.server.drivers.lowering.tflite.operations.movement import gather
from nnhal.server.drivers.lowering.tflite.registry import lowers

SAME, VALID = 0, 1
# LiteRT's kernels keep a window's geometry in 16 bits.
_MAX_SPAN = 2**15 - 1
_POINTER_BYTES = 8
_MAX_FACTOR = 255
# A sum of more 8-bit values than this may pass 32 bits.
_MAX_SUMMED_BYTES = 2**23
# XNNPACK keeps four pointers and two weights for each pixel.
_PIXEL_BYTES = 40
# Past this, float32 no longer tells one cell from the next.
_MAX_EXTENT = 2**23


def _unusable_factor(node: Node) -> str | None:
    """Declines a layer that scales its sums by 256 or more.

    XNNPACK refuses one, and in float32 the error would grow past a step.
    """
    x, weights, (output,) = *node.inputs[:2], node.outputs
    if not x.is_quantized:
        return None
    largest = max(weights.channel_quant.scales) if weights.channel_quant else weights.scale
    if (factor := x.scale * largest / output.scale) <= _MAX_FACTOR:
        return None
    return (
        f"output 0 (output) has scale {output.scale:.9g}, so that sums are multiplied by "
        f"{factor:.9g}; the limit is {_MAX_FACTOR}"
    )


_CONVOLUTION: dict[str, Any] = {
    "fixed": ("filter", "bias", "output_shape"),
    "rule": _unusable_factor,
}


def _fits_integers(x: Value, weights: Value, bias: Value, output: Value, channel_dim: int) -> bool:
    """Returns whether no sum can pass 32 bits, and XNNPACK has a multiplier for the sums."""
    if len(weights.scales) == 1 and x.scale * weights.scale / output.scale < 2.0**-31:
        return False
    steps = np.abs(np.subtract(np.asarray(weights.data), weights.zero_point, dtype=np.int16))
    totals = steps.sum(tuple(a for a in range(steps.ndim) if a != channel_dim), np.int64)
    return bool((255 * totals + np.abs(np.asarray(bias.data, np.int64))).max() < 2**31)


def _for_kernel(
    graph: Graph, x: Value, weights: Value, bias: Value, output: Value, channel_dim: int = 0
) -> tuple[Value, Value, Value, Value]:
    """Converts the operands to a type that has a kernel. int8 weights must be symmetric."""
    if not x.scales:
        return x, weights, bias, output
    bias = replace(bias, scales=tuple(x.scale * scale for scale in weights.scales))
    if graph.dialect is Dialect.ONNX:
        return x, weights, bias, output
    if not graph.is_direct and not _fits_integers(x, weights, bias, output, channel_dim):
        return graph.real(x), graph.real(weights), graph.real(bias), Value(output.shape)
    dtype = INT8 if weights.dtype == INT8 and not weights.zero_point else UINT8
    output = output if output.dtype == dtype else output.resigned()
    return graph.resign(x, dtype), graph.resign(weights, dtype), bias, output


def _named_axes(window: Window) -> list[tuple[str, Axis]]:
    return [("height", window.rows), ("width", window.columns)]


def _check_span(name: str, *lengths: int) -> None:
    if max(lengths) > _MAX_SPAN:
        raise TooLarge(f"its window or stride has {name} {max(lengths)}; the limit is {_MAX_SPAN}")


def _window(graph: Graph, x: Value, taps: tuple[int, ...], params: Mapping[str, Any]) -> Window:
    """Returns the window. XNNPACK gets no stride or dilation that has no effect."""
    window = Window.of(x.shape, taps, params)
    axes = []
    for name, axis in _named_axes(window):
        if not graph.is_direct:
            stride, dilation = min(axis.stride, axis.padded), axis.dilation if axis.taps > 1 else 1
            axis = replace(axis, stride=stride, dilation=dilation)
        if graph.dialect is not Dialect.ONNX:
            _check_span(name, axis.span, axis.stride, axis.dilation)
        axes.append(axis)
    rows, columns = axes
    graph.reserve(rows.positions * columns.positions * rows.taps * columns.taps * _POINTER_BYTES)
    return Window(rows, columns)


def _scheme(window: Window) -> int | None:
    """Returns TFLite's code for the window's padding, if it has one."""
    axes = window.rows, window.columns
    if not any(axis.before or axis.after for axis in axes):
        return VALID
    return SAME if all(axis.is_same for axis in axes) else None


def _padded(
    graph: Graph, x: Value, window: Window, fill: float | None = None
) -> tuple[Value, dict[str, Any]]:
    """Pads the image if TFLite has no code for the padding. Returns it with the options."""
    rows, columns = window.rows, window.columns
    if (scheme := _scheme(window)) is None:
        amounts = [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)]
        x, scheme = graph.pad(x, amounts, fill), VALID
    return x, {"padding": scheme, "strideH": rows.stride, "strideW": columns.stride}


@lowers("CONV_2D:", "DEPTHWISE_CONV_2D:", "GROUPED_CONV_2D:CONV_2D", **_CONVOLUTION)
def convolve(
    name: str, graph: Graph, x: Value, filter: Value, bias: Value, output: Value, **params: Any
) -> Value:
    is_depthwise = name == "DEPTHWISE_CONV_2D"
    x, filter, bias, output = _for_kernel(graph, x, filter, bias, output, 3 if is_depthwise else 0)
    window = _window(graph, x, filter.shape[1:3], params)
    x, options = _padded(graph, x, window)
    options |= fused(params["activation"], output)
    options |= {"dilationHFactor": window.rows.dilation, "dilationWFactor": window.columns.dilation}
    if is_depthwise:
        options["depthMultiplier"] = params["depth_multiplier"]
    return graph.emit(name, [x, filter, bias], output, **options)


@lowers("TRANSPOSE_CONV_2D", **_CONVOLUTION)
def convolve_transposed(
    graph: Graph, x: Value, filter: Value, bias: Value, output: Value, **params: Any
) -> Value:
    """Computes the whole result and crops it, unless TFLite's own SAME does just that."""
    x, filter, bias, output = _for_kernel(graph, x, filter, bias, output)
    window = Window.transposed(x.shape, filter.shape[1:3], params)
    begin, extra, whole, is_same = [0] * 4, [(0, 0)] * 4, list(output.shape), True
    for at, (name, axis) in enumerate(_named_axes(window), 1):
        _check_span(name, axis.taps, axis.stride)
        is_same &= axis.is_same and axis.size == x.shape[at] * axis.stride and axis.after >= 0
        # Cells past the last window hold the bias alone, as they do after more pixels of 0.
        pixels = max(0, -(axis.after // axis.stride))
        begin[at], extra[at] = axis.before, (0, pixels)
        whole[at] = axis.padded + pixels * axis.stride
    if not is_same:
        x = graph.pad(x, extra)
    shape = output.shape if is_same else whole
    graph.reserve(shape[1] * shape[2] * filter.shape[1] * filter.shape[2] * _POINTER_BYTES)
    options = fused(params["activation"], output) | {"padding": SAME if is_same else VALID}
    options |= {"strideH": params["stride_height"], "strideW": params["stride_width"]}
    operands = [integers(shape), filter, x, bias]
    result = graph.emit("TRANSPOSE_CONV", operands, output.shaped(shape), **options)
    return graph.slice(result, begin, output.shape)


@lowers("FULLY_CONNECTED", fixed_if_quantized=("weights", "bias"), rule=_unusable_factor)
def dense(
    graph: Graph, x: Value, weights: Value, bias: Value, activation: int, output: Value
) -> Value:
    x, weights, bias, output = _for_kernel(graph, x, weights, bias, output)
    rows = graph.reshape(x, (output.shape[0], weights.shape[1]))
    return graph.emit("FULLY_CONNECTED", [rows, weights, bias], output, **fused(activation, output))


def _unusable_product(node: Node) -> str | None:
    if node.outputs[0].dtype == np.int32:
        return "input 0 (x) is TENSOR_INT32, for which LiteRT has no BATCH_MATMUL"
    return _unusable_factor(node)


@lowers("BATCH_MATMUL", rule=_unusable_product)
def multiply(graph: Graph, x: Value, y: Value, adj_x: bool, adj_y: bool, output: Value) -> Value:
    return graph.emit("BATCH_MATMUL", [x, y], output, adjX=adj_x, adjY=adj_y)


def _pool(
    name: str, graph: Graph, x: Value, window: Window, activation: int, fill: float | None = None
) -> Value:
    rows, columns = window.rows, window.columns
    output = x.shaped((x.shape[0], *window.positions, x.shape[3]))
    if rows.taps == columns.taps == 1 and not graph.is_direct:
        steps = (1, rows.stride, columns.stride, 1)
        bounds = [integers(part) for part in ((0,) * 4, x.shape, steps)]
        x = x if x.shape == output.shape else graph.emit("STRIDED_SLICE", [x, *bounds], output)
        return activate(graph, x, activation)
    x, options = _padded(graph, x, window, fill)
    options |= {"filterHeight": rows.taps, "filterWidth": columns.taps}
    return graph.emit(name, [x], output, **options, **fused(activation, output))


def _pool_window(graph: Graph, x: Value, params: Mapping[str, Any]) -> Window:
    return _window(graph, x, (params["filter_height"], params["filter_width"]), params)


@lowers("MAX_POOL_2D")
def max_pool(graph: Graph, x: Value, activation: int, **params: Any) -> Value:
    lowest = np.iinfo(x.dtype).min if x.scales else float(np.finfo(x.dtype).min)
    return _pool("MAX_POOL_2D", graph, x, _pool_window(graph, x, params), activation, lowest)


@lowers("AVERAGE_POOL_2D")
def average_pool(graph: Graph, x: Value, activation: int, **params: Any) -> Value:
    window = _pool_window(graph, x, params)
    if window.rows.taps * window.columns.taps > _MAX_SUMMED_BYTES:
        x = graph.real(x)
    if _scheme(window) is not None:
        return _pool("AVERAGE_POOL_2D", graph, x, window, activation)
    # The padding becomes part of the image, and must not count.
    means, shares = (
        _pool("AVERAGE_POOL_2D", graph, image, window, 0)
        for image in (graph.real(x), graph.full((1, *x.shape[1:3], 1), 1))
    )
    return graph.binary("DIV", means, shares, **fused(activation, means))


@lowers("L2_POOL_2D")
def l2_pool(graph: Graph, x: Value, activation: int, **params: Any) -> Value:
    if graph.dialect is Dialect.TFLITE:
        window = _pool_window(graph, x, params)
        if _scheme(window) is not None:
            return _pool("L2_POOL_2D", graph, x, window, activation)
    means = average_pool(graph, graph.unary("SQUARE", x), 0, **params)
    return activate(graph, graph.unary("SQRT", means), activation)


def resize(name: str, graph: Graph, x: Value, output: Value, **params: Any) -> Value:
    corners, centres = bool(params["align_corners"]), bool(params["half_pixel_centers"])
    operands, result = [x, integers(output.shape[1:3])], x.shaped(output.shape)
    return graph.emit(name, operands, result, alignCorners=corners, halfPixelCenters=centres)


@lowers("RESIZE_NEAREST_NEIGHBOR")
def nearest(graph: Graph, x: Value, output: Value, **params: Any) -> Value:
    """Resizes in float32, since the 8-bit kernels step in fixed point and drift to other cells."""
    return resize("RESIZE_NEAREST_NEIGHBOR", graph, graph.real(x), output, **params)


@lowers("RESIZE_BILINEAR")
def bilinear(graph: Graph, x: Value, output: Value, **params: Any) -> Value:
    """Interpolates with GATHER where XNNPACK would round half-pixel positions in its own way."""
    if (longest := max(*x.shape[1:3], *output.shape[1:3])) > _MAX_EXTENT:
        raise TooLarge(f"its image has a side of {longest}; the limit is {_MAX_EXTENT}")
    graph.reserve(output.shape[1] * output.shape[2] * _PIXEL_BYTES)
    ratios = {axis: output.shape[axis] / x.shape[axis] for axis in (1, 2)}
    is_exact = all(math.frexp(ratio)[0] == 0.5 for ratio in ratios.values())
    if is_exact or x.scales or not params["half_pixel_centers"]:
        return resize("RESIZE_BILINEAR", graph, x, output, **params)
    for axis in sorted(ratios, key=ratios.__getitem__):
        x = _interpolate(graph, x, axis, output.shape[axis])
    return x


def _interpolate(graph: Graph, x: Value, axis: int, extent: int) -> Value:
    size = x.shape[axis]
    centres = source_coordinates(size, extent, align_corners=False, half_pixel_centers=True)
    positions = (centres - 0.5).clip(0, size - 1)
    shares, cells = np.modf(positions)
    low, high = (
        graph.binary("MUL", gather(graph, x, axis, integers(at)), floats(weights[:, None]))
        for at, weights in ((cells, 1 - shares), (np.ceil(positions), shares))
    )
    shape = (*x.shape[:axis], extent, *x.shape[axis + 1 :])
    return graph.reshape(graph.binary("ADD", low, high), shape)
