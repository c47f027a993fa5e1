"""Neighbours that compilers fuse. Most patterns have a pair that may be, and one that may not."""

import numpy as np

from nnhal.client.vts.graphs.network import Network
from nnhal.client.vts.graphs.patterns.pattern import Outputs, pattern
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Shape
from nnhal.common.model.tensor import Tensor

_LAYERS = "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED"
_WINDOWS = "CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D AVERAGE_POOL_2D"
_POOLS = "MAX_POOL_2D AVERAGE_POOL_2D"
_RARE_WINDOWS = "L2_POOL_2D GROUPED_CONV_2D TRANSPOSE_CONV_2D"


def _border(top: int, bottom: int, left: int, right: int) -> tuple[Shape, ...]:
    return (0, 0), (top, bottom), (left, right), (0, 0)


def _patchy(net: Network, low: float, high: float) -> Tensor:
    """Returns an image whose channels differ in level, so that a pool's results span the range."""
    noise = net.dice.uniform(-1, 1, (1, 6, 7, 8)) * (high - low) / 8
    return net.input_of(noise + np.linspace(low, high, 8)[net.dice.order(8)])


@pattern("PAD", each=f"{_WINDOWS} {_RARE_WINDOWS}")
def pad_before(net: Network, op: str) -> Outputs:
    """Unlike a pool's own padding, the zeros win a maximum and count in an average."""
    x = net.image(-4, 0.5)
    return [
        net(op, net("PAD", x, paddings=_border(0, 1, 0, 1)), stride=2, padding="valid"),
        net(op, net("PAD", x, paddings=_border(1, 1, 1, 1)), padding="valid"),
        net(op, net("PAD", x, paddings=_border(2, 0, 1, 3))),
    ]


@pattern("PAD", each="CONV_2D", rare="DEPTHWISE_CONV_2D MAX_POOL_2D")
def unfoldable_pad_before(net: Network, op: str) -> Outputs:
    """Pads the channels and the batch. One padded tensor is an output, and one is read twice."""
    x = net.image()
    seen, shared = (net("PAD", x, paddings=_border(1, 2, n, 1)) for n in (2, 0))
    return [
        net(op, net("PAD", x, paddings=((0, 0), (1, 1), (1, 1), (1, 2))), padding="valid"),
        net(op, net("PAD", x, paddings=((1, 0), (0, 1), (0, 1), (0, 0))), padding="valid"),
        net(op, seen, padding_left=1, padding_bottom=2),
        seen,
        *(net(op, shared, stride=stride, padding="valid") for stride in (1, 2)),
    ]


@pattern("PAD", rare="CONV_2D DEPTHWISE_CONV_2D", since=Version.V1_2)
def pad_before_dilated(net: Network, op: str) -> Outputs:
    x = net("PAD", net.image(), paddings=_border(2, 2, 1, 3))
    return [net(op, x, dilation=2, padding="valid")]


@pattern("PAD", rare="CONV_2D MAX_POOL_2D", since=Version.V1_2)
def pad_before_nchw(net: Network, op: str) -> Outputs:
    """The first border is of the height and width. The second would be so only in NHWC."""
    borders = ((0, 0), (0, 0), (1, 1), (1, 1)), _border(1, 1, 1, 1)
    inputs = net.input((1, 6, 5, 4), -4, 0.5), net.input((1, 4, 4, 6), -4, 0.5)
    padded = [net("PAD", x, paddings=border) for x, border in zip(inputs, borders, strict=True)]
    return [net(op, x, nchw=True, padding="valid") for x in padded]


@pattern("PAD_V2", each="CONV_2D", rare="DEPTHWISE_CONV_2D MAX_POOL_2D AVERAGE_POOL_2D")
def pad_value_before(net: Network, op: str) -> Outputs:
    x = net.image()
    value = x.data.max().item()
    return [
        net(op, net("PAD_V2", x, paddings=_border(1, 1, 1, 1), pad_value=value), padding="valid")
    ]


@pattern("RELU", each=f"{_WINDOWS} FULLY_CONNECTED ADD", rare=f"{_RARE_WINDOWS} MUL SUB")
def relu_after(net: Network, op: str) -> Outputs:
    """In the second pair both clamp. In the others the first result is an output, or read twice."""
    x = _patchy(net, -4, 4)
    pairs = [net("RELU", net(op, x, activation=fused)) for fused in ("none", "relu1")]
    seen, shared = net(op, x), net(op, x)
    return [*pairs, net("RELU", seen), seen, net("RELU", shared), net(op, shared)]


@pattern("RELU6", each="CONV_2D", rare=f"DEPTHWISE_CONV_2D FULLY_CONNECTED ADD {_POOLS}")
def relu6_after(net: Network, op: str) -> Outputs:
    x = _patchy(net, -8, 10)
    return [net("RELU6", net(op, x, activation=fused)) for fused in ("none", "relu", "relu1")]


@pattern("RELU1", rare=f"{_LAYERS} ADD {_POOLS}")
def relu1_after(net: Network, op: str) -> Outputs:
    x, net.gain = _patchy(net, -3, 3), 1.5
    return [net("RELU1", net(op, x, activation=fused)) for fused in ("none", "relu", "relu6")]


