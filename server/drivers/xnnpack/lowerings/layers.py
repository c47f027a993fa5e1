"""Convolutions, dense layers, pools and resizes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.common.enums import PaddingCode
from nnhal.common.node import Node
from nnhal.common.operations._window import AXES, Axis, Window, same_padding
from nnhal.server.drivers.xnnpack.graph import INT8, UINT8, Graph, TooLarge, Value, floats, integers
from nnhal.server.drivers.xnnpack.lowerings.elementwise import activate, fused
from nnhal.server.drivers.xnnpack.lowerings.lowering import lowers

SAME, VALID = 0, 1
# LiteRT's kernels keep a window's geometry in 16 bits.
_MAX_SPAN = 2**15 - 1
_POINTER_BYTES = 8


def _unusable_factor(node: Node) -> str | None:
    """XNNPACK requantizes a sum only by a factor in a certain range."""
    x, weights, (output,) = *node.inputs[:2], node.outputs
    if not x.is_quantized:
        return None
    quant = weights.channel_quant
    for scale in quant.scales if quant else [weights.scale]:
        factor = x.scale * scale / output.scale
        if factor > 255 or (factor < 2.0**-31 and not quant):
            return (
                f"output 0 (output) has scale {output.scale:.9g}, which makes sums scale by "
                f"{factor:.9g}, outside [2^-31, 255]"
            )
    return None


def _for_kernel(
    graph: Graph, x: Value, weights: Value, bias: Value, output: Value
) -> tuple[Value, Value, Value, Value]:
    """The operands with the sign that a kernel exists for. int8 weights must be symmetric."""
    if not x.scales:
        return x, weights, bias, output
    dtype = INT8 if weights.dtype == INT8 and not weights.zero_point else UINT8
    return (
        graph.resign(x, dtype),
        graph.resign(weights, dtype),
        replace(bias, scales=tuple(x.scale * scale for scale in weights.scales)),
        output if output.dtype == dtype else output.resigned(),
    )


def _check_span(name: str, *lengths: int) -> None:
    if max(lengths) > _MAX_SPAN:
        raise TooLarge(f"its window or stride has {name} {max(lengths)}; the limit is {_MAX_SPAN}")


def _window(graph: Graph, x: Value, taps: tuple[int, ...], params: Mapping[str, Any]) -> Window:
    """The window, without any stride or dilation that has no effect."""
    window = Window.of(x.shape, taps, {"dilation_width": 1, "dilation_height": 1, **params})
    axes = []
    for axis, (name, _, _) in zip((window.rows, window.columns), AXES, strict=True):
        stride, dilation = min(axis.stride, axis.padded), axis.dilation if axis.taps > 1 else 1
        _check_span(name, axis.span, stride)
        axes.append(replace(axis, stride=stride, dilation=dilation))
    rows, columns = axes
    graph.reserve(rows.positions * columns.positions * rows.taps * columns.taps * _POINTER_BYTES)
    return Window(rows, columns)


def _is_same(axis: Axis) -> bool:
    before = max(0, same_padding(axis.size, axis.span, axis.stride)) // 2
    return axis.before == before and axis.positions == -(-axis.size // axis.stride)


def _scheme(window: Window) -> int | None:
    """TFLite's name for the window's padding, if it has one."""
    axes = window.rows, window.columns
    if not any(axis.before or axis.after for axis in axes):
        return VALID
    return SAME if all(map(_is_same, axes)) else None


def _padded(
    graph: Graph, x: Value, window: Window, fill: float | None = None
) -> tuple[Value, dict[str, Any]]:
    """The image with any padding that TFLite has no name for, and the window's options."""
    rows, columns = window.rows, window.columns
    if (scheme := _scheme(window)) is None:
        amounts = [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)]
        x, scheme = graph.pad(x, amounts, fill), VALID
    return x, {"padding": scheme, "strideH": rows.stride, "strideW": columns.stride}


@lowers(
    "CONV_2D:",
    "DEPTHWISE_CONV_2D:",
    "GROUPED_CONV_2D:CONV_2D",
    fixed=("filter", "bias"),
    rule=_unusable_factor,
)
def convolve(
    name: str, graph: Graph, x: Value, filter: Value, bias: Value, output: Value, **params: Any
) -> Value:
    x, filter, bias, output = _for_kernel(graph, x, filter, bias, output)
    window = _window(graph, x, filter.shape[1:3], params)
    x, options = _padded(graph, x, window)
    options |= fused(params["activation"], output)
    options |= {"dilationHFactor": window.rows.dilation, "dilationWFactor": window.columns.dilation}
    if name == "DEPTHWISE_CONV_2D":
        options["depthMultiplier"] = params["depth_multiplier"]
    return graph.emit(name, [x, filter, bias], output, **options)


