"""DETECTION_POSTPROCESSING."""

import itertools
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from tools.cases.families._boxes import (
    Candidate,
    below,
    best,
    distinct_scores,
    draw,
    hard_nms,
    insist,
)
from tools.cases.graph import FLOAT16, FLOAT32, INT32, Graph

SCALES = np.array([10.0, 8.0, 5.0, 4.0])
ANCHORS = [[2, 3, 1, 1.5], [2.1, 3, 1.2, 1.4], [2, 3.2, 1, 1.2], [4, 2, 1.5, 1], [4.2, 2, 1.4, 1.1]]
ANCHORS += [[5, 5, 2, 1]]
IOU_THRESHOLD, PER_CLASS = 0.4, 2
# Regular or fast, max_detections, the score threshold, and whether labels count the background.
SETUPS = {
    "regular": (True, 4, 0.1, False),
    "regular_background_label": (True, 3, 0.0, True),
    "regular_spare_slots": (True, 7, 0.45, False),
    "fast": (False, 3, 0.1, False),
    "fast_background_label": (False, 2, 0.0, True),
    "fast_spare_slots": (False, 6, 0.7, False),
}


def detections(graph: Graph, label: str, setup: str) -> None:
    regular, limit, threshold, background = SETUPS[setup]
    kind = FLOAT16 if label == "float16" else FLOAT32
    x = graph.input(kind, distinct_scores(graph, 2, 6, 4))
    deltas = graph.input(kind, graph.random(2, 6, 5 if background else 4, low=-1, high=1))
    anchors = (graph.input if background else graph.constant)(kind, ANCHORS)

    def select(scores: np.ndarray, moves: np.ndarray, overlap: float) -> list[Candidate]:
        table = []
        for row, (y, x, height, width) in enumerate(anchors.real):
            dy, dx, dh, dw = moves[row, :4] / SCALES
            y, x = y + dy * height, x + dx * width
            height, width = height * np.exp(dh), width * np.exp(dw)
            box = np.array([y - height / 2, x - width / 2, y + height / 2, x + width / 2])
            table.append([Candidate(scores[row, c], box, c) for c in range(1, 4)])
        groups = list(zip(*table, strict=True)) if regular else [tuple(best(r)[0] for r in table)]
        kept = []
        for group in groups:
            pending = [c for c in group if not below(c.score, threshold, 0.005)]
            kept += hard_nms(pending, overlap, PER_CLASS if regular else limit)
        return best(kept, limit)

    def summary(images: list[list[Candidate]]) -> object:
        return [len(kept) if spare else [c.score for c in kept] for kept in images]

    # The specification does not say what spare slots hold, so with any, only counts are compared.
    spare = "spare" in setup
    found, unsuppressed = (
        [select(scores, moves, overlap) for scores, moves in zip(x.real, deltas.real, strict=True)]
        for overlap in (IOU_THRESHOLD, 2.0)
    )
    counts = [len(kept) for kept in found]
    insist(summary(found) != summary(unsuppressed))
    insist(0 < counts[0] < counts[1] < limit if spare else counts == [limit, limit])
    slots = [kept + [Candidate(0, np.zeros(4), 1)] * (limit - len(kept)) for kept in found]
    outputs = [
        graph.output(kind, [[c.score for c in row] for row in slots], ignored=spare),
        graph.output(kind, [[c.box for c in row] for row in slots], ignored=spare),
        graph.output(
            INT32, [[c.label - (not background) for c in row] for row in slots], ignored=spare
        ),
        graph.output(INT32, counts),
    ]
    thresholds = map(kind.scalar, (threshold, IOU_THRESHOLD))
    scalars = [*map(kind.scalar, SCALES), regular, limit, 1, PER_CLASS, *thresholds, background]
    graph.operation("DETECTION_POSTPROCESSING", [x, deltas, anchors, *scalars], outputs)


def cases() -> Iterator[Case]:
    for label, setup in [*itertools.product(("float32", "float16"), SETUPS), ("relaxed", "fast")]:
        yield draw(f"detection_postprocessing_{label}_{setup}", detections, label, setup)
