"""Two-dimensional convolutions."""

from typing import Any

import numpy as np

from nnhal.common.model import Array, Shape
from nnhal.common.op import Op, require, require_shape
from nnhal.common.operation_type import OperationType
from nnhal.common.operations._activation import ACTIVATION
from nnhal.common.operations._layout import NCHW, from_nhwc, nhwc_shape, stored_shape, to_nhwc
from nnhal.common.operations._weights import SMALL_OUTPUT_SCALE, Weights, require_channel_dim
from nnhal.common.operations._window import DILATION, PADDING, STRIDES, Window
from nnhal.common.signature import (
    F16,
    F32,
    I32,
    Q8,
    Q8_PER_CHANNEL,
    V1_0,
    V1_2,
    Types,
    forms,
    optional,
    product_of,
    tensor,
)
from nnhal.common.tensor import Tensor

_TENSORS = (
    tensor("x", rank=4),
    tensor("filter", "W", rank=4),
    tensor("bias", "B", rank=1, quant=product_of("x", "filter")),
)
_TYPES = (
    Types(V1_0, T=F32, W=F32, B=F32),
    Types(V1_0, T=Q8, W=Q8, B=I32),
    Types(V1_2, T=F16, W=F16, B=F16),
    Types(V1_2, T=Q8, W=Q8_PER_CHANNEL, B=I32),
)
# Patches are copied out this many values at a time, to bound memory and stay in cache.
_BLOCK = 1 << 20


def _correlate(patches: Array, filter: Array) -> Array:
    """Sums of [batch, y, x, tap y, tap x, in] patches times a [tap y, tap x, in, out] filter."""
    matrix = filter.reshape(-1, filter.shape[-1])
    batch, height, width = patches.shape[:3]
    sums = np.empty((batch, height, width, matrix.shape[1]), matrix.dtype)
    rows = max(1, _BLOCK // (width * len(matrix)))
    images = max(1, rows // height)
    for image in range(0, batch, images):
        for row in range(0, height, rows):
            block = np.s_[image : image + images, row : row + rows]
            product = patches[block].reshape(-1, len(matrix)) @ matrix
            sums[block] = product.reshape(sums[block].shape)
    return sums


class Conv2D(Op, code=OperationType.CONV_2D):
    """Convolves an image with a filter [depth_out, height, width, depth_in], and adds a bias."""

    inputs = forms(
        *_TENSORS, PADDING, *STRIDES, ACTIVATION, optional(V1_2, NCHW), optional(V1_2, *DILATION)
    )
    types = _TYPES
    gates = (SMALL_OUTPUT_SCALE,)
    zero_sized = True

    @staticmethod
    def check(filter: Tensor) -> None:
        require_channel_dim(filter, 0)

    @staticmethod
    def shape(x: Tensor, filter: Tensor, bias: Tensor, nchw: bool, **params: Any) -> Shape:
        batch, height, width, depth = nhwc_shape(x.shape, nchw)
        depth_out, taps_y, taps_x, depth_in = filter.shape
        require(filter.size, "filter", "is zero-sized")
        require(depth_in == depth, "filter", f"takes {depth_in} channels, but x has {depth}")
        require_shape("bias", bias, (depth_out,))
        window = Window.of((height, width), (taps_y, taps_x), params)
        return stored_shape((batch, *window.positions, depth_out), nchw)

    @staticmethod
    def pack(x: Tensor, filter: Tensor, bias: Tensor, output: Tensor) -> Weights:
        return Weights.pack(x, filter, bias, output, channel_dim=0)

    @staticmethod
    def kernel(
        x: Tensor, activation: int, nchw: bool, output: Tensor, packed: Weights, **params: Any
    ) -> Array:
        image = to_nhwc(packed.centred(x), nchw)
        window = Window.of(image.shape[1:3], packed.filter.shape[:2], params)
        sums = _correlate(window.patches(image), packed.filter)
        return from_nhwc(packed.finish(sums, activation, output), nchw)
