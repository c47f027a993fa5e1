import numpy as np
import pytest

from tests.one_operation import Given, error_of, result_of
from tools.cases.graph import FLOAT16, INT32, quant8

X = Given([[1, 2, 3], [4, 5, 6]])
Q8 = quant8(0.5, 100)


def axes(*values):
    return Given(values, INT32)


@pytest.mark.parametrize(("keep_dims", "shape"), [(-1, (2,)), (0, (2,)), (1, (2, 1)), (7, (2, 1))])
def test_mean_keeps_dims_if_the_flag_is_positive(keep_dims, shape):
    assert result_of("MEAN", [X, axes(1), keep_dims]).shape == shape


def test_keep_dims_is_int32_only_for_mean():
    assert error_of("MEAN", [X, axes(1), True]).startswith("input 2 (keep_dims) is BOOL")
    assert error_of("REDUCE_SUM", [X, axes(1), 1]).startswith("input 2 (keep_dims) is INT32")


def test_repeated_axes_count_once_and_leave_shape_1():
    assert result_of("MEAN", [X, axes(0, -1, 1, -2), 0]).tolist() == [3.5]
    assert result_of("REDUCE_SUM", [X, axes(0, -1, 1, -2), False]).tolist() == [21]


@pytest.mark.parametrize("axis", [2, -3, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize(("name", "keep_dims"), [("MEAN", 1), ("REDUCE_MAX", False)])
def test_an_axis_out_of_range_is_named(name, keep_dims, axis):
    fault = error_of(name, [X, axes(0, axis), keep_dims])
    assert fault == f"input 1 (axes) holds {axis}, must be in [-2, 2)"


def test_axes_are_a_list_of_at_least_one():
    assert error_of("MEAN", [X, axes(), 0]).startswith("input 1 (axes) has shape [0]")
    assert error_of("MEAN", [X, axes([0]), 0]).startswith("input 1 (axes) has rank 2")


def test_quantized_mean_is_the_nearest_value():
    x = Given([[1, 1, 2], [1, 2, 2], [255, 255, 255]], Q8)
    assert result_of("MEAN", [x, axes(1), 0], Q8).tolist() == [1, 2, 255]


@pytest.mark.parametrize(
    ("name", "keep_dims"), [("MEAN", 0), ("REDUCE_MAX", False), ("REDUCE_MIN", False)]
)
def test_output_quantization_is_inherited(name, keep_dims):
    fault = error_of(name, [Given([1], Q8), axes(0), keep_dims], quant8(0.5, 99))
    assert fault.startswith("output 0 (output) has scale 0.5 and zeroPoint 99")


def test_long_sums_stay_accurate():
    ones = Given(np.ones((4096, 2)), FLOAT16)
    assert result_of("REDUCE_SUM", [ones, axes(0), False], FLOAT16).tolist() == [4096, 4096]
    tenths = Given(np.full((100_000, 2), 0.1))
    np.testing.assert_allclose(result_of("MEAN", [tenths, axes(0), 0]), 0.1, rtol=1e-6)


def test_a_zero_factor_beats_an_infinite_one():
    x = Given([[np.inf, 0], [0, -np.inf], [np.inf, -2]])
    assert result_of("REDUCE_PROD", [x, axes(1), False]).tolist() == [0, 0, -np.inf]