@pattern("CONV_2D", rare="RELU1 LOGISTIC TANH PRELU HARD_SWISH ELU SOFTMAX")
def conv_then(net: Network, op: str) -> Outputs:
    x, net.gain = net.image(), 0.8
    return [net(op, net("CONV_2D", x, size=1, activation=fused)) for fused in ("none", "relu")]


@pattern("RELU RELU1 RELU6", rare=True)
def clamps_in_a_row(net: Network) -> Outputs:
    x = net.image(-3, 8)
    return [
        net(second, net(first, x))
        for first, second in (("RELU6", "RELU"), ("RELU1", "RELU6"), ("RELU", "RELU1"))
    ]


@pattern("MINIMUM MAXIMUM", rare=True)
def clamp_from_parts(net: Network) -> Outputs:
    """Looks like RELU6, but for its limits."""
    x, low, high = net.image(-3, 8), net.constant((1,), -2, -1), net.constant((1,), 4, 5)
    return [
        net("MAXIMUM", net("MINIMUM", x, high), low),
        net("MINIMUM", high, net("MAXIMUM", low, x)),
    ]


@pattern("ADD", each=_LAYERS, rare=f"{_POOLS} {_RARE_WINDOWS} MUL")
def add_after(net: Network, op: str) -> Outputs:
    """Adds a bias, a bias after an activation, and an input that the sum could overwrite."""
    x = net.image()
    biased = net("ADD", net(op, x), activation="relu6")
    late = net("ADD", net.constant(x.shape[-1:]), net(op, x, activation="relu"))
    result = net(op, x)
    return [biased, late, net("ADD", net.input(result.shape), result, activation="relu")]


@pattern("ADD", rare=_LAYERS)
def unfusable_add_after(net: Network, op: str) -> Outputs:
    """The layer's result is an output, is both addends, or is smaller than the sum."""
    x = net.input((1, 4, 1, 4))
    seen, doubled, small = (net(op, x) for _ in range(3))
    larger = net.input((3, *small.shape[1:]) if small.rank == 4 else (3, *small.shape))
    return [net("ADD", seen), seen, net("ADD", doubled, doubled), net("ADD", small, larger)]


@pattern("FULLY_CONNECTED", rare="LOGISTIC TANH SOFTMAX")
def fully_connected_then(net: Network, op: str) -> Outputs:
    x, net.gain = net.input((6, 8)), 0.8
    return [net(op, net("FULLY_CONNECTED", x, activation=fused)) for fused in ("none", "relu")]


@pattern("CONV_2D", each="MUL", rare="ADD SUB DIV")
def conv_with_constant(net: Network, op: str) -> Outputs:
    """The constant is one number, one for each channel, or one for each column of as many."""
    x = net.input((1, 5, 4, 4))
    return [
        net(op, net("CONV_2D", x, size=1, activation=fused), net.constant(shape, -2, -0.5))
        for fused, shape in (("relu", (1,)), ("none", (4,)), ("none", (4, 1)))
    ]


@pattern("MUL ADD", each="CONV_2D", rare="DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV_2D")
def batch_norm_after(net: Network, op: str) -> Outputs:
    x = net.image()
    gamma, beta = net.constant(x.shape[-1:]), net.constant(x.shape[-1:])
    return [
        net("ADD", net("MUL", net(op, x), gamma), beta, activation="relu"),
        net("MUL", net("ADD", net(op, x), beta), gamma),
    ]


@pattern("CONV_2D", rare="ADD MUL RELU")
def padded_conv_after(net: Network, op: str) -> Outputs:
    """An addend cannot move into the bias, because the padding does not get it."""
    return [net("CONV_2D", net(op, net.image()))]


@pattern("CONV_2D", each="DEPTHWISE_CONV_2D", rare="MAX_POOL_2D AVERAGE_POOL_2D")
def conv_next_to(net: Network, op: str) -> Outputs:
    x = net.image()
    return [
        net("CONV_2D", net(op, x, activation="relu6"), size=1, depth=6),
        net(op, net("CONV_2D", x, size=1, depth=6, activation="relu"), stride=2),
    ]


@pattern(each="ADD MUL", rare="SUB CONV_2D FULLY_CONNECTED MAX_POOL_2D AVERAGE_POOL_2D")
def repeated(net: Network, op: str) -> Outputs:
    """Two that are linear merge into one, unless an activation is between them."""
    x = net.image(-4, 4)
    return [net(op, net(op, x, activation=fused)) for fused in ("none", "relu1")]


@pattern("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", each="CONV_2D", rare="DEPTHWISE_CONV_2D")
def space_to_batch_around(net: Network, op: str) -> Outputs:
    """The first is how converters write a dilated convolution. The second only looks like one."""
    x, outputs = net.input((1, 6, 8, 4)), []
    for block, paddings, padding in (
        ((2, 2), ((2, 2), (2, 2)), "valid"),
        ((3, 2), ((0, 3), (1, 1)), "same"),
    ):
        blocks = net("SPACE_TO_BATCH_ND", x, block_shape=block, paddings=paddings)
        outputs.append(
            net("BATCH_TO_SPACE_ND", net(op, blocks, padding=padding), block_shape=block)
        )
    return outputs
