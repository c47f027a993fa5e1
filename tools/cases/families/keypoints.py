"""HEATMAP_MAX_KEYPOINT. Peaks are clear and away from the edges, where the fit is unspecified."""

import itertools
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array
from tools.cases.families._boxes import EIGHTHS, LABELS, kind_for
from tools.cases.graph import FLOAT32, Graph, quant8

BOXES = [[10, 20, 50, 45], [32.5, 12, 47, 70.25]]
KEYPOINTS = 3


def bump(graph: Graph, size: int) -> Array:
    """Draws a tilted bell curve whose top is off the centre of an inner cell."""
    offset = graph.rng.choice([-1, 1], 2) * graph.random(2, low=0.15, high=0.3)
    top = graph.rng.integers(1, size - 1, 2) + offset
    y, x = np.indices((size, size)) - top[:, None, None]
    height = graph.rng.uniform(1.5, 3)
    return np.round(height * np.exp(-0.5 * x * x - 0.35 * y * y - 0.25 * x * y) - 0.5, 3)


def peak(heatmap: Array) -> tuple[float, Array]:
    """Returns the value and [x, y] of the top of the Taylor expansion at the highest cell."""
    y, x = np.unravel_index(heatmap.argmax(), heatmap.shape)
    near = heatmap[y - 1 : y + 2, x - 1 : x + 2]
    slope, curve = np.array([-0.5, 0, 0.5]), np.array([1, -2, 1])
    gradient = np.array([near[1] @ slope, near[:, 1] @ slope])
    mixed = slope @ near @ slope
    hessian = np.array([[near[1] @ curve, mixed], [mixed, near[:, 1] @ curve]])
    step = np.linalg.solve(hessian, -gradient)
    return near[1, 1] + gradient @ step / 2, np.array([x, y]) + step


def cases() -> Iterator[Case]:
    for label, nchw in itertools.product(LABELS, (False, True)):
        if label == "relaxed" and nchw:
            continue
        graph = Graph(f"heatmap_max_keypoint_{label}_{'nchw' if nchw else 'nhwc'}")
        size, axes = (4, (0, 1, 2, 3)) if nchw else (5, (0, 2, 3, 1))
        maps = [[bump(graph, size) for _ in range(KEYPOINTS)] for _ in BOXES]
        x = graph.input(kind_for(label, quant8(0.013, 45)), np.transpose(maps, axes))
        boxes = (graph.constant if nchw else graph.input)(kind_for(label, EIGHTHS), BOXES)
        scores, positions = np.zeros((2, KEYPOINTS)), np.zeros((2, KEYPOINTS, 2))
        for box, keypoint in np.ndindex(scores.shape):
            scores[box, keypoint], cell = peak(x.real.transpose(np.argsort(axes))[box, keypoint])
            low, high = boxes.real[box].reshape(2, 2)
            positions[box, keypoint] = low + (high - low) * (cell + 0.5) / size
        outputs = [
            graph.output(kind_for(label, quant8(0.011, 7)), scores),
            graph.output(boxes.kind, positions),
        ]
        graph.operation("HEATMAP_MAX_KEYPOINT", [x, boxes, nchw], outputs)
        yield graph.case(relaxed=label == "relaxed")

    for what, shape in {"not_square": (2, 3, 4, 1), "one_cell": (2, 1, 1, 1)}.items():
        graph = Graph(f"heatmap_max_keypoint_float32_{what}")
        inputs = [graph.input(FLOAT32, graph.random(*shape)), graph.input(FLOAT32, BOXES), False]
        outputs = [graph.output(FLOAT32, np.zeros(extents)) for extents in ((2, 1), (2, 1, 2))]
        graph.operation("HEATMAP_MAX_KEYPOINT", inputs, outputs)
        yield graph.case(expect_failure=True, version=Version.V1_2)
