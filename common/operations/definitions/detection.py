"""Turning the raw outputs of a single-shot detector into detections."""

from typing import Any

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import BOOL, F16, F32, FLOAT16, FLOAT32, I32, V1_2
from nnhal.common.operations.blockwise import real_of, reduced, stop_between
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._boxes import around, real_at, require_positive
from nnhal.common.operations.definitions._suppression import (
    best_first,
    drop_overlapping,
    suppress,
    suppress_each_class,
    suppression_cost,
)
from nnhal.common.operations.error_bound import NoBound
from nnhal.common.operations.op import Op, require, require_shape
from nnhal.common.operations.properties import Unswept
from nnhal.common.operations.signature import Types, forms, scalar, tensor

_SCALES = ("scale_y", "scale_x", "scale_height", "scale_width")


def _regular(boxes: Array, scores: Array, params: dict[str, Any]) -> tuple[Array, Array]:
    """Returns the anchor and class of each detection, suppressing each class separately."""
    rows, classes, _ = suppress_each_class(
        np.broadcast_to(boxes[:, None], (*scores.shape, 4)),
        scores,
        params["score_threshold"],
        params["max_detections_per_class"],
        params["max_detections"],
        drop_overlapping(params["iou_threshold"]),
    )
    return rows, classes


def _fast(boxes: Array, scores: Array, params: dict[str, Any]) -> tuple[Array, Array]:
    """Returns the anchor and class of each detection, suppressing by each anchor's best score."""
    peaks = reduced(np.maximum, (1,), None, np.asarray, scores[:, 1:])[:, 0]
    pending = np.flatnonzero(peaks > params["score_threshold"])
    penalty = drop_overlapping(params["iou_threshold"])
    rows, _ = suppress(boxes, peaks, pending, params["max_detections"], penalty)
    classes = 1 + best_first(scores[rows, 1:], params["max_classes_per_detection"])
    return rows.repeat(classes.shape[1]), classes.ravel()


class DetectionPostprocessing(Op, code=OperationType.DETECTION_POSTPROCESSING):
    """Decodes boxes [y1, x1, y2, x2], and keeps the best by hard non-maximum suppression.

    `x` has scores [batch, anchor, class], where class 0 is the background and is ignored. Anchors
    [y, x, height, width] are moved and resized by deltas [dy, dx, dh, dw] over the four scales.
    Regular suppression treats each class alone and gives `max_detections` results. Otherwise each
    of `max_detections` boxes is listed with its `max_classes_per_detection` best classes.
    `counts` says how many results of each image are valid; the others are zeros.
    """

    inputs = forms(
        tensor("x", rank=3),
        tensor("deltas", rank=3),
        tensor("anchors", rank=2),
        *(scalar(name, "S", default=1.0) for name in _SCALES),
        scalar("regular_nms", BOOL, default=False),
        scalar("max_detections", minimum=1),
        scalar("max_classes_per_detection", default=1),
        scalar("max_detections_per_class", default=100),
        scalar("score_threshold", "S", default=0.0, minimum=0),
        scalar("iou_threshold", "S", minimum=0),
        scalar("background_in_labels", BOOL, default=False),
    )
    outputs = forms(
        tensor("scores", rank=2),
        tensor("boxes", rank=3),
        tensor("classes", I32, rank=2),
        tensor("counts", I32, rank=1),
    )
    types = (Types(V1_2, T=F32, S=FLOAT32), Types(V1_2, T=F16, S=FLOAT16))
    error_bound = NoBound("rounding can change which boxes are kept")
    sweep = Unswept("rounding can change which boxes are kept, so no result can be bounded")

    @staticmethod
    def shape(
        x: Tensor, deltas: Tensor, anchors: Tensor, regular_nms: bool, **params: Any
    ) -> list[Shape]:
        batch, count, classes = x.shape
        length = deltas.shape[2]
        require(classes > 1, "x", f"has {classes} classes, must have the background and another")
        require(length >= 4, "deltas", f"has {length} values for each box, must have at least 4")
        require_shape("deltas", deltas, (batch, count, length))
        require_shape("anchors", anchors, (count, 4))
        limit = "max_detections_per_class" if regular_nms else "max_classes_per_detection"
        require_positive(**{name: params[name] for name in (*_SCALES, limit)})
        slots = params["max_detections"] * (1 if regular_nms else params[limit])
        return [(batch, slots), (batch, slots, 4), (batch, slots), (batch,)]

    @staticmethod
    def cost(x: Tensor, regular_nms: bool, **params: Any) -> Cost:
        batch, count, classes = x.shape
        lists = classes if regular_nms else 1
        taken = min(count, params["max_detections_per_class" if regular_nms else "max_detections"])
        cost = suppression_cost(count, batch * lists, taken, lists, taken * classes)
        widened = 4 * count * classes if x.type is F16 else 0
        return cost._replace(scratch=cost.scratch + widened)

    @staticmethod
    def kernel(
        x: Tensor, deltas: Tensor, anchors: Tensor, scores: Tensor, **params: Any
    ) -> list[Array]:
        scales = np.array([params[name] for name in _SCALES], np.float32)
        centres, sizes = np.split(anchors.real, 2, axis=1)
        final, corners = (np.zeros(scores.shape + tail, scores.dtype) for tail in ((), (4,)))
        labels, counts = np.zeros(scores.shape, np.int32), np.zeros(len(final), np.int32)
        select = _regular if params["regular_nms"] else _fast
        for batch in stop_between(range(len(final))):
            ranks, moves = real_of(x.holding(x.data[batch])), real_at(deltas, np.s_[batch, :, :4])
            decoded = around(
                centres + sizes * moves[:, :2] / scales[:2],
                sizes * np.exp(moves[:, 2:4] / scales[2:]),
            )
            rows, classes = select(decoded, ranks, params)
            counts[batch] = count = len(rows)
            final[batch, :count] = ranks[rows, classes]
            corners[batch, :count] = decoded[rows]
            labels[batch, :count] = classes if params["background_in_labels"] else classes - 1
            del ranks
        return [final, corners, labels, counts]
