"""Products of matrices among the operations that compilers fold into them, and attention."""

from nnhal.client.vts.graphs.network import Network
from nnhal.client.vts.graphs.patterns.pattern import Outputs, pattern
from nnhal.common.model.tensor import Tensor

# Tokens and channels are as many, so that a lost transposition still fits.
_HEADS = (2, 3, 6, 6)


def _product(
    net: Network, x: Tensor, y: Tensor, adj_x: bool = False, adj_y: bool = False
) -> Tensor:
    return net.run("BATCH_MATMUL", x=x, y=y, adj_x=adj_x, adj_y=adj_y)[0]


def _inputs(net: Network, count: int, shape: tuple[int, ...] = _HEADS) -> list[Tensor]:
    return [net.input(shape, -1, 1) for _ in range(count)]


@pattern("BATCH_MATMUL MUL ADD SOFTMAX")
def attention(net: Network) -> Outputs:
    """Neither scale is the usual one, and the second has its mask scaled too."""
    q, k, v = _inputs(net, 3)
    scale, mask = net.constant((1,), 0.9, 1.4), net.constant((2, 1, 6, 6), -3, 0)
    masked = net("ADD", net("MUL", _product(net, q, k, adj_y=True), scale), mask)
    swapped = net("MUL", net("ADD", _product(net, k, q, adj_y=True), mask), scale)
    return [_product(net, net("SOFTMAX", each), v) for each in (masked, swapped)]


@pattern("BATCH_MATMUL SOFTMAX")
def near_attention(net: Network) -> Outputs:
    """Each differs from what a fused kernel takes: an axis, a beta, a flag or a needed result."""
    q, k, v = _inputs(net, 3)

    def shares(**options: float) -> Tensor:
        return net("SOFTMAX", _product(net, q, k, adj_y=True), **options)

    needed = shares()
    mixes = [_product(net, each, v) for each in (shares(axis=2), shares(beta=2.5), needed)]
    return [*mixes, _product(net, shares(), v, adj_x=True), needed]


@pattern("FULLY_CONNECTED RESHAPE TRANSPOSE BATCH_MATMUL SOFTMAX ADD")
def multi_head_attention(net: Network) -> Outputs:
    x, net.gain = net.input((5, 12)), 0.7

    def heads(*perm: int) -> Tensor:
        split = net("RESHAPE", net("FULLY_CONNECTED", x), shape=(1, 5, 3, 4))
        return net("TRANSPOSE", split, perm=perm)

    shares = net("SOFTMAX", _product(net, heads(0, 2, 1, 3), heads(0, 2, 3, 1)))
    mixed = net("TRANSPOSE", _product(net, shares, heads(0, 2, 1, 3)), perm=(0, 2, 1, 3))
    return [net("ADD", x, net("RESHAPE", mixed, shape=x.shape))]


@pattern("BATCH_MATMUL TRANSPOSE")
def transposed_factors(net: Network) -> Outputs:
    """Only a swap of the last two axes can become a flag, and it undoes one that is set."""
    x, y = _inputs(net, 2, (2, 4, 4, 4))
    last, inner = (0, 1, 3, 2), (0, 2, 1, 3)
    return [
        _product(net, x, net("TRANSPOSE", y, perm=last)),
        _product(net, net("TRANSPOSE", x, perm=last), y, adj_x=True),
        _product(net, x, net("TRANSPOSE", y, perm=inner)),
        net("TRANSPOSE", _product(net, x, y, adj_y=True), perm=last),
    ]


@pattern("BATCH_MATMUL")
def shared_factors(net: Network) -> Outputs:
    """A constant is packed once for each way in which it is read, and x meets itself."""
    (x,), weights = _inputs(net, 1), net.constant(_HEADS, -1, 1)
    return [
        _product(net, x, weights),
        _product(net, x, weights, adj_y=True),
        _product(net, weights, x),
        _product(net, x, x, adj_y=True),
        _product(net, x, x),
    ]


@pattern("BATCH_MATMUL", each="ADD", rare="MUL SUB")
def product_then(net: Network, op: str) -> Outputs:
    """Only a constant for each column is a bias or a scale."""
    (x,), weights = _inputs(net, 1), net.constant(_HEADS, -1, 1)
    others = net.constant((6,)), net.constant((6, 1)), net.constant((3, 1, 1))
    return [net(op, _product(net, x, weights), each, activation="relu") for each in others]
