"""Sums of thousands of terms of one sign. The result fits its type, but a 16-bit sum overflows."""

import numpy as np

from nnhal.client.vts.graphs.kinds import each_type
from nnhal.client.vts.graphs.network import Network
from nnhal.client.vts.graphs.patterns.pattern import Outputs, pattern
from nnhal.common.model.graph import Shape
from nnhal.common.model.tensor import Tensor


def _bright(net: Network, shape: Shape, levels: Shape) -> Tensor:
    """Returns an input of values from 20 to 100, each near one of the `levels` that it spans."""
    ranks = np.reshape(net.dice.order(int(np.prod(levels))), levels)
    return net.input_of(net.dice.uniform(20, 40, shape) + 60 * ranks / ranks.max())


@pattern(each="MEAN AVERAGE_POOL_2D", rare="L2_POOL_2D", groups=each_type)
def long_sum_in(net: Network, op: str) -> Outputs:
    """Pools 1,024 values, and 4,096. A mean also runs along the innermost axis."""
    images = [_bright(net, (1, side, side, 4), (4,)) for side in (32, 64)]
    if op != "MEAN":
        return [net(op, x, size=x.shape[1:3], padding="valid") for x in images]
    rows = net(op, _bright(net, (4, 4096), (4, 1)), axes=(1,))
    return [*(net(op, x, axes=(1, 2), keep_dims=1) for x in images), rows]


@pattern(each="FULLY_CONNECTED CONV_2D DEPTHWISE_CONV_2D", rare="GROUPED_CONV_2D", groups=each_type)
def long_dot_product_in(net: Network, op: str) -> Outputs:
    """Each channel's weights have one sign, so products do not cancel, nor do stored values."""
    image, shape, levels = {
        "FULLY_CONNECTED": ((2, 4096), (6, 4096), (6, 1)),
        "CONV_2D": ((2, 3, 4, 256), (6, 3, 3, 256), (6, 1, 1, 1)),
        "GROUPED_CONV_2D": ((2, 3, 4, 256), (6, 3, 3, 128), (6, 1, 1, 1)),
        "DEPTHWISE_CONV_2D": ((2, 19, 20, 6), (1, 19, 19, 6), (6,)),
    }[op]
    x = _bright(net, image, (2,) + (1,) * (len(image) - 1))
    sizes = np.array([1, -0.5, 0.3, -1, 0.6, 0.8]).reshape(levels)
    weights = net.weights_of(net.dice.uniform(0.5, 1, shape) * sizes / 64, 3 * (shape[0] == 1))
    return [net(op, x, weights, **{} if op == "FULLY_CONNECTED" else {"padding": "valid"})]


@pattern(each="SOFTMAX", groups=each_type)
def wide(net: Network, op: str) -> Outputs:
    """Has a few likely classes among 1,001 and among 8,000, and logits whose powers overflow."""
    outputs = []
    for classes, level in ((1001, 0), (8000, 90)):
        logits = net.dice.uniform(0, 2, (2, classes))
        peaks = [0, classes - 1, net.dice.between(1, classes - 2)]
        logits[:, peaks] = np.log(classes) + net.dice.uniform(1, 3, (2, 3))
        outputs.append(net(op, net.input_of(logits + level * (not net.kind.type.is_quantized))))
    return outputs
