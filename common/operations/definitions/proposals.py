"""The box stages of a two-stage detector: proposing boxes, refining them, and choosing some."""

import itertools
import math
from enum import IntEnum

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import PartialShape, Tensor
from nnhal.common.operations.aliases import (
    F16,
    F32,
    FLOAT16,
    FLOAT32,
    I32,
    Q8,
    Q8_SIGNED,
    Q16,
    Q16_SYMM,
    V1_2,
    V1_3,
)
from nnhal.common.operations.blockwise import (
    Block,
    assembled,
    check_stop,
    mapped,
    real_of,
    stop_between,
)
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._boxes import (
    BATCH_INDEXES,
    BOX_TYPES,
    RATIOS,
    coordinates,
    real_at,
    refine,
    require_batches,
    require_ordered,
    require_positive,
    require_rows,
)
from nnhal.common.operations.definitions._order import ranked
from nnhal.common.operations.definitions._suppression import (
    best_first,
    drop_overlapping,
    suppress,
    suppress_each_class,
    suppression_cost,
)
from nnhal.common.operations.error_bound import Bound, NoBound
from nnhal.common.operations.layout import NCHW, nhwc_shape, stored_shape, to_nhwc
from nnhal.common.operations.op import Op, require, require_shape
from nnhal.common.operations.properties import Unswept
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import images

_SCORES = tensor("scores", rank=1, quant=same_as("x"))
_BATCHES = tensor("batches", I32, rank=1)


class NmsKernel(IntEnum):
    """How BOX_WITH_NMS_LIMIT lowers the score of a box that overlaps a better one."""

    HARD = 0
    LINEAR = 1
    GAUSSIAN = 2


def _require_numbers(**scalars: float) -> None:
    for name, value in scalars.items():
        require(not math.isnan(value), name, "is nan, must be a number")


class GenerateProposals(Op, code=OperationType.GENERATE_PROPOSALS):
    """Proposes boxes from the scores `x` of each anchor at each cell of a feature map.

    Anchors [x1, y1, x2, y2] are shifted by their cell's position times the ratios, and refined
    as in AXIS_ALIGNED_BBOX_TRANSFORM. Of each image's `pre_nms_limit` best boxes, those wider and
    higher than `min_size` go through hard non-maximum suppression, which keeps `post_nms_limit`
    at most. A limit below 1 is no limit. Results are ordered by image, then by falling score.
    """

    inputs = forms(
        tensor("x", rank=4),
        tensor("deltas", rank=4),
        coordinates("anchors", "A"),
        coordinates("image_sizes"),
        *RATIOS,
        scalar("pre_nms_limit", default=-1),
        scalar("post_nms_limit", default=-1),
        scalar("iou_threshold", "S"),
        scalar("min_size", "S", default=0.0),
        NCHW,
    )
    outputs = forms(_SCORES, coordinates("boxes"), _BATCHES)
    types = (
        Types(V1_2, T=F32, A=F32, R=F32, S=FLOAT32),
        Types(V1_2, T=F16, A=F16, R=F16, S=FLOAT16),
        Types(V1_2, T=Q8, A=Q16_SYMM, R=Q16, S=FLOAT32),
        Types(V1_3, T=Q8_SIGNED, A=Q16_SYMM, R=Q16, S=FLOAT32),
    )
    error_bound = NoBound("rounding can change which boxes are kept")
    sweep = Unswept("rounding can change which boxes are kept, so no result can be bounded")

    @staticmethod
    def shape(
        x: Tensor,
        deltas: Tensor,
        anchors: Tensor,
        image_sizes: Tensor,
        height_ratio: float,
        width_ratio: float,
        iou_threshold: float,
        min_size: float,
        nchw: bool,
    ) -> list[PartialShape]:
        batch, height, width, count = nhwc_shape(x.shape, nchw)
        require_shape("deltas", deltas, stored_shape((batch, height, width, count * 4), nchw))
        require_shape("anchors", anchors, (count, 4))
        require_shape("image_sizes", image_sizes, (batch, 2))
        for name, ratio in (("height_ratio", height_ratio), ("width_ratio", width_ratio)):
            require(math.isfinite(ratio), name, f"is {ratio}, must be finite")
        _require_numbers(iou_threshold=iou_threshold, min_size=min_size)
        return [(None,), (None, 4), (None,)]

    @staticmethod
    def cost(x: Tensor, pre_nms_limit: int, post_nms_limit: int) -> Cost:
        batch, count = x.shape[0], x.size // x.shape[0]
        chosen = min(count, pre_nms_limit) if pre_nms_limit > 0 else count
        taken = min(chosen, post_nms_limit) if post_nms_limit > 0 else chosen
        cost = suppression_cost(chosen, batch, taken, batch, batch * taken)
        return cost._replace(scratch=cost.scratch + 4 * count)

    @staticmethod
    def kernel(
        x: Tensor,
        deltas: Tensor,
        anchors: Tensor,
        image_sizes: Tensor,
        height_ratio: float,
        width_ratio: float,
        pre_nms_limit: int,
        post_nms_limit: int,
        iou_threshold: float,
        min_size: float,
        nchw: bool,
        scores: Tensor,
        boxes: Tensor,
    ) -> list[Array]:
        require_ordered("anchors", anchors)
        maps, moves = to_nhwc(x.data, nchw), to_nhwc(deltas.data, nchw)
        moves = moves.reshape(*maps.shape, 4)
        limit = post_nms_limit if post_nms_limit > 0 else None
        found = []
        for batch in stop_between(range(len(maps))):
            ranks = mapped(lambda some: x.holding(some).real.copy(), maps[batch]).ravel()
            if 0 < pre_nms_limit < len(ranks):
                (best,) = best_first(ranks[None], pre_nms_limit)
            else:
                best = np.arange(len(ranks))
            ranks = ranks[best]
            rows, columns, kinds = np.unravel_index(best, maps.shape[1:])
            shift = columns.astype(np.float32) * width_ratio, rows.astype(np.float32) * height_ratio
            placed = np.stack(shift * 2, -1) + real_at(anchors, kinds)
            image_size = real_at(image_sizes, batch)
            chosen = deltas.holding(moves[batch, rows, columns, kinds])
            check_stop()
            refined = refine(placed, chosen.real, image_size)
            pending = np.flatnonzero((refined[:, 2:] - refined[:, :2] > min_size).all(1))
            # Boxes that were clipped to nothing at the far edges go whatever min_size is.
            pending = pending[(refined[pending, :2] < image_size[::-1]).all(1)]
            taken, final = suppress(refined, ranks, pending, limit, drop_overlapping(iou_threshold))
            found.append((final, refined[taken], np.full(len(taken), batch, np.int32)))
        final, corners, batches = map(np.concatenate, zip(*found, strict=True))
        return [mapped(scores.from_real, final), mapped(boxes.from_real, corners), batches]


