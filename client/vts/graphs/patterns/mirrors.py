"""MIRROR_PAD, REVERSE and PACK, where a compiler may take them for operations that it can fold."""

from nnhal.client.vts.graphs.network import Network
from nnhal.client.vts.graphs.patterns.pattern import Outputs, pattern
from nnhal.common.model.tensor import Tensor

_MODES = ("reflect", "symmetric")


def _mirrored(net: Network, x: Tensor, mode: str) -> Tensor:
    return net("MIRROR_PAD", x, paddings=((0, 0), (1, 1), (1, 1), (0, 0)), mode=mode)


@pattern("MIRROR_PAD", each="CONV_2D", rare="DEPTHWISE_CONV_2D AVERAGE_POOL_2D")
def mirror_before(net: Network, op: str) -> Outputs:
    """The border is as wide as that of SAME, but is not zero."""
    x = net.image()
    return [net(op, _mirrored(net, x, mode), padding="valid") for mode in _MODES]


@pattern("MIRROR_PAD", rare=True)
def mirrors_in_a_row(net: Network) -> Outputs:
    """Unlike constant borders, two of them are not one of twice the width."""
    x = net.image()
    return [_mirrored(net, _mirrored(net, x, mode), mode) for mode in _MODES]


@pattern("REVERSE TRANSPOSE", rare=True)
def reversals_in_a_row(net: Network) -> Outputs:
    """Only the first two cancel."""
    x = net.input((2, 5, 5, 3))

    def flipped(tensor: Tensor, axis: int) -> Tensor:
        return net("REVERSE", tensor, axis=(axis,))

    turned = net("TRANSPOSE", flipped(x, 1), perm=(0, 2, 1, 3))
    return [flipped(flipped(x, 1), 1), flipped(flipped(x, 1), 2), flipped(turned, 1)]


@pattern("PACK RELU", rare=True)
def packed_results(net: Network) -> Outputs:
    """A part cannot be computed in its place if it has several, or if that place has gaps."""
    x = net.input((3, 4, 5))
    first, second = net("RELU", x), net("RELU", net.input_like(x))
    return [net("PACK", [first, second, first], axis=axis) for axis in (0, 2)] + [second]
