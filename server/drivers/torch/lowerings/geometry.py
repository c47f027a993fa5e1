"""Layouts and windows, in the terms that PyTorch takes."""

from collections.abc import Callable
from dataclasses import replace

import torch

from nnhal.common.model.enums import PaddingCode
from nnhal.common.operations.layout import nhwc_shape
from nnhal.common.operations.op import require
from nnhal.common.operations.window import AXES, Axis, Window
from nnhal.common.validation.valid_model import Node, Tensors
from nnhal.server.drivers.torch.binding import Binding, Kernel, Source

POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
WINDOWED = (*POOLS, "CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D")
# A padded image is made in full, so it may be only this much larger than input and output.
_MOST_GROWTH = 16
_SMALL_AREA = 256 * 256


def channels_first(image: torch.Tensor) -> torch.Tensor:
    """A view of NHWC as NCHW: what PyTorch calls channels-last, and convolves as it is."""
    return image.permute(0, 3, 1, 2)


def channels_last(image: torch.Tensor) -> torch.Tensor:
    return image.permute(0, 2, 3, 1)


def on_nchw(op: Binding, function: Callable[..., torch.Tensor], *sources: Source) -> Kernel:
    """A kernel that sees its first source, and gives its result, as NCHW. Neither is copied."""
    if op["nchw"]:
        return Kernel(function, *sources)
    return Kernel(lambda x, *rest: channels_last(function(channels_first(x), *rest)), *sources)


def window_of(node: Node, tensors: Tensors) -> Window:
    """The window of an operation in WINDOWED, with no stride, padding or tap that it never uses.

    For TRANSPOSE_CONV_2D, see `_spread`. Raises RuleViolation if too much of it is padding.
    """
    params = {name: node.argument(name, tensors) for name in node.wanted_by(node.op.shape)}
    image, name = nhwc_shape(params["x"].shape, params["nchw"]), node.type.name
    if name == "TRANSPOSE_CONV_2D":
        result = nhwc_shape(node.call(node.op.shape, tensors), params["nchw"])
        axes = []
        for at, (axis, head, _) in enumerate(AXES, 1):
            taps, stride = params["filter"].shape[at], params[f"stride_{axis}"]
            before = None if params["padding"] == PaddingCode.SAME else params[head] or 0
            axes.append(_spread(image[at], taps, stride, before, result[at]))
    elif name in POOLS:
        whole = Window.of(image, (params["filter_height"], params["filter_width"]), params)
        axes = [_trimmed(_without_idle_taps(axis)) for axis in (whole.rows, whole.columns)]
    else:
        whole = Window.of(image, params["filter"].shape[1:3], params)
        axes = [_trimmed(axis) for axis in (whole.rows, whole.columns)]
    rows, columns = axes
    used = max(rows.size * columns.size, rows.positions * columns.positions)
    require(
        rows.padded * columns.padded <= max(_SMALL_AREA, _MOST_GROWTH * used),
        "x",
        f"would be padded to {rows.padded} x {columns.padded}, "
        f"over {_MOST_GROWTH} times the area of both input and output",
    )
    return Window(rows, columns)


def _trimmed(axis: Axis) -> Axis:
    reach = (axis.positions - 1) * axis.stride + axis.span
    return replace(
        axis,
        stride=axis.stride if axis.positions > 1 else axis.size + axis.before + 1,
        dilation=axis.dilation if axis.taps > 1 else 1,
        after=max(0, reach - axis.before - axis.size),
    )


def _without_idle_taps(axis: Axis) -> Axis:
    """A pool's window, less the taps at each end that are on padding at every position."""
    head = max(0, axis.before - (axis.positions - 1) * axis.stride)
    tail = max(0, axis.taps - axis.before - axis.size)
    taps = axis.taps - head - tail
    return replace(axis, taps=taps, before=axis.before - head, after=axis.after - tail)


def _spread(size: int, taps: int, stride: int, before: int | None, extent: int) -> Axis:
    """The convolution that is transposed: `padded` is all that the input spreads over, and the
    output is `size` cells of that. A `before` of None is SAME.
    """
    whole = (size - 1) * stride + taps
    if before is None:
        before = max(0, whole - extent) // 2
    return Axis(extent, taps, stride if size > 1 else 1, 1, before, whole - extent - before)
