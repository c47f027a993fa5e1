"""Non-maximum suppression: taking the best box, and dropping or demoting those that overlap it."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.operations.blockwise import check_stop, reduced
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._order import RANKED_BYTES, ranked

# Takes the pending boxes' scores and their IoU with the box just taken. Returns their new scores,
# and which of them are dropped.
Penalty: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
# The most bytes for a box that is being compared, for a list of results, and for a box in that.
_BOX_BYTES, _LIST_BYTES, _KEPT_BYTES = 256, 768, 64


def drop_overlapping(iou_threshold: float) -> Penalty:
    return lambda scores, iou: (scores, iou >= iou_threshold)


def best_first(scores: Array, limit: int | None) -> Array:
    """Returns the indexes of the `limit` best scores of each row, in order. Ties keep theirs."""
    return ranked(scores, slice(limit), np.negative)


def suppression_cost(boxes: int, lists: int, taken: int, held: int, kept: int) -> Cost:
    """Returns the most that it takes to suppress `lists` lists of `boxes`, `taken` from each.

    `held` lists wait to be joined at one time, with `kept` boxes in all.
    """
    scratch = _BOX_BYTES * boxes + _LIST_BYTES * held + (RANKED_BYTES + _KEPT_BYTES) * kept
    return Cost(lists * taken * boxes, scratch, max(4 * boxes, kept))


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
        check_stop()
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
    has_candidates = reduced(np.logical_or, (0,), bool, lambda some: some > score_threshold, scores)
    found = [(np.empty(0, np.intp), np.empty(0, np.int32), np.empty(0, np.float32))]
    for label in 1 + np.flatnonzero(has_candidates[0, 1:]):
        check_stop()
        pending = np.flatnonzero(scores[:, label] > score_threshold)
        rows, final = suppress(boxes[:, label], scores[:, label], pending, class_limit, penalty)
        found.append((rows, np.full(len(rows), label, np.int32), final))
    rows, classes, final = map(np.concatenate, zip(*found, strict=True))
    (best,) = best_first(final[None], limit)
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
