"""Convolutions, dense layers, pools and resizes."""

from typing import Any

import numpy as np

from nnhal.client.builder import Value
from nnhal.client.delegate.fallback import Cause, require, require_since
from nnhal.client.tflite.mappings.source_op import Mapper, SourceOp
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType

_PADDINGS = {0: "same", 1: "valid"}


def _window(s: SourceOp) -> dict[str, Any]:
    require(s.option("padding") in _PADDINGS, Cause.OPTION, "its padding is neither SAME nor VALID")
    return {
        "padding": _PADDINGS[s.option("padding")],
        "stride_width": s.option("strideW"),
        "stride_height": s.option("strideH"),
        "activation": s.activation(),
        "out": s.out(),
    }


def _dilation(s: SourceOp) -> dict[str, Any]:
    width, height = s.option("dilationWFactor"), s.option("dilationHFactor")
    return {"dilation_width": width, "dilation_height": height}


def _filter(s: SourceOp, x: int = 0, shape: Shape | None = None) -> Value:
    """Returns input 1 as the filter for input `x`, reshaped to any `shape`."""
    s.require_not_hybrid(x, 1)
    tensor = s.tensor(1)
    per_channel = tensor.is_quantized and len(tensor.scales) > 1
    if per_channel or tensor.dtype == np.int8:
        symmetric = tensor.dtype == np.int8 and not any(tensor.zero_points)
        require(symmetric, Cause.TYPE, "input 1 (filter) must be int8 with zero points of 0")
    if not per_channel:
        return s.value(1, shape)
    data = s.constant(1, "a per-channel filter").reshape(shape or s.shape(1))
    return s.hal.constant(data, scale=tensor.scales, channel_dim=tensor.channel_axis)


def _bias(s: SourceOp, position: int, channels: int) -> Value | Array:
    """Returns the bias, or zeros if it is omitted. The builder gives a quantized one its scale."""
    dtype = s.outputs[0].dtype
    if not s.has(position):
        return np.zeros(channels, dtype if dtype.kind == "f" else np.int32)
    if dtype.kind == "f":
        return s.value(position, (s.tensor(position).size,))
    return s.constant(position, "a quantized bias").ravel()


def conv_2d(s: SourceOp) -> Value:
    channels, _, _, depth = s.shape(1, rank=4)
    operands = (s.value(0), _filter(s), _bias(s, 2, channels))
    groups = s.shape(0, rank=4)[3] // depth
    if groups <= 1:
        return s.hal.conv_2d(*operands, **(_window(s) | _dilation(s)))
    plain = set(_dilation(s).values()) == {1}
    require(plain, Cause.OPTION, "the HAL's GROUPED_CONV_2D has no dilation")
    return s.hal.grouped_conv_2d(*operands, num_groups=groups, **_window(s))


def depthwise_conv_2d(s: SourceOp) -> Value:
    channels = s.shape(1, rank=4)[3]
    operands = (s.value(0), _filter(s), _bias(s, 2, channels))
    # LiteRT ignores the option, which some converters leave at 0.
    multiplier = channels // s.shape(0, rank=4)[3]
    options = _window(s) | _dilation(s)
    return s.hal.depthwise_conv_2d(*operands, depth_multiplier=multiplier, **options)


def transpose_conv(s: SourceOp) -> Value:
    """Uses explicit padding, since LiteRT takes output sizes that SAME and VALID do not give."""
    options, wanted = _window(s), s.integers(0, "output shape")
    same = options.pop("padding") == "same"
    filter_shape, input_shape = s.shape(1, rank=4), s.shape(2, rank=4)
    for axis, name, head, tail in ((1, "height", "top", "bottom"), (2, "width", "left", "right")):
        stride, extent, size = options[f"stride_{name}"], wanted[axis], filter_shape[axis]
        require(stride > 0, Cause.OPTION, f"its stride is {stride}")
        steps = (extent - (1 if same else size)) // stride
        before = max(steps * stride + size - extent, 0) // 2
        options[f"padding_{head}"] = before
        options[f"padding_{tail}"] = (input_shape[axis] - 1) * stride + size - before - extent
    operands = (s.value(2), _filter(s, x=2), _bias(s, 3, filter_shape[0]))
    return s.hal.transpose_conv_2d(*operands, **options)


