"""GENERATE_PROPOSALS, AXIS_ALIGNED_BBOX_TRANSFORM and BOX_WITH_NMS_LIMIT.

The specification leaves the order of an image's boxes open. So a case either keeps one box for
each image, or sorts the results by score with TOPK_V2 and GATHER.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from tools.cases.families._boxes import (
    EIGHTHS,
    LABELS,
    Candidate,
    below,
    best,
    distinct_scores,
    draw,
    hard_nms,
    insist,
    iou,
    kind_for,
    transformed,
)
from tools.cases.graph import INT32, Graph, Kind, Value, quant8

SCORES, DELTAS = quant8(0.005, 20), quant8(0.01, 117)
HARD, LINEAR, GAUSSIAN = range(3)
IOU_THRESHOLD, SIGMA, SCORE_THRESHOLD, NMS_SCORE_THRESHOLD = 0.45, 0.7, 0.3, 0.2


def results(graph: Graph, label: str, kept: list[Candidate], fields: list[str]) -> list[Value]:
    """Adds an operation's outputs: as temporaries, if they must be sorted to be compared."""
    kinds = {"score": kind_for(label, SCORES), "box": kind_for(label, EIGHTHS)}
    columns = [(kinds.get(f, INT32), np.array([getattr(c, f) for c in kept])) for f in fields]
    if len({candidate.batch for candidate in kept}) == len(kept):
        return [graph.output(kind, values) for kind, values in columns]
    best(kept)
    order = np.argsort(-columns[0][1])
    # GATHER does not take 16-bit coordinates, so only their shape is compared.
    return [
        graph.output(kind, values, ignored=True)
        if kind == EIGHTHS
        else graph.temporary(kind, values[order])
        for kind, values in columns
    ]


def sort_by_score(graph: Graph, outputs: list[Value]) -> None:
    scores, *others = outputs
    order = graph.temporary(INT32, np.arange(len(scores.stored)))
    top = graph.output(scores.kind, scores.real)
    graph.operation("TOPK_V2", [scores, len(scores.stored)], [top, order])
    for value in others:
        if value.kind != EIGHTHS:
            graph.operation("GATHER", [value, 0, order], [graph.output(value.kind, value.real)])


def bbox_transform(graph: Graph, label: str, classes: int) -> None:
    coordinates = kind_for(label, EIGHTHS)
    # The second leaves its image at the top left, and the last two at the bottom and the right.
    boxes = [[20, 14, 31, 22], [0, 0, 9.5, 6], [17.25, 21, 24, 34], [30, 12.5, 45, 19.75]]
    batches = [0, 0, 1, 3]
    moves = graph.random(4, classes, 4, low=-0.4, high=0.4)
    moves[1, :, 2:] += 0.8
    x = graph.input(coordinates, boxes)
    deltas = graph.input(kind_for(label, DELTAS), moves.reshape(4, -1))
    add = graph.constant if classes == 1 else graph.input
    sizes = add(coordinates, [[40, 48], [30.5, 60], [5, 5], [64, 41]])
    expected = [
        np.concatenate([transformed(box, d, sizes.real[batch]) for d in row.reshape(-1, 4)])
        for box, row, batch in zip(x.real, deltas.real, batches, strict=True)
    ]
    inputs = [x, deltas, add(INT32, batches), sizes]
    graph.operation("AXIS_ALIGNED_BBOX_TRANSFORM", inputs, [graph.output(coordinates, expected)])


def soft_nms(pending: list[Candidate], kernel: int) -> list[Candidate]:
    kept = []
    while pending:
        kept.append(top := best(pending, 1)[0])
        pending = [candidate for candidate in pending if candidate is not top]
        for candidate in pending:
            overlap = iou(candidate.box, top.box)
            if kernel == GAUSSIAN:
                candidate.score *= math.exp(-(overlap**2) / SIGMA)
            elif not below(overlap, IOU_THRESHOLD):
                candidate.score *= 1 - overlap if kernel == LINEAR else 0
        pending = [c for c in pending if not below(c.score, NMS_SCORE_THRESHOLD)]
    return kept


