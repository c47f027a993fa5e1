"""The resizes with align_corners or half_pixel_centers."""

import itertools
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.operations.aliases import V1_3
from tools.cases.families import resize
from tools.cases.families._images import draw, stored
from tools.cases.families._one_operation import finish, refused, start
from tools.cases.graph import FLOAT32, quant8_signed

KINDS = resize.KINDS | {"quant8_signed": quant8_signed(0.017, -11)}
# With these sizes, no nearest cell is within 1/14 of being another.
SHAPE, SIZE, SCALES = (2, 3, 9, 2), (4, 7), (1.45, 0.83)
FLAGS = {"align_corners": [True], "half_pixel": [False, True], "align_corners_only": [True, False]}


def position(name: str, sampling: str, cell: int, old: int, new: int) -> float:
    """Returns the input coordinate to give to resize.py's formula, whose nearest rounds down."""
    is_nearest = name == "RESIZE_NEAREST_NEIGHBOR"
    if sampling == "half_pixel":
        centre = (cell + 0.5) * old / new
        return centre if is_nearest else max(0, centre - 0.5)
    return cell * (old - 1) / (new - 1) + 0.5 * is_nearest


def sampled(name: str, label: str, target: str, sampling: str) -> Case:
    kind, graph = KINDS[label], start(name, label, f"by_{target}_{sampling}")
    nchw = (target == "scale") == (sampling == "half_pixel")
    image = kind.load(kind.store(draw(graph, label, SHAPE, -2, 2)))
    result = np.zeros((SHAPE[0], *SIZE, SHAPE[3]))
    for y, x in np.ndindex(SIZE):
        at = (
            position(name, sampling, *axis) for axis in zip((y, x), SHAPE[1:3], SIZE, strict=True)
        )
        result[:, y, x] = resize.FORMULAS[name](image, *at)
    height, width = SIZE if target == "shape" else map(kind.scalar, SCALES)
    inputs = [graph.input(kind, stored(image, nchw)), width, height, nchw, *FLAGS[sampling]]
    return finish(graph, name, inputs, kind, stored(result, nchw))


def cases() -> Iterator[Case]:
    for name in resize.FORMULAS:
        for label, target in itertools.product(KINDS, ("shape", "scale")):
            if (label, target) != ("relaxed", "scale"):
                yield sampled(name, label, target, "align_corners")
                yield sampled(name, label, target, "half_pixel")
        yield sampled(name, "float32", "shape", "align_corners_only")
        graph = start(name, "float32", "both_samplings")
        inputs = [graph.input(FLOAT32, graph.random(1, 2, 3, 1)), 5, 4, False, True, True]
        yield refused(graph, name, inputs, FLOAT32, (1, 4, 5, 1), V1_3)
