"""Convolutions and the dense layer."""

from collections.abc import Mapping

import torch
from torch.nn import functional

from nnhal.common.runtime import Window
from nnhal.server.drivers.torch.kernel import Binding, Kernel, Lowering, Transform
from nnhal.server.drivers.torch.lowerings.geometry import (
    channels_first,
    channels_last,
    on_nchw,
    trimmed_window,
)
from nnhal.server.drivers.torch.lowerings.movement import padded
from nnhal.server.drivers.torch.lowerings.pointwise import activation_of


def _as_matrix(filter: torch.Tensor) -> torch.Tensor:
    return filter.flatten(1).T


def _as_depthwise(filter: torch.Tensor) -> torch.Tensor:
    return filter.permute(3, 0, 1, 2).contiguous()


def _as_transposed(filter: torch.Tensor) -> torch.Tensor:
    return filter.permute(3, 0, 1, 2).contiguous(memory_format=torch.channels_last)


def _fully_connected(op: Binding) -> Kernel:
    finish, rows = activation_of(op), (op.shape[0], -1)
    return Kernel(
        lambda x, weights, bias: finish(torch.addmm(bias, x.reshape(rows), weights)),
        *(op.number("x"), op.number("weights", _as_matrix), op.number("bias")),
    )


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


LOWERINGS: Mapping[str, Lowering] = {
    "FULLY_CONNECTED": _fully_connected,
    "CONV_2D": lambda op: _convolution(op, 1),
    "GROUPED_CONV_2D": lambda op: _convolution(op, op["num_groups"]),
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV_2D": _transposed,
}
