"""RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array
from tools.cases.families._images import draw, stored
from tools.cases.families._one_operation import FLOATS, start
from tools.cases.graph import quant8

KINDS = FLOATS | {"quant8": quant8(0.017, 117)}
# The NHWC shape, the new height and width or their scales, and the layout if there is one. Old
# over new is a multiple of 1/8, so that a device finds the same cells in any precision.
SETUPS = {
    "by_shape": ((2, 3, 5, 2), (8, 4), None),
    "by_shape_nchw": ((2, 7, 3, 2), (4, 6), True),
    "by_scale": ((2, 6, 5, 3), (1.45, 0.95), None),
    "by_scale_nchw": ((1, 5, 3, 2), (0.55, 2.9), True),
}


def bilinear(image: Array, y: float, x: float) -> Array:
    top, left = math.floor(y), math.floor(x)
    rows = ((top, 1 - (y - top)), (min(top + 1, image.shape[1] - 1), y - top))
    columns = ((left, 1 - (x - left)), (min(left + 1, image.shape[2] - 1), x - left))
    return sum(image[:, row, column] * a * b for row, a in rows for column, b in columns)


def nearest(image: Array, y: float, x: float) -> Array:
    return image[:, math.floor(y), math.floor(x)]


FORMULAS = {"RESIZE_BILINEAR": bilinear, "RESIZE_NEAREST_NEIGHBOR": nearest}


def cases() -> Iterator[Case]:
    for name, label, title in itertools.product(FORMULAS, KINDS, SETUPS):
        if label == "relaxed" and title != "by_shape":
            continue
        kind, (shape, target, nchw) = KINDS[label], SETUPS[title]
        graph = start(name, label, title)
        image = kind.load(kind.store(draw(graph, label, shape, -2, 2)))
        height, width = target
        if "scale" in title:
            height, width = math.floor(shape[1] * height), math.floor(shape[2] * width)
            target = tuple(map(kind.scalar, target))
        result = np.zeros((shape[0], height, width, shape[3]))
        for y, x in itertools.product(range(height), range(width)):
            result[:, y, x] = FORMULAS[name](image, y * shape[1] / height, x * shape[2] / width)
        layout = [bool(nchw)] if nchw or name == "RESIZE_NEAREST_NEIGHBOR" else []
        inputs = [graph.input(kind, stored(image, nchw)), *target[::-1], *layout]
        graph.operation(name, inputs, [graph.output(kind, stored(result, nchw))])
        yield graph.case(relaxed=label == "relaxed")
