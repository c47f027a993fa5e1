"""Moves that compilers merge, cancel or push through other operations."""

from nnhal.client.builder import Spec
from nnhal.client.vts.graphs.network import Network
from nnhal.client.vts.graphs.patterns.pattern import Outputs, pattern
from nnhal.common.model.tensor import Tensor

_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


@pattern("RESHAPE")
def reshapes_in_a_row(net: Network) -> Outputs:
    x = net.input((2, 3, 4, 5))
    for shape in ((6, -1), (120,), (5, 4, 6), (1, 5, -1, 3)):
        x = net("RESHAPE", x, shape=shape)
    return [x]


@pattern("SQUEEZE EXPAND_DIMS", rare=True)
def squeeze_and_expand(net: Network) -> Outputs:
    """Only the first pair cancels."""
    x = net("SQUEEZE", net.input((3, 1, 4, 5)), axes=(1,))
    return [net("EXPAND_DIMS", x, axis=axis) for axis in (1, 3)]


@pattern("MEAN", rare=True)
def means_in_a_row(net: Network) -> Outputs:
    """Once the first mean has dropped an axis, the second one's number means another."""
    x = net.input_of(net.dice.uniform(-1, 1, (4, 3, 3, 4)) + net.dice.uniform(-2, 2, (4, 1, 3, 4)))
    return [net("MEAN", net("MEAN", x, axes=(1,), keep_dims=keep), axes=(2,)) for keep in (1, 0)]


@pattern("TRANSPOSE")
def transposes_in_a_row(net: Network) -> Outputs:
    """Only the first pair cancels. The extents are equal, so the shapes do not tell which."""
    x = net.input((1, 4, 4, 4))
    pairs = (_TO_NCHW, _TO_NHWC), (_TO_NCHW, _TO_NCHW), ((0, 2, 1, 3), (0, 1, 3, 2))
    return [net("TRANSPOSE", net("TRANSPOSE", x, perm=a), perm=b) for a, b in pairs]


@pattern("RESHAPE TRANSPOSE")
def reshapes_and_transposes(net: Network) -> Outputs:
    """Shuffles channels as ShuffleNet does, and puts a reshape between transposes that cancel."""
    x = net.input((1, 4, 5, 6))
    groups = net("TRANSPOSE", net("RESHAPE", x, shape=(20, 2, 3)), perm=(0, 2, 1))
    planes = net("RESHAPE", net("TRANSPOSE", x, perm=_TO_NCHW), shape=(1, 6, 5, 4))
    return [net("RESHAPE", groups, shape=x.shape), net("TRANSPOSE", planes, perm=_TO_NHWC)]


@pattern("TRANSPOSE", each="ADD", rare="CONV_2D MAX_POOL_2D SOFTMAX PRELU MEAN PAD CONCATENATION")
def transposes_around(net: Network, op: str) -> Outputs:
    """The transposes cancel only if the axes and the broadcast of `op` are moved too."""
    x = net("TRANSPOSE", net.input((1, 4, 4, 4)), perm=_TO_NHWC)
    if op == "MEAN":
        x = net(op, x, axes=(1,), keep_dims=1)
    elif op == "PAD":
        x = net(op, x, paddings=((0, 0), (1, 0), (0, 2), (0, 0)))
    else:
        x = net(op, [x, net.input_like(x)], axis=3, out=x) if op == "CONCATENATION" else net(op, x)
    return [net("TRANSPOSE", x, perm=_TO_NCHW)]


@pattern("CONV_2D RESHAPE", each="FULLY_CONNECTED", rare="SOFTMAX CONV_2D ADD")
def reshaped_conv_into(net: Network, op: str) -> Outputs:
    """A device that keeps images in a layout of its own must undo it before the reshape."""
    image = net("CONV_2D", net.input((2, 2, 3, 4)), size=1)
    shape = {"CONV_2D": (1, 4, 2, 6), "FULLY_CONNECTED": (2, 24)}.get(op, (8, 6))
    return [net(op, net("RESHAPE", image, shape=shape))]


@pattern("CONV_2D FULLY_CONNECTED", rare=True)
def conv_flattened_by_fully_connected(net: Network) -> Outputs:
    image = net("CONV_2D", net.input((2, 2, 3, 4)), size=1)
    return [net("FULLY_CONNECTED", image, net.weights(image, (10, 24)))]


@pattern("STRIDED_SLICE", rare="STRIDED_SLICE CONV_2D ADD")
def slice_into(net: Network, op: str) -> Outputs:
    """A slice that is kept as a view has an offset and strides, which its reader must honor."""

    def sliced(x: Tensor) -> Tensor:
        return net("STRIDED_SLICE", x, begin=(0, 1, 0, 2), end=x.shape, strides=(1, 1, 2, 1))

    x = sliced(net.input((1, 7, 12, 8)))
    return [sliced(x) if op == "STRIDED_SLICE" else net(op, x)]


@pattern("PAD", rare=True)
def pads_in_a_row(net: Network) -> Outputs:
    x = net("PAD", net.image(), paddings=((0, 0), (1, 0), (0, 2), (0, 0)))
    return [
        net("PAD", x, paddings=paddings)
        for paddings in (((0, 0),) * 4, ((0, 0), (1, 1), (1, 0), (0, 1)))
    ]


@pattern("SPACE_TO_DEPTH DEPTH_TO_SPACE", rare=True)
def space_to_depth_and_back(net: Network) -> Outputs:
    deep = net("SPACE_TO_DEPTH", net.input((1, 8, 4, 2)), block_size=4)
    return [net("DEPTH_TO_SPACE", deep, block_size=size) for size in (4, 2)]


@pattern(rare="MAX_POOL_2D AVERAGE_POOL_2D")
def one_cell(net: Network, op: str) -> Outputs:
    """A pool of one cell does nothing, unless it has a stride or an activation."""
    x = net.image()
    return [net(op, x, size=1, **more) for more in ({}, {"stride": 2}, {"activation": "relu"})]


@pattern(each="ADD MUL")
def neutral_constant_in(net: Network, op: str) -> Outputs:
    """Adding zero or multiplying by one still clamps, broadcasts and changes the quantization."""
    x, value = net.input((1, 5, 1, 4)), float(op == "MUL")
    doubled = net(op, x, x)
    out = Spec(2 * doubled.scale, doubled.zero_point)
    return [
        net(op, x, net.constant((1,), value, value), out=out),
        net(op, x, net.constant((4,), value, value), activation="relu", out=x),
        net(op, net.constant((1, 5, 3, 4), value, value), x, out=x),
    ]