def fully_connected(s: SourceOp) -> Value:
    require(not s.option("weightsFormat"), Cause.OPTION, "its weights are shuffled")
    require(not np.any(s.option("quantSpec")), Cause.OPTION, "it has a quantSpec")
    s.require_not_hybrid(0, 1)
    units, depth = s.shape(1, rank=2)
    rows, bias = s.tensor(0).size // max(depth, 1), _bias(s, 2, units)
    options: dict[str, Any] = {"activation": s.activation(), "out": s.out()}
    if s.tensor(1).is_quantized and len(s.tensor(1).scales) > 1:
        # Only a convolution can have a scale for each channel.
        filter = _filter(s, shape=(units, 1, 1, depth))
        return s.shaped(s.hal.conv_2d(s.value(0, (rows, 1, 1, depth)), filter, bias, **options))
    x = s.value(0, (rows, depth) if len(s.shape(0)) < 2 else None)
    return s.shaped(s.hal.fully_connected(x, s.value(1), bias, **options))


def batch_matmul(s: SourceOp) -> Value:
    """Maps a product with one constant matrix to FULLY_CONNECTED, which more devices have."""
    s.require_not_hybrid(0, 1)
    single = s.tensor(1).is_constant and set(s.shape(1)[:-2]) <= {1} and not s.option("adjX")
    if not single or s.tensor(0).type_name == "INT32":
        require_since(s.version, OperationType.BATCH_MATMUL.since, s.name)
        batch = np.broadcast_shapes(s.shape(0)[:-2], s.shape(1)[:-2])
        x, y = (_broadcast(s, at, (*batch, *s.shape(at)[-2:])) for at in (0, 1))
        adjoint = {"adj_x": bool(s.option("adjX")), "adj_y": bool(s.option("adjY"))}
        return s.build(s.name, x, y, **adjoint, out=s.out())
    matrix = s.constant(1, "the matrix").reshape(s.shape(1)[-2:])
    weights = matrix if s.option("adjY") else matrix.T
    bias = _bias(s, 2, len(weights))
    return s.shaped(s.hal.fully_connected(s.value(0), s.like(1, weights), bias, out=s.out()))


def _broadcast(s: SourceOp, position: int, shape: Shape) -> Value:
    """Returns an input, repeated to `shape`, since the HAL's BATCH_MATMUL does not broadcast."""
    own = (1,) * (len(shape) - len(s.shape(position))) + s.shape(position)
    if own == shape:
        return s.value(position, shape)
    if (data := s.tensor(position).data) is not None:
        return s.like(position, np.broadcast_to(data, shape))
    return s.hal.tile(s.value(position, own), np.floor_divide(shape, own))


def pool(s: SourceOp) -> Value:
    size = {"filter_width": s.option("filterWidth"), "filter_height": s.option("filterHeight")}
    return s.build(s.name, s.value(0), **size, **_window(s))


def resize(s: SourceOp) -> Value:
    # TFLite has the height first, and the HAL the width.
    height, width = s.integers(1, "size")
    size = {"output_width": width, "output_height": height}
    corners, centres = bool(s.option("alignCorners")), bool(s.option("halfPixelCenters"))
    sampling = {"align_corners": corners, "half_pixel_centers": centres}
    return s.build(s.name, s.value(0), **size, **sampling, out=s.out())


MAPPINGS: dict[str, Mapper] = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), pool),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), resize),
    "BATCH_MATMUL": batch_matmul,
    "CONV_2D": conv_2d,
    "DEPTHWISE_CONV_2D": depthwise_conv_2d,
    "FULLY_CONNECTED": fully_connected,
    "TRANSPOSE_CONV": transpose_conv,
}