class AxisAlignedBboxTransform(Op, code=OperationType.AXIS_ALIGNED_BBOX_TRANSFORM):
    """Refines each box [x1, y1, x2, y2] of `x` once for each class, by [dx, dy, dw, dh].

    The centre moves by dx widths and dy heights, and the size grows by exp(dw) and exp(dh). The
    result is clipped to the [height, width] of the box's image.
    """

    inputs = forms(
        coordinates("x"), tensor("deltas", rank=2), BATCH_INDEXES, coordinates("image_sizes")
    )
    outputs = forms(coordinates("output"))
    types = (
        Types(V1_2, R=F32, T=F32),
        Types(V1_2, R=F16, T=F16),
        Types(V1_2, R=Q16, T=Q8),
        Types(V1_3, R=Q16, T=Q8_SIGNED),
    )
    zero_sized = True
    error_bound = Bound.PROBED
    sweep = images.BOXES

    @staticmethod
    def shape(x: Tensor, deltas: Tensor, batch_indexes: Tensor, image_sizes: Tensor) -> Shape:
        count, columns = x.shape[0], deltas.shape[1]
        require_shape("x", x, (count, 4))
        require(
            columns and columns % 4 == 0,
            "deltas",
            f"has {columns} columns, must have 4 for each of one or more classes",
        )
        require_shape("deltas", deltas, (count, columns))
        require_shape("batch_indexes", batch_indexes, (count,))
        require(image_sizes.size, "image_sizes", "is zero-sized; only the number of boxes may be 0")
        require_shape("image_sizes", image_sizes, (image_sizes.shape[0], 2))
        return count, columns

    @staticmethod
    def kernel(
        x: Tensor, deltas: Tensor, batch_indexes: Tensor, image_sizes: Tensor, output: Tensor
    ) -> Array:
        require_batches(batch_indexes, image_sizes.shape[0])
        require_ordered("x", x)
        moves = deltas.holding(deltas.data.reshape(x.shape[0], -1, 4))

        def compute(block: Block) -> Array:
            boxes, sizes = real_at(x, block[0]), real_at(image_sizes, batch_indexes.data[block[0]])
            return output.from_real(refine(boxes[:, None], real_at(moves, block), sizes[:, None]))

        return assembled(moves.shape[:2], compute, 4).reshape(deltas.shape)


