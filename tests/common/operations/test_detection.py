"""DETECTION_POSTPROCESSING, where only Android's executor fixes the answer."""

import re

import numpy as np
import pytest

from tests.support import fault_of, run
from tools.cases.graph import FLOAT32, INT32, Graph

OP = "DETECTION_POSTPROCESSING"
INPUTS = {
    "x": [[[1, 0.25, 0.75], [1, 0.5, 0.125]]],
    "deltas": np.zeros((1, 2, 4)),
    "anchors": [[1, 2, 2, 4], [8, 8, 2, 2]],
    **dict.fromkeys(("scale_y", "scale_x", "scale_height", "scale_width"), 1.0),
    "regular_nms": False,
    "max_detections": 3,
    "max_classes_per_detection": 1,
    "max_detections_per_class": 1,
    "score_threshold": 0.0,
    "iou_threshold": 0.5,
    "background_in_labels": False,
}


def case(**changes):
    graph = Graph(OP)
    inputs = [v if np.isscalar(v) else graph.input(FLOAT32, v) for v in (INPUTS | changes).values()]
    kinds = (FLOAT32, FLOAT32, INT32, INT32)
    graph.operation(OP, inputs, [graph.output(kind, [], declared=()) for kind in kinds])
    return graph.case()


def outputs(**changes):
    return [output[0].tolist() for output in run(case(**changes))]


def test_a_score_at_the_threshold_is_dropped_and_spare_slots_are_zero():
    boxes = [[0, 0, 2, 4], [0] * 4, [0] * 4]
    assert outputs(score_threshold=0.5) == [[0.75, 0, 0], boxes, [1, 0, 0], 1]


@pytest.mark.parametrize("regular", [False, True])
def test_nothing_may_be_found(regular):
    assert outputs(score_threshold=0.9, regular_nms=regular)[3] == 0


def test_several_classes_for_a_box_multiply_the_slots():
    scores, _, classes, count = outputs(max_detections=2, max_classes_per_detection=3)
    assert (scores, classes, count) == ([0.75, 0.25, 0.5, 0.125, 0, 0], [1, 0, 0, 1, 0, 0], 4)


def test_the_other_algorithms_limit_is_ignored():
    assert outputs(max_detections_per_class=-1) == outputs(
        regular_nms=True, max_classes_per_detection=-1
    )


@pytest.mark.parametrize(
    ("param", "changes"),
    [
        ("x", {"x": np.ones((1, 2, 1))}),
        ("deltas", {"deltas": np.ones((1, 2, 3))}),
        ("deltas", {"deltas": np.ones((2, 2, 4))}),
        ("anchors", {"anchors": np.ones((3, 4))}),
        ("scale_x", {"scale_x": 0.0}),
        ("scale_height", {"scale_height": np.nan}),
        ("max_detections", {"max_detections": 0}),
        ("max_classes_per_detection", {"max_classes_per_detection": 0}),
        ("max_detections_per_class", {"max_detections_per_class": 0, "regular_nms": True}),
        ("score_threshold", {"score_threshold": -0.5}),
        ("iou_threshold", {"iou_threshold": np.nan}),
        ("scores", {"max_detections": 2**16, "max_classes_per_detection": 2**16}),
    ],
)
def test_illegal_values_are_named(param, changes):
    assert re.search(rf"\({OP}\): \w+ \d+ \({param}\)", fault_of(case(**changes)))
