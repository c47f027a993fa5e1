"""HEATMAP_MAX_KEYPOINT, where only Android's executor fixes the answer."""

import re

import numpy as np
import pytest

from tests.support import fault_of, run
from tools.cases.graph import FLOAT16, FLOAT32, Graph

OP = "HEATMAP_MAX_KEYPOINT"


def case(x, boxes, nchw=False, kind=FLOAT32):
    graph = Graph(OP)
    outputs = [graph.output(kind, [], declared=()) for _ in range(2)]
    graph.operation(OP, [graph.input(kind, x), graph.input(kind, boxes), nchw], outputs)
    return graph.case()


def peak(heatmap, kind=FLOAT32):
    """Returns the score, x and y of a 3 x 3 heatmap whose cells are pixels."""
    score, position = run(case(np.reshape(heatmap, (1, 3, 3, 1)), [[0, 0, 3, 3]], kind=kind))
    return [score.item(), *position.ravel().tolist()]


def test_a_flat_map_peaks_in_its_first_cell():
    assert peak(np.full((3, 3), 7)) == [7, 0.5, 0.5]


def test_mirroring_keeps_a_peak_on_the_edge():
    assert peak([[0, 1, 3], [0, 2, 4], [0, 1, 1]]) == pytest.approx([4.125, 2.5, 1.25])


def test_a_peak_moves_by_at_most_one_and_a_half_cells():
    # The quadratic's own peak is 2 cells away along both axes.
    assert peak([[-0.5, -2, -6], [-2, 0, -1], [-6, -1, -0.5]]) == pytest.approx([0.9375, 3, 3])


def test_float16_takes_a_shallow_fit_for_singular():
    shallow = np.array([[0, 0, 0], [0, 1, 0.5], [0, 0, 0]]) / 64
    assert peak(shallow)[1] == pytest.approx(5 / 3)
    assert peak(shallow, FLOAT16)[1] == 1.5


def test_nchw_agrees_with_nhwc():
    x, boxes = np.random.default_rng(0).random((2, 5, 5, 3)), [[1, 2, 9, 7], [0, 3, 4, 20]]
    turned = case(x.transpose(0, 3, 1, 2), boxes, nchw=True)
    np.testing.assert_equal(run(turned), run(case(x, boxes)))


@pytest.mark.parametrize(
    ("param", "shape", "boxes"),
    [
        ("x", (1, 2, 3, 1), [[0, 0, 1, 1]]),
        ("x", (1, 1, 1, 1), [[0, 0, 1, 1]]),
        ("boxes", (2, 2, 2, 1), [[0, 0, 1, 1]]),
        ("boxes", (1, 2, 2, 1), [[2, 0, 1, 1]]),
        ("boxes", (1, 2, 2, 1), [[0, 0, 1, np.nan]]),
    ],
)
def test_illegal_values_are_named(param, shape, boxes):
    assert re.search(rf"\({OP}\): input \d \({param}\)", fault_of(case(np.ones(shape), boxes)))
