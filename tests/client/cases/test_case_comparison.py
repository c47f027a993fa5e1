"""Judging outputs: nothing wrong passes, and the message says where."""

from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest

from benchmarks.ratios.turns import Timer, WrongResult
from nnhal.client import Expected, ModelBuilder, Tolerance
from nnhal.client.cases.compare import compare, mismatch, values_mismatch
from nnhal.client.vts.harness.outcomes import Failed
from nnhal.client.vts.v1_0.robustness import expect_same

pytestmark = pytest.mark.filterwarnings("error")


def expecting(values, dtype=np.float32, relaxed=False, **quantization):
    values = np.asarray(values, dtype)
    b = ModelBuilder()
    x = b.input(values.shape, dtype, **quantization)
    y = b.logical_not(x) if dtype is bool else b.tile(x, [1] * values.ndim)
    b.finish(y, relaxed=relaxed)
    return b.case("case", [values], [values])


@pytest.mark.parametrize(
    ("case", "passes", "fails"),
    [
        (expecting([0]), 0.9e-5, 1.1e-5),
        (expecting([-100]), -100.001, -100.00103),
        (expecting([1], relaxed=True), 1.0097, 1.0099),
        (expecting([1], np.float16), 1 + 10 / 1024, 1 + 11 / 1024),
        (expecting([255], np.uint8, scale=1), 254, 253),
        (expecting([255], np.uint8, scale=1), 255, 0),
        (expecting([2**31 - 1], np.int32), 2**31 - 1, 2**31 - 2),
        (expecting([-(2**31)], np.int32), -(2**31), 0),
        (expecting([True], bool), True, False),
    ],
)
def test_each_type_has_its_tolerance(case, passes, fails):
    dtype = case.outputs[0].values.dtype
    assert mismatch(case, [np.array([passes], dtype)]) is None
    assert "1 of 1 values differ" in mismatch(case, [np.array([fails], dtype)])


@pytest.mark.parametrize("tolerance", [Tolerance(), Tolerance(1e30, 1e30), Tolerance(inf)])
@pytest.mark.parametrize("actual", [nan, inf, -inf, 3e38])
@pytest.mark.parametrize("expected", [nan, inf, -inf, 3e38])
def test_an_infinity_matches_only_itself_and_nan_nothing(tolerance, actual, expected):
    fault = values_mismatch(np.float32([actual]), np.float32([expected]), tolerance)
    assert (fault is None) == (actual == expected)


@pytest.mark.parametrize(
    ("shape", "place"),
    [
        ((3,), "index 1"),
        ((2, 3), "row 1, column 1"),
        ((2, 1, 3), "height 1, width 0, channel 1"),
        ((1, 2, 4, 3), "batch 0, height 1, width 3, channel 1"),
    ],
)
def test_the_first_difference_is_given_by_axis_name(shape, place):
    actual = np.zeros(shape, np.float32)
    actual.ravel()[-2:] = 0.5
    assert mismatch(expecting(np.zeros(shape)), [actual]) == (
        f"output 0[{place}] is 0.5, expected 0.0 +/- 1e-05 (2 of {actual.size} values differ)"
    )


def test_an_nchw_output_has_its_own_axis_names():
    b = ModelBuilder()
    b.finish(b.space_to_depth(b.input((1, 1, 2, 2)), 2, nchw=True))
    case = b.case("nchw", [np.zeros((1, 1, 2, 2))])
    actual = np.float32([0, 0, 1, 0]).reshape(1, 4, 1, 1)
    assert "[batch 0, channel 2, height 0, width 0]" in mismatch(case, [actual])


@pytest.mark.parametrize("ignored", [False, True])
@pytest.mark.parametrize("shape", [(3, 2), (6,), (1, 2, 3), (1, 3), (0, 3), ()])
def test_a_wrong_shape_fails_even_if_the_values_are_ignored(shape, ignored):
    case = expecting(np.zeros((2, 3)))
    case = replace(case, outputs=(replace(case.outputs[0], ignored=ignored),))
    actual = np.zeros(shape, np.float32)
    assert mismatch(case, [actual]) == f"output 0 has shape {list(shape)}, expected [2, 3]"
    assert "has shape" in values_mismatch(actual, case.outputs[0].values, Tolerance())
    assert (mismatch(case, [np.ones((2, 3), np.float32)]) is None) == ignored


