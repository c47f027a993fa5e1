"""Layouts and windows, in the terms that PyTorch takes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from nnhal.common import Node, require
from nnhal.common.runtime import Axis, Tensors, Window, window_of
from nnhal.server.drivers.torch.kernel import Binding, Kernel, Source

POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
WINDOWED = (*POOLS, "CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D")
# A padded image is made in full, so it may be only this much larger than input and output.
_MOST_GROWTH = 16
_SMALL_AREA = 256 * 256


def channels_first(image: torch.Tensor) -> torch.Tensor:
    """Views NHWC as NCHW, which PyTorch calls channels-last and convolves without a copy."""
    return image.permute(0, 3, 1, 2)


def channels_last(image: torch.Tensor) -> torch.Tensor:
    return image.permute(0, 2, 3, 1)


def padded(x: torch.Tensor, amounts: Sequence[Sequence[int]], fill: float = 0) -> torch.Tensor:
    """Pads the last axes of `x` by (before, after) pairs. If all are 0, returns `x` itself."""
    flat = [amount for pair in reversed(amounts) for amount in pair]
    return torch.nn.functional.pad(x, flat, value=fill) if any(flat) else x


def on_nchw(op: Binding, function: Callable[..., torch.Tensor], *sources: Source) -> Kernel:
    """Returns a kernel whose `function` gets its first source, and gives its result, as NCHW."""
    if op["nchw"]:
        return Kernel(function, *sources)
    return Kernel(lambda x, *rest: channels_last(function(channels_first(x), *rest)), *sources)


def trimmed_window(node: Node, tensors: Tensors) -> Window:
    """Returns the window of an operation in WINDOWED, without strides, padding or taps never used.

    Raises RuleViolation if too much of it is padding.
    """
    whole, name = window_of(node, tensors), node.type.name
    axes = [whole.rows, whole.columns]
    if name == "TRANSPOSE_CONV_2D":
        axes = [axis if axis.positions > 1 else replace(axis, stride=1) for axis in axes]
    else:
        axes = [_trimmed(_without_idle_taps(axis) if name in POOLS else axis) for axis in axes]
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
    after = max(0, reach - axis.before - axis.size)
    # The least stride that leaves one position. With one longer than the padded image, PyTorch's
    # convolution on the CPU can return garbage.
    single = axis.before + axis.size + max(axis.before, after) - axis.span + 1
    return replace(
        axis,
        stride=axis.stride if axis.positions > 1 else single,
        dilation=axis.dilation if axis.taps > 1 else 1,
        after=after,
    )


def _without_idle_taps(axis: Axis) -> Axis:
    """Drops the taps at each end of a pool's window that are on padding at every position."""
    head = max(0, axis.before - (axis.positions - 1) * axis.stride)
    tail = max(0, axis.taps - axis.before - axis.size)
    taps = axis.taps - head - tail
    return replace(axis, taps=taps, before=axis.before - head, after=axis.after - tail)