def box_with_nms(graph: Graph, label: str, kernel: int, limit: int) -> None:
    kind, batches = kind_for(label, SCORES), np.array([1, 1, 1, 1, 3, 3, 3])
    x = graph.input(kind, distinct_scores(graph, 7, 3))
    corners = graph.rng.integers(0, 9, (7, 3, 4)) / 2 + [2, 5, 11, 12]
    rois = graph.input(kind_for(label, EIGHTHS), corners.reshape(7, 12))
    scores, kept, offered, survivors = x.real, [], 0, 0
    for batch in (1, 3):
        found = []
        for category in (1, 2):
            pending = [
                Candidate(scores[row, category], corners[row, category], category, batch)
                for row in np.flatnonzero(batches == batch)
                if not below(scores[row, category], SCORE_THRESHOLD)
            ]
            offered += len(pending)
            found += soft_nms(pending, kernel)
        survivors += len(found)
        kept += best(found, limit)
    insist({candidate.label for candidate in kept} == {1, 2})
    insist(limit < 0 or len(kept) == 2 * limit < survivors)
    if limit != 1:
        insist(survivors < offered < 14 and len(kept) > 5)
        insist(kernel == HARD or sum(candidate.score not in scores for candidate in kept) > 1)
    thresholds = map(kind.scalar, (IOU_THRESHOLD, SIGMA, NMS_SCORE_THRESHOLD))
    scalars = [kind.scalar(SCORE_THRESHOLD), limit, kernel, *thresholds]
    outputs = results(graph, label, kept, ["score", "box", "label", "batch"])
    graph.operation("BOX_WITH_NMS_LIMIT", [x, rois, graph.input(INT32, batches), *scalars], outputs)
    if limit != 1:
        sort_by_score(graph, outputs)


def generate_proposals(graph: Graph, label: str, nchw: bool, before: int, after: int) -> None:
    kind, axes = kind_for(label, SCORES), (0, 3, 1, 2) if nchw else (0, 1, 2, 3)
    ratio_y, ratio_x, min_size = 12.0, 16.0, 5.0
    x = graph.input(kind, distinct_scores(graph, 2, 2, 3, 2).transpose(axes))
    moves = graph.random(2, 2, 3, 8, low=-0.2, high=0.2)
    deltas = graph.input(kind_for(label, DELTAS), moves.transpose(axes))
    add = graph.input if nchw else graph.constant
    anchors = add(kind_for(label, Kind("quant16_symm", 0.125)), [[-5, -3, 7, 6], [-3, -4, 6, 7]])
    sizes = graph.input(kind_for(label, EIGHTHS), [[17, 44], [24, 35.5]])
    scores, moves = (value.real.transpose(np.argsort(axes)) for value in (x, deltas))
    kept, small, overlapping = [], 0, 0
    for batch in range(2):
        candidates = []
        for row, column, anchor in np.ndindex(scores.shape[1:]):
            placed = anchors.real[anchor] + [column * ratio_x, row * ratio_y] * 2
            delta = moves[batch, row, column].reshape(-1, 4)[anchor]
            box = transformed(placed, delta, sizes.real[batch])
            candidates.append(Candidate(scores[batch, row, column, anchor], box, batch=batch))
        candidates = best(candidates, before or -1)
        large = [c for c in candidates if not below(min(c.box[2:] - c.box[:2]), min_size, 0.1)]
        small += len(candidates) - len(large)
        overlapping += len(large) - len(hard_nms(large, IOU_THRESHOLD, -1))
        kept += hard_nms(large, IOU_THRESHOLD, after)
    insist(small and overlapping and (after < 0 or len(kept) == 2 * after))
    ratios, limits = map(kind.scalar, (ratio_y, ratio_x)), (before, after)
    scalars = [*ratios, *limits, kind.scalar(IOU_THRESHOLD), kind.scalar(min_size), nchw]
    outputs = results(graph, label, kept, ["score", "box", "batch"])
    graph.operation("GENERATE_PROPOSALS", [x, deltas, anchors, sizes, *scalars], outputs)
    if after != 1:
        sort_by_score(graph, outputs)


# The first setup of each operation is also run relaxed.
SETUPS: dict[str, dict[str, tuple[int, ...]]] = {
    "axis_aligned_bbox_transform": {"three_classes": (3,), "one_class_constant_sizes": (1,)},
    "box_with_nms_limit": {
        "best_of_each_image": (HARD, 1),
        "hard_sorted": (HARD, -1),
        "linear_sorted": (LINEAR, -1),
        "gaussian_sorted": (GAUSSIAN, -1),
        "linear_limited_sorted": (LINEAR, 3),
    },
    "generate_proposals": {
        "best_of_each_image": (False, -1, 1),
        "best_of_each_image_nchw": (True, 0, 1),
        "unlimited_sorted": (False, -1, -1),
        "limited_before_sorted_nchw": (True, 6, -1),
        "limited_after_sorted": (False, 0, 3),
    },
}


def cases() -> Iterator[Case]:
    builders = zip(SETUPS, (bbox_transform, box_with_nms, generate_proposals), strict=True)
    for (op, build), label in itertools.product(builders, LABELS):
        for setup, options in list(SETUPS[op].items())[: 1 if label == "relaxed" else None]:
            yield draw(f"{op}_{label}_{setup}", build, label, *options)
