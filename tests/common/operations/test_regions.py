"""ROI_ALIGN and ROI_POOLING, where only Android's executor fixes the answer."""

import re

import numpy as np
import pytest

from tests.support import fault_of, run
from tools.cases.families._boxes import EIGHTHS
from tools.cases.graph import FLOAT16, FLOAT32, INT32, Graph, quant8

BOTH = pytest.mark.parametrize("op", ["ROI_ALIGN", "ROI_POOLING"])
RAMP = np.arange(16.0).reshape(1, 4, 4, 1)  # 4 * y + x


def case(
    op,
    rois=((0, 0, 2, 2),),
    size=(1, 1),
    ratios=(1, 1),
    samples=(0, 0),
    batches=None,
    x=RAMP,
    kind=FLOAT32,
    nchw=False,
):
    graph = Graph(op)
    inputs = [
        graph.input(kind, x),
        graph.input(EIGHTHS if kind.scale else kind, rois),
        graph.input(INT32, [0] * len(rois) if batches is None else batches),
        *size,
        *map(kind.scalar, ratios),
        *(samples if op == "ROI_ALIGN" else ()),
        nchw,
    ]
    graph.operation(op, inputs, [graph.output(kind, [], declared=())])
    return graph.case()


def values(*args, **options):
    return run(case(*args, **options))[0].ravel().tolist()


def test_align_keeps_a_region_one_cell_wide():
    assert values("ROI_ALIGN", [[1, 2, 1, 2]]) == [11.5]


def test_align_repeats_the_last_cell():
    assert values("ROI_ALIGN", [[3, 0, 4, 1], [4, 4, 4, 4]]) == [5, 15]


def test_align_takes_the_bin_size_rounded_up_as_its_samples():
    spike = np.reshape([0, 8, 0, 0], (1, 1, 4, 1))
    # Three points, at 0.375, 1.125 and 1.875.
    assert values("ROI_ALIGN", [[0, 0, 2.25, 1]], x=spike) == pytest.approx([11 / 3])


def test_align_takes_any_number_of_samples_at_once():
    assert values("ROI_ALIGN", samples=(2**31 - 1, 2**31 - 1)) == pytest.approx([5])


def test_align_sums_float16_without_overflow():
    x = np.full((1, 4, 4, 1), 60000)
    assert values("ROI_ALIGN", samples=(4, 4), x=x, kind=FLOAT16) == [60000]


def test_align_agrees_with_interpolating_each_point():
    rng = np.random.default_rng(0)
    for _ in range(100):
        extents, size, samples = rng.integers(1, 9, 2), rng.integers(1, 6, 2), rng.integers(0, 5, 2)
        x = expected = rng.uniform(-1, 1, extents)
        (y1, y2), (x1, x2) = spans = np.sort(rng.uniform(0, 1, (2, 2))) * extents[:, None]
        for (start, end), extent, bins, count in zip(spans, extents, size, samples, strict=True):
            step = max(end - start, 1) / bins
            count = count or int(np.ceil(step))
            points = start + (np.arange(bins * count) + 0.5) * step / count
            lines = [np.interp(points, np.arange(extent), line) for line in expected.T]
            expected = np.reshape(lines, (-1, bins, count)).mean(2)
        options = {"size": size.tolist(), "samples": samples.tolist(), "x": x[None, ..., None]}
        actual = values("ROI_ALIGN", [[x1, y1, x2, y2]], **options)
        np.testing.assert_allclose(actual, expected.ravel(), atol=1e-5)


def test_pooling_rounds_halves_up_and_includes_both_corners():
    assert values("ROI_POOLING", [[0, 0, 0.5, 2.5], [1, 1, 1.4, 1.4]]) == [13, 5]


def test_pooling_gives_zero_for_bins_off_the_map():
    assert values("ROI_POOLING", [[3, 0, 4, 0]], (1, 2), x=RAMP - 9) == [-6, 0]
    assert values("ROI_POOLING", [[4, 4, 4, 4]], kind=quant8(1, 77)) == [77]


@BOTH
def test_ratios_divide_and_height_comes_first(op):
    assert values(op, [[2, 8, 6, 12]], ratios=(4, 2)) == values(op, [[1, 2, 3, 3]])


@BOTH
@pytest.mark.parametrize("kind", [FLOAT32, FLOAT16])
def test_a_region_may_end_at_the_edge_whatever_the_ratio(op, kind):
    for ratio in np.arange(11, 60) / 10:
        run(case(op, [[0, 0, 7 * ratio, 0]], ratios=(1, ratio), x=np.ones((1, 1, 7, 1)), kind=kind))


@BOTH
def test_a_wide_map_and_a_tall_output_need_little_memory(op):
    wide = np.ones((1, 1, 200_000, 1))
    assert np.allclose(values(op, [[0, 0, 199_999, 0]], (200_000, 1), x=wide), 1, atol=1e-3)


@BOTH
@pytest.mark.parametrize("kind", [FLOAT32, FLOAT16, quant8(0.02, 128)])
def test_nchw_agrees_with_nhwc(op, kind):
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, (2, 5, 7, 3))
    rois = np.sort(rng.uniform(0, 14, (4, 2, 2)), 1).reshape(4, 4)
    options = {"size": (2, 3), "ratios": (3, 2), "batches": [0, 0, 1, 1], "kind": kind}
    [nhwc] = run(case(op, rois, x=x, **options))
    [nchw] = run(case(op, rois, x=x.transpose(0, 3, 1, 2), nchw=True, **options))
    np.testing.assert_allclose(nchw.transpose(0, 2, 3, 1), nhwc, atol=1e-6)


@BOTH
@pytest.mark.parametrize(
    ("param", "options"),
    [
        ("rois", {"rois": [[-1, 0, 2, 2]]}),
        ("rois", {"rois": [[0, 0, 4.01, 2]]}),
        ("rois", {"rois": [[0, 3, 2, 2]]}),
        ("rois", {"rois": [[0, 0, np.nan, 2]]}),
        ("rois", {"rois": [[0, 0, np.inf, 2]], "ratios": (1, np.inf)}),
        ("rois", {"rois": [[0, 0, 2]]}),
        ("batch_indexes", {"batches": [1]}),
        ("batch_indexes", {"batches": [-1]}),
        ("batch_indexes", {"batches": [0, 0]}),
        ("output_height", {"size": (0, 1)}),
        ("output_width", {"size": (1, -1)}),
        ("output", {"size": (2**31 - 1, 2**31 - 1)}),
        ("height_ratio", {"ratios": (0, 1)}),
        ("width_ratio", {"ratios": (1, np.nan)}),
    ],
)
def test_illegal_values_are_named(op, param, options):
    assert re.search(rf"\({op}\): \w+ \d+ \({param}\)", fault_of(case(op, **options)))


def test_negative_samples_are_named():
    assert "(ROI_ALIGN): input 8 (width_samples)" in fault_of(case("ROI_ALIGN", samples=(1, -1)))
