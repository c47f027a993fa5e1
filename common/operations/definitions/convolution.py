"""Two-dimensional convolutions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import ACTIVATION
from nnhal.common.operations.aliases import (
    F16,
    F32,
    I32,
    Q8,
    Q8_PER_CHANNEL,
    Q8_SIGNED,
    V1_0,
    V1_2,
    V1_3,
)
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._correlate import correlate, spread
from nnhal.common.operations.definitions._weights import (
    Weights,
    has_small_output_scale,
    layer_cost,
    require_channel_dim,
)
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.layout import NCHW, from_nhwc, nhwc_shape, stored_shape, to_nhwc
from nnhal.common.operations.op import Op, require, require_shape
from nnhal.common.operations.quant import product_of
from nnhal.common.operations.signature import Gate, Types, either, forms, optional, scalar, tensor
from nnhal.common.operations.sweeps import layers
from nnhal.common.operations.window import (
    DILATION,
    PADDING,
    SCHEME,
    STRIDES,
    Window,
    require_image,
)

_TENSORS = (
    tensor("x", rank=4),
    tensor("filter", "W", rank=4),
    tensor("bias", "B", rank=1, quant=product_of("x", "filter")),
)
_LAYOUT_AND_DILATION = (optional(V1_2, NCHW), optional(V1_2, *DILATION))
_TYPES = (
    Types(V1_0, T=F32, W=F32, B=F32),
    Types(V1_0, T=Q8, W=Q8, B=I32),
    Types(V1_2, T=F16, W=F16, B=F16),
    Types(V1_2, T=Q8, W=Q8_PER_CHANNEL, B=I32),
    Types(V1_3, T=Q8_SIGNED, W=(Q8_SIGNED, Q8_PER_CHANNEL), B=I32),
)
_TYPES_SINCE_1_2 = tuple(Types(max(V1_2, row.since), **row.variables) for row in _TYPES)
_SMALL_OUTPUT_SCALE = Gate(
    V1_2,
    "an output scale not above input scale * filter scale",
    lambda x, filter, output: has_small_output_scale(x, filter, output),
)


def _require_filter(filter: Tensor, bias: Tensor, depth_out: int) -> None:
    require(filter.size, "filter", "is zero-sized")
    require_shape("bias", bias, (depth_out,))


def _require_depth(taken: int, image: Shape) -> None:
    require(taken == image[3], "filter", f"takes {taken} channels, but x has {image[3]}")


def _output_shape(image: Shape, filter: Tensor, depth_out: int, params: Mapping[str, Any]) -> Shape:
    window = Window.of(image, filter.shape[1:3], params)
    return stored_shape((image[0], *window.positions, depth_out), params["nchw"])


class _Convolution(Op):
    error_bound = Bound.CONVOLUTION

    @staticmethod
    def check(filter: Tensor) -> None:
        require_channel_dim(filter, 0)

    @staticmethod
    def pack(x: Tensor, filter: Tensor, bias: Tensor, activation: int, output: Tensor) -> Weights:
        return Weights.pack(x, filter, bias, activation, output)

    @staticmethod
    def cost(x: Tensor, filter: Tensor, bias: Tensor, nchw: bool, output: Tensor) -> Cost:
        image, result = nhwc_shape(x.shape, nchw), nhwc_shape(output.shape, nchw)
        # A tap meets each pixel of the input, and each of the output, once at most.
        pixels = image[0] * min(image[1], result[1]) * min(image[2], result[2])
        return layer_cost(pixels * filter.size, max(image[3], bias.size))

    @staticmethod
    def kernel(x: Tensor, nchw: bool, packed: Weights, **params: Any) -> Array:
        image = to_nhwc(x.data, nchw)
        window = Window.of(image.shape, packed.filter.shape[:2], params)
        return from_nhwc(correlate(image, packed, window), nchw)


class Conv2D(_Convolution, code=OperationType.CONV_2D):
    """Convolves an image with a filter [depth_out, height, width, depth_in], and adds a bias."""

    inputs = forms(*_TENSORS, PADDING, *STRIDES, ACTIVATION, *_LAYOUT_AND_DILATION)
    types = _TYPES
    gates = (_SMALL_OUTPUT_SCALE,)
    early_ranks = ("x", "filter")
    zero_sized = True
    sweep = layers.CONVOLUTION

    @staticmethod
    def shape(x: Tensor, filter: Tensor, bias: Tensor, **params: Any) -> Shape:
        image = nhwc_shape(x.shape, params["nchw"])
        _require_filter(filter, bias, filter.shape[0])
        _require_depth(filter.shape[3], image)
        return _output_shape(image, filter, filter.shape[0], params)


class DepthwiseConv2D(_Convolution, code=OperationType.DEPTHWISE_CONV_2D):
    """Convolves each channel with `depth_multiplier` filters of its own, and adds a bias.

    The filter is [1, height, width, depth_out]. Output channel c reads input channel
    c // depth_multiplier.
    """

    inputs = forms(
        *_TENSORS,
        PADDING,
        *STRIDES,
        scalar("depth_multiplier", default=1, minimum=1),
        ACTIVATION,
        *_LAYOUT_AND_DILATION,
    )
    types = _TYPES
    gates = (_SMALL_OUTPUT_SCALE,)
    zero_sized = True
    sweep = layers.DEPTHWISE

    @staticmethod
    def check(filter: Tensor) -> None:
        require_channel_dim(filter, 3)

    @staticmethod
    def shape(
        x: Tensor, filter: Tensor, bias: Tensor, depth_multiplier: int, **params: Any
    ) -> Shape:
        image, depth_out = nhwc_shape(x.shape, params["nchw"]), filter.shape[3]
        require_shape("filter", filter, (1, *filter.shape[1:]))
        _require_filter(filter, bias, depth_out)
        require(
            image[3] * depth_multiplier == depth_out,
            "depth_multiplier",
            f"is {depth_multiplier}, but x has {image[3]} channels and the filter {depth_out}",
        )
        return _output_shape(image, filter, depth_out, params)

    @staticmethod
    def pack(x: Tensor, filter: Tensor, bias: Tensor, activation: int, output: Tensor) -> Weights:
        weights = Weights.pack(x, filter, bias, activation, output, channel_dim=3)
        # This is a grouped convolution whose groups are one channel deep.
        return replace(weights, filter=weights.filter.transpose(1, 2, 0, 3))


class GroupedConv2D(_Convolution, code=OperationType.GROUPED_CONV_2D):
    """Splits input and output channels into `num_groups` runs, and convolves each pair apart.

    The filter is [depth_out, height, width, depth_in / num_groups]. A bias is added.
    """

    inputs = forms(*_TENSORS, PADDING, *STRIDES, scalar("num_groups", minimum=1), ACTIVATION, NCHW)
    types = _TYPES_SINCE_1_2
    sweep = layers.GROUPED

    @staticmethod
    def shape(x: Tensor, filter: Tensor, bias: Tensor, num_groups: int, **params: Any) -> Shape:
        image = nhwc_shape(x.shape, params["nchw"])
        depth_out, _, _, group_depth = filter.shape
        _require_filter(filter, bias, depth_out)
        require(
            group_depth * num_groups == image[3],
            "num_groups",
            f"is {num_groups}, but x has {image[3]} channels and a group takes {group_depth}",
        )
        require(
            depth_out % num_groups == 0,
            "num_groups",
            f"is {num_groups}, must divide the {depth_out} output channels",
        )
        return _output_shape(image, filter, depth_out, params)


class TransposeConv2D(_Convolution, code=OperationType.TRANSPOSE_CONV_2D):
    """Sums each pixel times a filter [depth_out, height, width, depth_in], and adds a bias.

    Neighbouring pixels land a stride apart, and the padding is cut off, so an extent comes out
    as (input - 1) * stride + filter - padding. Negative padding at the right or bottom extends
    the output. `output_shape` serves to work out the padding of SAME.
    """

    inputs = forms(
        *_TENSORS,
        either(
            (V1_0, (tensor("output_shape", I32, rank=1), SCHEME)),
            (
                V1_0,
                (
                    scalar("padding_left", default=0, minimum=0),
                    scalar("padding_right", default=0),
                    scalar("padding_top", default=0, minimum=0),
                    scalar("padding_bottom", default=0),
                ),
            ),
        ),
        *STRIDES,
        ACTIVATION,
        NCHW,
    )
    types = _TYPES_SINCE_1_2
    zero_sized = True
    sweep = layers.TRANSPOSED

    @staticmethod
    def shape(x: Tensor, filter: Tensor, bias: Tensor, **params: Any) -> Shape:
        image, depth_out = nhwc_shape(x.shape, params["nchw"]), filter.shape[0]
        require_image(image)
        _require_filter(filter, bias, depth_out)
        _require_depth(filter.shape[3], image)
        require_shape("output_shape", params["output_shape"], (4,))
        window = Window.transposed(image, filter.shape[1:3], params)
        shape = (image[0], window.rows.size, window.columns.size, depth_out)
        return stored_shape(shape, params["nchw"])

    @staticmethod
    def kernel(x: Tensor, nchw: bool, packed: Weights, **params: Any) -> Array:
        image = to_nhwc(x.data, nchw)
        window = Window.transposed(image.shape, packed.filter.shape[:2], params | {"nchw": nchw})
        return from_nhwc(spread(image, packed, window), nchw)
