"""Convolutions, the dense layer, pools, resizing, and trading pixels for channels or images."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch.nn import functional

from nnhal.common.runtime import (
    Array,
    Shape,
    Window,
    nhwc_shape,
    round_half_away,
    source_coordinates,
)
from nnhal.server.drivers.torch.kernel import Binding, Kernel, Lowering, Source, Transform
from nnhal.server.drivers.torch.lowerings.geometry import (
    POOLS,
    channels_first,
    channels_last,
    on_nchw,
    padded,
    trimmed_window,
)
from nnhal.server.drivers.torch.lowerings.pointwise import activation_of


def _as_matrix(filter: torch.Tensor) -> torch.Tensor:
    return filter.flatten(1).T


def _as_depthwise(filter: torch.Tensor) -> torch.Tensor:
    return filter.permute(3, 0, 1, 2).contiguous()


def _as_transposed(filter: torch.Tensor) -> torch.Tensor:
    return filter.permute(3, 0, 1, 2).contiguous(memory_format=torch.channels_last)


def _batch_matmul(op: Binding) -> Kernel:
    """CUDA multiplies no integer matrices, but float64 is exact for sums of 32-bit products."""
    adj_x, adj_y, is_whole = op["adj_x"], op["adj_y"], op["x"].dtype.kind == "i"
    widened = (torch.Tensor.double,) * is_whole

    def multiply(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        sums = (x.mT if adj_x else x) @ (y.mT if adj_y else y)
        return sums.long() if is_whole else sums

    return Kernel(multiply, op.number("x", *widened), op.number("y", *widened))


def _fully_connected(op: Binding) -> Kernel:
    finish, rows = activation_of(op), (op.shape[0], -1)
    sources = op.number("x"), op.number("weights", _as_matrix), op.number("bias")
    return Kernel(lambda x, w, bias: finish(torch.addmm(bias, x.reshape(rows), w)), *sources)


def _by_matrix_product(op: Binding, window: Window) -> Kernel:
    """Convolves with each window as a row of a matrix. At 1 x 1 and stride 1 nothing is copied."""
    rows, columns, finish = window.rows, window.columns, activation_of(op)
    amounts = [(rows.before, rows.after), (columns.before, columns.after), (0, 0)]

    def convolve(x: torch.Tensor, filter: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        patches = padded(channels_last(x), amounts)
        if (rows.span, columns.span, rows.stride, columns.stride) != (1, 1, 1, 1):
            for at, axis in enumerate((rows, columns), 1):
                patches = patches.unfold(at, axis.span, axis.stride)[..., :: axis.dilation]
            patches = patches.movedim(3, -1)
        sums = torch.addmm(bias, patches.reshape(-1, len(filter)), filter)
        return channels_first(finish(sums).view(len(x), *window.positions, -1))

    return on_nchw(op, convolve, op.number("x"), op.number("filter", _as_matrix), op.number("bias"))


def _convolution(op: Binding, groups: int, arrange: Transform = channels_first) -> Kernel:
    window = trimmed_window(op.node, op.tensors)
    axes, (height, width) = (window.rows, window.columns), window.positions
    is_pointwise = all(axis.taps == 1 for axis in axes)
    if groups == 1 and arrange is channels_first and (is_pointwise or op.constants.avoid_cudnn):
        return _by_matrix_product(op, window)
    # PyTorch pads both ends alike without a copy. Only what the far end needs beyond that is one.
    both = [axis.before for axis in axes]
    extra = [(0, max(0, axis.after - axis.before)) for axis in axes]
    strides, dilations = [axis.stride for axis in axes], [axis.dilation for axis in axes]
    finish = activation_of(op)

    def convolve(x: torch.Tensor, filter: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        sums = functional.conv2d(padded(x, extra), filter, bias, strides, both, dilations, groups)
        return finish(sums)[:, :, :height, :width]

    return on_nchw(op, convolve, op.number("x"), op.number("filter", arrange), op.number("bias"))


def _depthwise(op: Binding) -> Kernel:
    return _convolution(op, op["filter"].shape[3] // op["depth_multiplier"], _as_depthwise)


def _transposed(op: Binding) -> Kernel:
    window, finish = trimmed_window(op.node, op.tensors), activation_of(op)
    rows, columns = window.rows, window.columns
    # The output may reach past the last pixel's taps, where it is only the bias.
    extra = [(0, max(0, -axis.after)) for axis in (rows, columns)]

    def convolve(x: torch.Tensor, filter: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        whole = functional.conv_transpose2d(x, filter, stride=(rows.stride, columns.stride))
        sums = padded(whole, extra).narrow(2, rows.before, rows.size)
        return finish(sums.narrow(3, columns.before, columns.size) + bias.view(-1, 1, 1))

    sources = op.number("x"), op.number("filter", _as_transposed), op.number("bias")
    return on_nchw(op, convolve, *sources)


def _pool(op: Binding) -> Kernel:
    window, finish, name = trimmed_window(op.node, op.tensors), activation_of(op), op.node.type.name
    axes = window.rows, window.columns
    amounts = [(axis.before, axis.after) for axis in axes]
    taps, strides = [axis.taps for axis in axes], [axis.stride for axis in axes]

    def peak(x: torch.Tensor) -> torch.Tensor:
        return finish(functional.max_pool2d(padded(x, amounts, -math.inf), taps, strides))

    if name == "MAX_POOL_2D":
        return on_nchw(op, peak, op.number("x"))
    counts = op.upload(window.cell_counts()[..., 0].astype(np.float64))

    def mean(x: torch.Tensor) -> torch.Tensor:
        return functional.avg_pool2d(padded(x, amounts), taps, strides, divisor_override=1) / counts

    # float32 would lose more than the tolerance over a large window.
    if name == "AVERAGE_POOL_2D":
        return on_nchw(op, lambda x: finish(mean(x.double())), op.stored("x"))
    return on_nchw(op, lambda x: finish(mean(x.double().square()).sqrt()), op.stored("x"))


def _cells(op: Binding, axis: int, at: Array) -> Transform:
    """Picks the cells `at` of an axis of the image, or the last for those beyond it."""
    indices = op.upload(np.minimum(at.astype(np.int64), op["x"].shape[axis] - 1))
    return lambda image: image.index_select(axis, indices)


def _nearest(op: Binding, axis: int, at: Array) -> Transform:
    return _cells(op, axis, round_half_away(at) if op["align_corners"] else at)


def _linear(op: Binding, axis: int, at: Array) -> Transform:
    at = np.maximum(at - 0.5 * op["half_pixel_centers"], 0)
    low, high = _cells(op, axis, np.floor(at)), _cells(op, axis, np.ceil(at))
    share = (at % 1).reshape(-1, *(1,) * (3 - axis))
    of_low, of_high = op.upload(1 - share), op.upload(share)
    return lambda image: low(image).mul_(of_low).addcmul_(high(image), of_high)


def _resize(op: Binding, along: Callable[[Binding, int, Array], Transform], x: Source) -> Kernel:
    """Resizes an axis at a time, since PyTorch lacks the HAL's default way to place cells."""
    old, new = op["x"].shape, op.shape
    sampling = op["align_corners"], op["half_pixel_centers"]
    axes = sorted((2, 3) if op["nchw"] else (1, 2), key=lambda axis: new[axis] / old[axis])
    first, second = (along(op, a, source_coordinates(old[a], new[a], *sampling)) for a in axes)
    return Kernel(lambda image: second(first(image)), x)