class BoxWithNmsLimit(Op, code=OperationType.BOX_WITH_NMS_LIMIT):
    """Non-maximum suppression for each image and each class but the background, class 0.

    `x` has scores [box, class] and `rois` a box [x1, y1, x2, y2] for each. Of those that score
    above `score_threshold`, the best is taken repeatedly. Each time the other scores are scaled:
    from `iou_threshold` on by 0 (HARD) or 1 - IoU (LINEAR), or by exp(-IoU^2 / sigma) (GAUSSIAN).
    Those below `nms_score_threshold` are then dropped. An image keeps its `max_detections` best,
    or all if that is negative. Results are ordered by image, class and falling score.
    """

    inputs = forms(
        tensor("x", rank=2),
        coordinates("rois"),
        BATCH_INDEXES,
        scalar("score_threshold", "S"),
        scalar("max_detections", default=-1),
        scalar("nms_kernel", default=NmsKernel.HARD, choices=NmsKernel),
        scalar("iou_threshold", "S", default=0.5),
        scalar("sigma", "S", default=0.5),
        scalar("nms_score_threshold", "S"),
    )
    outputs = forms(_SCORES, coordinates("boxes"), tensor("classes", I32, rank=1), _BATCHES)
    types = BOX_TYPES
    zero_sized = True
    error_bound = NoBound("rounding can change which boxes are kept")
    sweep = Unswept("rounding can change which boxes are kept, so no result can be bounded")

    @staticmethod
    def shape(
        x: Tensor,
        rois: Tensor,
        batch_indexes: Tensor,
        score_threshold: float,
        nms_kernel: int,
        iou_threshold: float,
        sigma: float,
        nms_score_threshold: float,
    ) -> list[PartialShape]:
        count, classes = x.shape
        require(classes > 1, "x", f"has {classes} classes, must have the background and another")
        require_shape("rois", rois, (count, classes * 4))
        require_shape("batch_indexes", batch_indexes, (count,))
        _require_numbers(score_threshold=score_threshold, nms_score_threshold=nms_score_threshold)
        if nms_kernel == NmsKernel.GAUSSIAN:
            require_positive(sigma=sigma)
        else:
            _require_numbers(iou_threshold=iou_threshold)
        kept = None if count else 0
        return [(kept,), (kept, 4), (kept,), (kept,)]

    @staticmethod
    def cost(x: Tensor, max_detections: int) -> Cost:
        count, classes = x.shape
        taken = min(count, max_detections) if max_detections >= 0 else count
        # Each row may be of another image, and then every box may be kept.
        return suppression_cost(count, classes, taken, count + classes, x.size)

    @staticmethod
    def kernel(
        x: Tensor,
        rois: Tensor,
        batch_indexes: Tensor,
        score_threshold: float,
        max_detections: int,
        nms_kernel: int,
        iou_threshold: float,
        sigma: float,
        nms_score_threshold: float,
        scores: Tensor,
        boxes: Tensor,
    ) -> list[Array]:
        def penalty(pending: Array, iou: Array) -> tuple[Array, Array]:
            if nms_kernel == NmsKernel.GAUSSIAN:
                lowered = pending * np.exp(-iou * iou / sigma)
            else:
                factor = 1 - iou if nms_kernel == NmsKernel.LINEAR else np.float32(0)
                lowered = np.where(iou < iou_threshold, pending, pending * factor)
            return lowered, lowered < nms_score_threshold

        ranks, images = real_of(x), batch_indexes.data
        corners = real_of(rois).reshape(*x.shape, 4)
        require_rows(lambda rows: rows >= 0, "batch_indexes", batch_indexes, "not be negative")
        starts = np.flatnonzero(np.diff(images, prepend=-1, append=-1))
        # Android checks only as many of an image's boxes as it has rows, and runs with the rest.
        checked = np.zeros((x.size, 1), bool)
        for start, end in stop_between(itertools.pairwise(starts)):
            checked[start * x.shape[1] :][: end - start] = True
        stored = np.where(checked, rois.data.reshape(-1, 4), 0)
        require_ordered("rois", rois.holding(stored))
        del stored
        limit = max_detections if max_detections >= 0 else None
        found = []
        for start, end in stop_between(itertools.pairwise(starts)):
            rows, classes, final = suppress_each_class(
                corners[start:end], ranks[start:end], score_threshold, limit, limit, penalty
            )
            (order,) = ranked(classes[None], slice(None))
            found.append((start + rows[order], classes[order], final[order]))
        rows, classes, final = map(np.concatenate, zip(*found, strict=True))
        kept = mapped(boxes.from_real, corners[rows, classes])
        return [mapped(scores.from_real, final), kept, classes, images[rows]]
