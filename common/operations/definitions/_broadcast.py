"""The shape rule of element-wise operations on two tensors."""

import itertools

from nnhal.common.model.graph import Shape
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.op import Aspect, require


def broadcast_shape(x: Tensor, y: Tensor, param: str = "y") -> Shape:
    """Returns the shape that `x` and `y` broadcast to. An error names `y` as `param`."""
    if x.shape == y.shape:
        return x.shape
    pairs = list(itertools.zip_longest(x.shape[::-1], y.shape[::-1], fillvalue=1))
    require(
        all(a == b or 1 in (a, b) for a, b in pairs),
        param,
        f"has shape {list(y.shape)}, which does not broadcast with {list(x.shape)}",
        Aspect.SHAPE,
    )
    return tuple(b if a == 1 else a for a, b in reversed(pairs))
