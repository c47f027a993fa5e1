"""Shapes and windows in the forms that lowerings need."""

import math

from nnhal.common.model.graph import Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.layout import nhwc_shape
from nnhal.common.operations.window import Window
from nnhal.common.validation.valid_model import Node, Tensors


def window_of(node: Node, tensors: Tensors) -> Window:
    """Returns the window of a convolution or a pool, with its padding resolved to numbers."""
    params = {name: node.argument(name, tensors) for name in node.wanted_by(node.op.shape)}
    image = nhwc_shape(params["x"].shape, params["nchw"])
    if "filter" not in params:
        return Window.of(image, (params["filter_height"], params["filter_width"]), params)
    resolve = Window.transposed if node.type is OperationType.TRANSPOSE_CONV_2D else Window.of
    return resolve(image, params["filter"].shape[1:3], params)


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """Returns `shape` at rank 3: the axes before `axis` merged, `axis`, and the rest merged."""
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
