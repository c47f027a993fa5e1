"""ROI_ALIGN and ROI_POOLING.

Regions stay clear of the map's far edges and are at least a cell wide, as the specification says
nothing of the others. Bin edges and sampling points are exact in half precision.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array
from tools.cases.families._boxes import EIGHTHS, LABELS, kind_for
from tools.cases.graph import INT32, Graph, quant8

RATIO_Y, RATIO_X = 4.0, 2.0
BATCHES = [0, 0, 2, 2]
# In the map's coordinates.
ALIGN_REGIONS = [[0, 0, 6, 4], [0.25, 1.25, 7, 3.5], [2.5, 0.5, 4, 3.5], [1.75, 2, 5.5, 3]]
POOLING_REGIONS = [[0, 0, 7, 4], [0.75, 1.25, 5.75, 3.25], [2.25, 0.75, 4.25, 3.75], [3, 2, 3, 2]]
# The operation, layout, output size and numbers of samples.
SETUPS = {
    "fixed_samples": ("ROI_ALIGN", False, (2, 3), (4, 2)),
    "adaptive_samples_nchw": ("ROI_ALIGN", True, (2, 3), (0, 0)),
    "adaptive_height_constant_rois": ("ROI_ALIGN", False, (1, 3), (0, 1)),
    "nhwc": ("ROI_POOLING", False, (2, 4), ()),
    "nchw_constant_rois": ("ROI_POOLING", True, (4, 2), ()),
}


def bilinear(image: Array, y: float, x: float) -> Any:
    return sum(
        max(0, 1 - abs(y - row)) * max(0, 1 - abs(x - column)) * image[row, column]
        for row, column in np.ndindex(image.shape[:2])
    )


def aligned(image: Array, box: Array, size: tuple[int, int], samples: tuple[int, ...]) -> Any:
    def points(start: float, end: float, bins: int, count: int) -> Array:
        count = count or math.ceil((end - start) / bins)
        shares = (np.arange(bins * count) + 0.5) / (bins * count)
        return np.reshape(start + (end - start) * shares, (bins, count))

    return [
        [
            np.mean([bilinear(image, y, x) for y in ys for x in xs], 0)
            for xs in points(box[0], box[2], size[1], samples[1])
        ]
        for ys in points(box[1], box[3], size[0], samples[0])
    ]


def pooled(image: Array, box: Array, size: tuple[int, int], _: tuple[int, ...]) -> Any:
    def spans(start: int, end: int, bins: int) -> list[slice]:
        edges = [start + (end - start + 1) * i / bins for i in range(bins + 1)]
        return [slice(math.floor(a), math.ceil(b)) for a, b in itertools.pairwise(edges)]

    x1, y1, x2, y2 = (math.floor(corner + 0.5) for corner in box)
    return [
        [image[rows, columns].max((0, 1)) for columns in spans(x1, x2, size[1])]
        for rows in spans(y1, y2, size[0])
    ]


def region_graph(name: str, label: str, setup: str, batches: list[int]) -> Graph:
    op, nchw, size, samples = SETUPS[setup]
    formula, regions = (aligned, ALIGN_REGIONS) if samples else (pooled, POOLING_REGIONS)
    kind = kind_for(label, quant8(0.009, 120))
    output_kind = kind_for(label, quant8(0.011, 133)) if samples else kind
    ratios, axes = np.array([RATIO_X, RATIO_Y] * 2), (0, 3, 1, 2) if nchw else (0, 1, 2, 3)
    graph = Graph(f"{op.lower()}_{label}_{name}")
    x = graph.input(kind, graph.random(3, 5, 8, 2, low=-1, high=1).transpose(axes))
    add = graph.constant if "constant" in setup else graph.input
    rois = add(kind_for(label, EIGHTHS), regions * ratios)
    images = x.real.transpose(np.argsort(axes))
    result = [
        formula(images[batch], box / ratios, size, samples)
        for batch, box in zip(BATCHES, rois.real, strict=True)
    ]
    scalars = [*size, kind.scalar(RATIO_Y), kind.scalar(RATIO_X), *samples, nchw]
    output = graph.output(output_kind, np.transpose(result, axes))
    graph.operation(op, [x, rois, add(INT32, batches), *scalars], [output])
    return graph


def cases() -> Iterator[Case]:
    for label, setup in itertools.product(LABELS, SETUPS):
        if label != "relaxed" or setup in ("fixed_samples", "nhwc"):
            yield region_graph(setup, label, setup, BATCHES).case(relaxed=label == "relaxed")
    for setup in ("fixed_samples", "nhwc"):
        graph = region_graph("too_few_batch_indexes", "float32", setup, BATCHES[:-1])
        yield graph.case(expect_failure=True, version=Version.V1_2)