@lowers("TRANSPOSE_CONV_2D", fixed=("filter", "bias", "output_shape"), rule=_unusable_factor)
def convolve_transposed(
    graph: Graph, x: Value, filter: Value, bias: Value, output: Value, **params: Any
) -> Value:
    """Except for TFLite's own SAME, the whole result is computed and then cut."""
    x, filter, bias, output = _for_kernel(graph, x, filter, bias, output)
    begin, extra, whole, is_same = [0] * 4, [(0, 0)] * 4, list(output.shape), True
    for axis, (name, head, _) in enumerate(AXES, 1):
        size, taps, extent = x.shape[axis], filter.shape[axis], output.shape[axis]
        _check_span(name, taps, stride := params[f"stride_{name}"])
        cut = (size - 1) * stride + taps - extent
        is_implied = params["padding"] == PaddingCode.SAME
        begin[axis] = max(0, cut) // 2 if is_implied else params[head] or 0
        is_same &= extent == size * stride and begin[axis] == max(0, cut) // 2 and cut >= 0
        # Cells past the last window hold the bias alone, as they do after more pixels of 0.
        extra[axis] = (0, max(0, -((cut - begin[axis]) // stride)))
        whole[axis] = (size + extra[axis][1] - 1) * stride + taps
    if not is_same:
        x = graph.pad(x, extra)
    shape = output.shape if is_same else whole
    graph.reserve(shape[1] * shape[2] * filter.shape[1] * filter.shape[2] * _POINTER_BYTES)
    result = graph.emit(
        "TRANSPOSE_CONV",
        [integers(shape), filter, x, bias],
        output.shaped(shape),
        padding=SAME if is_same else VALID,
        strideH=params["stride_height"],
        strideW=params["stride_width"],
        **fused(params["activation"], output),
    )
    return graph.slice(result, begin, output.shape)


@lowers("FULLY_CONNECTED", fixed_if_quantized=("weights", "bias"), rule=_unusable_factor)
def dense(
    graph: Graph, x: Value, weights: Value, bias: Value, activation: int, output: Value
) -> Value:
    x, weights, bias, output = _for_kernel(graph, x, weights, bias, output)
    rows = graph.reshape(x, (output.shape[0], weights.shape[1]))
    return graph.emit("FULLY_CONNECTED", [rows, weights, bias], output, **fused(activation, output))


def _pool(
    name: str, graph: Graph, x: Value, window: Window, activation: int, fill: float | None = None
) -> Value:
    rows, columns = window.rows, window.columns
    output = x.shaped((x.shape[0], *window.positions, x.shape[3]))
    if rows.taps == columns.taps == 1:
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
    if _scheme(window) is not None:
        return _pool("AVERAGE_POOL_2D", graph, x, window, activation)
    # The padding becomes part of the image, and must not count.
    means = _pool("AVERAGE_POOL_2D", graph, graph.real(x), window, 0)
    shares = []
    for axis in (window.rows, window.columns):
        starts = np.arange(axis.positions) * axis.stride - axis.before
        shares.append(axis.taps / ((starts + axis.taps).clip(max=axis.size) - starts.clip(0)))
    return graph.binary(
        "MUL", means, floats(np.outer(*shares)[..., None]), **fused(activation, means)
    )


@lowers("L2_POOL_2D")
def l2_pool(graph: Graph, x: Value, activation: int, **params: Any) -> Value:
    means = average_pool(graph, graph.unary("SQUARE", x), 0, **params)
    return activate(graph, graph.unary("SQRT", means), activation)


@lowers("RESIZE_BILINEAR:", "RESIZE_NEAREST_NEIGHBOR:")
def resize(
    name: str, graph: Graph, x: Value, align_corners: bool, half_pixel_centers: bool, output: Value
) -> Value:
    if name == "RESIZE_BILINEAR":
        graph.reserve(output.shape[1] * output.shape[2] * 5 * _POINTER_BYTES)
    elif x.scales:
        x = graph.resign(x, INT8)  # The uint8 kernel picks other cells, by fixed-point steps.
    return graph.emit(
        name,
        [x, integers(output.shape[1:3])],
        x.shaped(output.shape),
        alignCorners=bool(align_corners),
        halfPixelCenters=bool(half_pixel_centers),
    )
