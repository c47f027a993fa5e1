"""AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D."""

import itertools
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array
from tools.cases.families._formulas import NONE, RELU, RELU1, RELU6, activation
from tools.cases.families._images import SAME, VALID, Slide, draw, stored
from tools.cases.families._one_operation import FLOATS, start
from tools.cases.graph import quant8

# Each takes [batch, cell, channel].
FORMULAS = {
    "AVERAGE_POOL_2D": lambda cells: cells.mean(1),
    "MAX_POOL_2D": lambda cells: cells.max(1),
    "L2_POOL_2D": lambda cells: np.sqrt((cells**2).mean(1)),
}
KINDS = FLOATS | {"quant8": quant8(0.07, 117)}
# The NHWC shape, the window and the activation.
SETUPS = {
    "same": ((2, 5, 6, 3), Slide((2, 3), SAME, (1, 2)), NONE),
    "explicit_relu6": ((2, 6, 4, 3), Slide((3, 4), (3, 0, 1, 2), (2, 1)), RELU6),
    "valid_nchw_relu1": ((2, 6, 7, 3), Slide((3, 2), VALID, (2, 1), True), RELU1),
    "explicit_nchw_relu": ((2, 4, 6, 3), Slide((2, 3), (1, 2, 0, 1), (1, 2), True), RELU),
    "whole_image": ((2, 3, 4, 7), Slide((3, 4)), NONE),
}
# Each channel's values lie around its own level, so that pooled values still reach the bounds of
# the activation, and so that some windows are all negative, where padding with 0 would show.
LEVELS = {NONE: (-3, 3), RELU: (-1, 1), RELU1: (-1.25, 0.25), RELU6: (-1, 6)}


def pool(name: str, image: Array, slide: Slide) -> Array:
    rows, columns = slide.cells(0, image.shape[1]), slide.cells(1, image.shape[2])
    result = np.zeros((len(image), len(rows), len(columns), image.shape[3]))
    for y, x in itertools.product(range(len(rows)), range(len(columns))):
        cells = [image[:, row, column] for _, row in rows[y] for _, column in columns[x]]
        result[:, y, x] = FORMULAS[name](np.stack(cells, 1))
    return result


def cases() -> Iterator[Case]:
    for name, label, title in itertools.product(FORMULAS, KINDS, SETUPS):
        if (name, label) == ("L2_POOL_2D", "quant8") or (label == "relaxed" and title != "same"):
            continue
        kind, (shape, slide, code) = KINDS[label], SETUPS[title]
        graph = start(name, label, title)
        levels = np.linspace(*LEVELS[code], shape[3])
        image = kind.load(kind.store((draw(graph, label, shape, -1.25, 1.25) + levels).round(3)))
        x = graph.input(kind, stored(image, slide.nchw))
        output = graph.output(kind, stored(activation(pool(name, image, slide), code), slide.nchw))
        graph.operation(name, [x, *slide.operands(*slide.taps[::-1], code)], [output])
        yield graph.case(relaxed=label == "relaxed")
