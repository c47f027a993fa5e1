"""Non-maximum suppression: taking the best box, and dropping or demoting those that overlap it."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nnhal.common.model.graph import Array

# Takes the pending boxes' scores and their IoU with the box just taken. Returns their new scores,
# and which of them are dropped.
Penalty: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


def drop_overlapping(iou_threshold: float) -> Penalty:
    return lambda scores, iou: (scores, iou >= iou_threshold)


def best_first(scores: Array) -> Array:
    """Returns the indexes that sort the last axis by falling score. Ties keep their order."""
    return np.argsort(-scores, kind="stable")


def suppress(
    boxes: Array, scores: Array, pending: Array, limit: int | None, penalty: Penalty
) -> tuple[Array, Array]:
    """Takes up to `limit` of the `pending` indexes. Returns them and their final scores.

    Among equal scores, which are common once quantized, the first pending box wins. The pending
    list is reordered as Android's executor reorders it, so that the same box does.
    """
    pending, scores = pending.copy(), scores.copy()
    taken: list[int] = []
    edges = np.ascontiguousarray(boxes.T)
    while len(pending) and (limit is None or len(taken) < limit):
        place = scores[pending].argmax()
        taken.append(pending[place])
        pending[place] = pending[0]
        pending = pending[1:]
        iou = _iou(edges.take(pending, 1), boxes[taken[-1]])
        scores[pending], dropped = penalty(scores[pending], iou)
        pending = _fill_from_end(pending, dropped)
    indexes = np.array(taken, np.intp)
    return indexes, scores[indexes]


def suppress_each_class(
    boxes: Array,
    scores: Array,
    score_threshold: float,
    class_limit: int | None,
    limit: int | None,
    penalty: Penalty,
) -> tuple[Array, Array, Array]:
    """Returns the row, class and final score of an image's `limit` best boxes, best first.

    `boxes` is [row, class, 4] and `scores` [row, class]. Class 0, the background, is left out.
    """
    candidates = scores > score_threshold
    candidates[:, 0] = False
    found = [(np.empty(0, np.intp), np.empty(0, np.int32), np.empty(0, np.float32))]
    for label in np.flatnonzero(candidates.any(0)):
        pending = np.flatnonzero(candidates[:, label])
        rows, final = suppress(boxes[:, label], scores[:, label], pending, class_limit, penalty)
        found.append((rows, np.full(len(rows), label, np.int32), final))
    rows, classes, final = map(np.concatenate, zip(*found, strict=True))
    best = best_first(final)[:limit]
    return rows[best], classes[best], final[best]


def _iou(edges: Array, box: Array) -> Array:
    """Returns the intersection over union of `box` with each column of `edges`."""
    low, high = box[:2, None], box[2:, None]
    shared = np.maximum(np.minimum(edges[2:], high) - np.maximum(edges[:2], low), 0).prod(0)
    return np.asarray(shared / ((edges[2:] - edges[:2]).prod(0) + (high - low).prod() - shared))


def _fill_from_end(items: Array, dropped: Array) -> Array:
    """Removes the `dropped` items in place, filling each gap with the last item that is kept."""
    count = len(items) - np.count_nonzero(dropped)
    items[:count][dropped[:count]] = items[count:][~dropped[count:]][::-1]
    return items[:count]