def test_an_open_shape_still_fixes_the_number_of_values():
    case = replace(expecting([0]), outputs=(Expected(np.zeros(6, np.float32), (None, None)),))
    assert mismatch(case, [np.zeros((3, 2), np.float32)]) is None
    assert "expected [?, ?] with 6 values" in mismatch(case, [np.zeros((2, 2), np.float32)])


def test_a_missing_output_fails():
    assert mismatch(expecting([0]), []) == "there are 0 outputs, expected 1"


def test_small_errors_fail_when_they_lean_one_way_or_are_many():
    expected, signs = np.full(20, 100, np.uint8), np.resize([1, -1], 20)
    limits = Tolerance(atol=2, bias=0.5, mse=1.5)

    def fault(errors):
        return values_mismatch((expected + errors).astype(np.uint8), expected, limits)

    assert fault(signs) is None
    assert fault(-abs(signs)) == " has a mean error of -1; the limit is 0.5"
    assert fault(2 * signs) == " has a mean squared error of 4; the limit is 1.5"


def test_opaque_elements_must_be_equal():
    expected = np.frombuffer(b"abcdef", "V3")
    assert values_mismatch(expected.copy(), expected, Tolerance(9)) is None
    assert "[index 1]" in values_mismatch(np.frombuffer(b"abcdeg", "V3"), expected, Tolerance(9))


@pytest.mark.parametrize(
    ("second_row", "message"),
    [
        ({0: 240, 1: 760}, None),
        ({0: 750, 1: 250}, "[batch 1] gives class 0 a share of 0.7500, expected 0.2500 +/- 0.025"),
        ({0: 250, 1: 749, 2: 1}, "[batch 1] gives class 2 a share of 0.0010, expected 0.0000"),
        ({0: 250, 1: 749, 3: 1}, "[row 1, column 999] is 3, not a class in [0, 3)"),
        ({-1: 1, 0: 250, 1: 749}, "[row 1, column 0] is -1, not a class"),
    ],
)
def test_samples_are_judged_by_each_rows_shares_even_if_ignored(second_row, message):
    b = ModelBuilder()
    b.finish(b.random_multinomial(b.input((2, 3)), 1000, [1, 2]))
    case = b.case("samples", [[[np.log(3), 0, -inf], [0, np.log(3), -inf]]])
    ignored = (replace(case.outputs[0], ignored=True),)
    case = replace(case, outputs=ignored, multinomial_tolerance=0.025)
    rows = [np.repeat(list(row), list(row.values())) for row in ({0: 750, 1: 250}, second_row)]
    fault = mismatch(case, [np.int32(rows)])
    assert fault is None if message is None else message in fault


@pytest.mark.parametrize("actual", [nan, inf, -inf, 3e38])
@pytest.mark.parametrize("expected", [nan, inf, -inf, 3e38])
def test_the_suite_and_the_benchmarks_follow_the_rule_for_nan_and_infinities(actual, expected):
    got, wanted = np.float32([1, actual]), np.float32([1, expected])
    case = expecting([1, 1])

    def passes(check, *arguments):
        try:
            check(*arguments)
        except (Failed, WrongResult):
            return False
        return True

    verdicts = [
        mismatch(replace(case, outputs=(Expected.of(wanted),)), [got]) is None,
        passes(expect_same, case, [wanted], [got], "again"),
        *(passes(Timer(lambda _: got, [(None, wanted)], atol).once) for atol in (0, 1e30)),
    ]
    assert verdicts == [actual == expected] * 4


def test_a_floor_widens_the_bound_of_finite_values_only():
    actual, expected = np.float32([3, 4, 3e38, nan, 0]), np.float32([1, 1, inf, 1, nan])
    assert compare(actual, expected, Tolerance(), 2).wrong.tolist() == [False] + [True] * 4
    assert compare(actual, expected, Tolerance(), inf).wrong.tolist() == [False] * 2 + [True] * 3


def test_integers_that_float64_cannot_tell_apart_differ():
    assert values_mismatch(np.int64([2**53 + 1]), np.int64([2**53]), Tolerance())


def test_arrays_are_never_broadcast():
    with pytest.raises(ValueError, match="cannot be compared"):
        compare(np.zeros(1), np.zeros(3), Tolerance())
