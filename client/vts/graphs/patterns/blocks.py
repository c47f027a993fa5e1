"""Blocks of published networks, which compilers recognize as a whole."""

import numpy as np

from nnhal.client.vts.graphs.network import Network
from nnhal.client.vts.graphs.patterns.pattern import Outputs, pattern
from nnhal.common.model.tensor import Tensor


def _uneven_image(net: Network, low: float = -2) -> Tensor:
    """Returns an input whose channels have different means, and whose pixels have too."""
    shape, uniform = (2, 5, 6, 8), net.dice.uniform
    parts = uniform(0, 1, shape), uniform(0, 2, (2, 1, 1, 8)), uniform(0, 1, (2, 5, 6, 1))
    return net.input_of(np.asarray(low + sum(parts)))


@pattern("CONV_2D ADD")
def residual(net: Network) -> Outputs:
    """The second block adds the first one's result, which its convolution has also read."""
    x = net.image()
    first = net("ADD", net("CONV_2D", x), x, activation="relu")
    return [net("ADD", first, net("CONV_2D", first, size=1))]


@pattern("CONV_2D ADD", rare=True)
def projected_residual(net: Network) -> Outputs:
    x = net.image()
    shortcut = net("CONV_2D", x, size=1, stride=2, depth=12)
    return [net("ADD", net("CONV_2D", x, stride=2, depth=12), shortcut, activation="relu")]


@pattern("CONV_2D DEPTHWISE_CONV_2D ADD")
def inverted_residual(net: Network) -> Outputs:
    x = net.input((1, 7, 6, 4))
    wide = net("CONV_2D", x, size=1, depth=12, activation="relu6")
    wide = net("DEPTHWISE_CONV_2D", wide, activation="relu6")
    return [net("ADD", x, net("CONV_2D", wide, size=1, depth=4))]


@pattern("MEAN CONV_2D LOGISTIC MUL")
def squeeze_excite(net: Network) -> Outputs:
    x, net.gain = _uneven_image(net), 1
    squeezed = net("MEAN", x, axes=(1, 2), keep_dims=1)
    squeezed = net("CONV_2D", squeezed, size=1, depth=4, activation="relu")
    return [net("MUL", x, net("LOGISTIC", net("CONV_2D", squeezed, size=1, depth=8)))]


@pattern("AVERAGE_POOL_2D FULLY_CONNECTED RESHAPE MUL", rare=True)
def squeeze_excite_by_pool(net: Network) -> Outputs:
    x = _uneven_image(net)
    squeezed = net("AVERAGE_POOL_2D", x, size=x.shape[1:3], padding="valid")
    gates = net("FULLY_CONNECTED", squeezed, activation="relu1")
    return [net("MUL", net("RESHAPE", gates, shape=squeezed.shape), x)]


@pattern("MEAN", each="SUB MUL", rare="ADD DIV")
def own_mean(net: Network, op: str) -> Outputs:
    """Combines x with its mean over the image, over the channels, and over all but the channels."""
    x = _uneven_image(net, 0.5 if op == "DIV" else -1)
    return [
        net(op, x, net("MEAN", x, axes=(1, 2), keep_dims=1)),
        net(op, net("MEAN", x, axes=(-1,), keep_dims=1), x),
        net(op, x, net("MEAN", x, axes=(0, 1, 2))),
    ]


@pattern("AVERAGE_POOL_2D", rare="MUL ADD")
def own_pool(net: Network, op: str) -> Outputs:
    x = _uneven_image(net, -1)
    return [net(op, x, net("AVERAGE_POOL_2D", x, size=x.shape[1:3], padding="valid"))]


@pattern("REDUCE_MAX SUB EXP REDUCE_SUM DIV", rare=True)
def softmax_from_parts(net: Network) -> Outputs:
    """Only the first has one axis throughout, and so is a SOFTMAX."""
    x, outputs = net.input((6, 6)), []
    for axis in (1, 0):
        powers = net("EXP", net("SUB", x, net("REDUCE_MAX", x, axes=(1,), keep_dims=True)))
        outputs.append(net("DIV", powers, net("REDUCE_SUM", powers, axes=(axis,), keep_dims=True)))
    return outputs


@pattern("CONV_2D DEPTH_TO_SPACE", rare=True)
def pixel_shuffle(net: Network) -> Outputs:
    return [net("DEPTH_TO_SPACE", net("CONV_2D", net.image(), depth=12), block_size=2)]


@pattern("MEAN SUB MUL ADD RSQRT", rare=True)
def layer_norm(net: Network) -> Outputs:
    # Over many channels, 8 bits would hide a wrong square.
    x = net.input((2, 6, 3 if net.kind.type.is_quantized else 16))
    centered = net("SUB", x, net("MEAN", x, axes=(2,), keep_dims=1))
    variance = net("MEAN", net("MUL", centered, centered), axes=(2,), keep_dims=1)
    return [net("MUL", centered, net("RSQRT", net("ADD", variance, net.constant((1,), 0.2, 0.5))))]


@pattern("MUL", each="LOGISTIC", rare="TANH")
def gated_by(net: Network, op: str) -> Outputs:
    """Multiplies by a function of the same tensor, as swish does, and by one of another tensor."""
    x = net.image(-4, 4)
    return [net("MUL", x, net(op, x)), net("MUL", net(op, x), net.input(x.shape))]


@pattern("ADD MUL")
def hard_swish_from_parts(net: Network) -> Outputs:
    """The second has the form of x * relu6(x + 3) / 6, but other constants."""
    x, outputs = net.image(-5, 5), []
    for shift, factor in ((3, 1 / 6), (2, 1 / 4)):
        gate = net("ADD", x, net.constant((1,), shift, shift), activation="relu6")
        outputs.append(net("MUL", net("MUL", x, gate), net.constant((1,), factor, factor)))
    return outputs


@pattern("MUL MAXIMUM", rare=True)
def leaky_relu_from_parts(net: Network) -> Outputs:
    """With a slope above one, the maximum takes the other side."""
    x = net.image()
    slopes = net.constant((1,), 0.1, 0.3), net.constant((1,), 1.5, 2)
    return [net("MAXIMUM", net("MUL", x, slope), x) for slope in slopes]


@pattern("ADD", rare="RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def feature_pyramid(net: Network, op: str) -> Outputs:
    coarse = net(op, net.input((1, 3, 5, 4)), output_height=6, output_width=10)
    return [net("ADD", coarse, net.input(coarse.shape))]


@pattern("CONV_2D MEAN FULLY_CONNECTED", rare=True)
def classifier_head(net: Network) -> Outputs:
    features = net("CONV_2D", _uneven_image(net), size=1, activation="relu")
    return [net("FULLY_CONNECTED", net("MEAN", features, axes=(1, 2)), depth=10)]
