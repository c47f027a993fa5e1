"""The box stages of a two-stage detector, where only Android's executor fixes the answer."""

import re

import numpy as np
import pytest

from tests.support import fault_of, run
from tools.cases.graph import FLOAT32, INT32, Graph

NMS, PROPOSE, TRANSFORM = "BOX_WITH_NMS_LIMIT", "GENERATE_PROPOSALS", "AXIS_ALIGNED_BBOX_TRANSFORM"
BOX, HALF, APART = [0, 0, 4, 4], [0, 0, 4, 2], [5, 5, 9, 9]
INPUTS = {
    NMS: {
        "x": [[1, 0.75], [1, 0.5]],
        "rois": [BOX * 2, HALF * 2],
        "batch_indexes": [0, 0],
        "score_threshold": 0.1,
        "max_detections": -1,
        "nms_kernel": 0,
        "iou_threshold": 0.5,
        "sigma": 0.5,
        "nms_score_threshold": 0.1,
    },
    PROPOSE: {
        "x": [[[[0.25, 0.75]]]],
        "deltas": np.zeros((1, 1, 1, 8)),
        "anchors": [HALF, APART],
        "image_sizes": [[20, 20]],
        "height_ratio": 3.0,
        "width_ratio": 4.0,
        "pre_nms_limit": -1,
        "post_nms_limit": -1,
        "iou_threshold": 0.5,
        "min_size": 0.0,
        "nchw": False,
    },
    TRANSFORM: {"x": [BOX], "deltas": [[0] * 4], "batch_indexes": [0], "image_sizes": [[6, 9]]},
}
OUTPUTS = {
    NMS: [FLOAT32, FLOAT32, INT32, INT32],
    PROPOSE: [FLOAT32, FLOAT32, INT32],
    TRANSFORM: [FLOAT32],
}


def case(op, **changes):
    graph = Graph(op)
    inputs = [
        value if np.isscalar(value) else graph.input(INT32 if "batch" in name else FLOAT32, value)
        for name, value in (INPUTS[op] | changes).items()
    ]
    graph.operation(op, inputs, [graph.output(kind, [], declared=()) for kind in OUTPUTS[op]])
    return graph.case()


def scores(op, **changes):
    return run(case(op, **changes))[0].tolist()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [0.75]),  # An IoU equal to the threshold suppresses.
        ({"iou_threshold": 0.51}, [0.75, 0.5]),
        ({"nms_score_threshold": 0.0}, [0.75, 0]),
        ({"nms_kernel": 1, "nms_score_threshold": 0.25}, [0.75, 0.25]),
        ({"nms_kernel": 2, "iou_threshold": np.nan}, [0.75, 0.30326533]),
        ({"sigma": 0.0}, [0.75]),
        ({"score_threshold": 0.75}, []),
        ({"max_detections": 0}, []),
        ({"batch_indexes": [4, 2], "max_detections": 1}, [0.75, 0.5]),
        ({"rois": [BOX * 2, [*BOX, 9, 9, 5, 5]]}, [0.75, 0.5]),  # Android does not check this box.
    ],
)
def test_nms_boundaries(changes, expected):
    assert scores(NMS, **changes) == pytest.approx(expected)


def test_nms_limits_by_score_and_then_orders_by_class():
    x = [[0, 0.25, 0.875], [0, 0.5, 0.75]]
    final, boxes, classes, _ = run(case(NMS, x=x, rois=[BOX * 3, APART * 3], max_detections=3))
    assert (final.tolist(), classes.tolist()) == ([0.5, 0.875, 0.75], [1, 2, 2])
    assert boxes.tolist() == [APART, BOX, APART]


@pytest.mark.parametrize(
    ("ranks", "second"),
    [
        ([0.5, 0.5, 0.9], 1),  # The first box moves to the best one's place.
        ([0.9, 0.8, 0.5, 0.5], 3),  # The last box moves to the dropped one's place.
    ],
)
def test_nms_breaks_ties_as_android_does(ranks, second):
    boxes = [[5, 5, 9, 9 + row / 8] if rank == 0.5 else BOX for row, rank in enumerate(ranks)]
    x, rois = [[0, rank] for rank in ranks], [box * 2 for box in boxes]
    kept = run(case(NMS, x=x, rois=rois, batch_indexes=[0] * len(x)))[1]
    assert kept.tolist() == [BOX, boxes[second]]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"pre_nms_limit": 0, "post_nms_limit": 0}, [0.75, 0.25]),
        ({"min_size": 2.0}, [0.75]),
        ({"min_size": 9.0}, []),
        ({"image_sizes": [[20, 5]], "min_size": -1.0}, [0.25]),
        ({"image_sizes": [[20, 5]], "pre_nms_limit": 1}, []),  # The limit precedes the filter.
    ],
)
def test_proposal_boundaries(changes, expected):
    assert scores(PROPOSE, **changes) == expected


def test_proposals_in_nchw_agree_with_nhwc():
    rng = np.random.default_rng(0)
    maps = {"x": rng.random((2, 3, 5, 2)), "deltas": rng.uniform(-0.5, 0.5, (2, 3, 5, 8))}
    turned = {name: values.transpose(0, 3, 1, 2) for name, values in maps.items()}
    sizes = [[14, 22], [12, 30]]
    nhwc = run(case(PROPOSE, image_sizes=sizes, **maps))
    assert len(nhwc[0]) > 20
    np.testing.assert_equal(run(case(PROPOSE, image_sizes=sizes, nchw=True, **turned)), nhwc)


def test_a_box_that_overflows_fills_its_image():
    assert run(case(TRANSFORM, deltas=[[0, 0, 500, 500]]))[0].tolist() == [[0, 0, 9, 6]]


@pytest.mark.parametrize(
    ("op", "param", "value"),
    [
        (NMS, "x", [[1], [1]]),
        (NMS, "rois", [BOX, BOX]),
        (NMS, "rois", [[*BOX, 4, 0, 0, 4], BOX * 2]),
        (NMS, "batch_indexes", [-1, 0]),
        (NMS, "batch_indexes", [0]),
        (NMS, "nms_kernel", 3),
        (NMS, "score_threshold", np.nan),
        (NMS, "iou_threshold", np.nan),
        (NMS, "nms_score_threshold", np.nan),
        (PROPOSE, "deltas", np.zeros((1, 1, 1, 4))),
        (PROPOSE, "anchors", [BOX]),
        (PROPOSE, "anchors", [BOX, [0, 4, 4, 0]]),
        (PROPOSE, "image_sizes", [[9, 9], [9, 9]]),
        (PROPOSE, "height_ratio", np.inf),
        (PROPOSE, "min_size", np.nan),
        (TRANSFORM, "x", [[4, 0, 0, 4]]),
        (TRANSFORM, "deltas", [[0] * 6]),
        (TRANSFORM, "deltas", [[0] * 4] * 2),
        (TRANSFORM, "batch_indexes", [1]),
        (TRANSFORM, "batch_indexes", [-1]),
        (TRANSFORM, "image_sizes", [[1, 2, 3]]),
    ],
)
def test_illegal_values_are_named(op, param, value):
    assert re.search(rf"\({op}\): input \d+ \({param}\)", fault_of(case(op, **{param: value})))


def test_the_gaussian_kernel_needs_a_positive_sigma():
    assert f"({NMS}): input 7 (sigma)" in fault_of(case(NMS, nms_kernel=2, sigma=0.0))