def _rearranged(
    op: Binding, cells: Shape, order: Shape, amounts: Sequence[Sequence[int]] = ()
) -> Kernel:
    """Pads an NHWC image, cuts it into the six axes `cells`, and reads them in `order`."""
    shape = nhwc_shape(op.shape, op["nchw"])

    def rearrange(x: torch.Tensor) -> torch.Tensor:
        image = channels_last(padded(x, amounts))
        return channels_first(image.reshape(cells).permute(order).reshape(shape))

    return on_nchw(op, rearrange, op.stored("x"))


def _space_to_depth(op: Binding) -> Kernel:
    batch, height, width, _ = nhwc_shape(op.shape, op["nchw"])
    size = op["block_size"]
    return _rearranged(op, (batch, height, size, width, size, -1), (0, 1, 3, 2, 4, 5))


def _depth_to_space(op: Binding) -> Kernel:
    pixels, size = nhwc_shape(op["x"].shape, op["nchw"])[:3], op["block_size"]
    return _rearranged(op, (*pixels, size, size, -1), (0, 1, 3, 2, 4, 5))


def _space_to_batch(op: Binding) -> Kernel:
    _, height, width, depth = nhwc_shape(op.shape, op["nchw"])
    rows, columns = op["block_shape"].data.tolist()
    cells = (-1, height, rows, width, columns, depth)
    return _rearranged(op, cells, (2, 4, 0, 1, 3, 5), op["paddings"].data.tolist())


def _batch_to_space(op: Binding) -> Kernel:
    cells = (*op["block_shape"].data.tolist(), -1, *nhwc_shape(op["x"].shape, op["nchw"])[1:])
    return _rearranged(op, cells, (2, 3, 0, 4, 1, 5))


LOWERINGS: Mapping[str, Lowering] = {
    **dict.fromkeys(POOLS, _pool),
    "BATCH_MATMUL": _batch_matmul,
    "FULLY_CONNECTED": _fully_connected,
    "CONV_2D": lambda op: _convolution(op, 1),
    "GROUPED_CONV_2D": lambda op: _convolution(op, op["num_groups"]),
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV_2D": _transposed,
    "RESIZE_BILINEAR": lambda op: _resize(op, _linear, op.number("x")),
    "RESIZE_NEAREST_NEIGHBOR": lambda op: _resize(op, _nearest, op.stored("x")),
    "SPACE_TO_DEPTH": _space_to_depth,
    "DEPTH_TO_SPACE": _depth_to_space,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
}
