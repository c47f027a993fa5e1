import numpy as np
import pytest

from tests.one_operation import Given, error_of, result_of
from tools.cases.graph import BOOL8, INT32, quant8


def test_quantized_tensors_compare_by_real_value():
    x, y = Given([12, 12, 12], quant8(0.5, 10)), Given([3, 4, 12], quant8(0.25, 0))
    assert result_of("EQUAL", [x, y], BOOL8).tolist() == [False, True, False]
    assert result_of("GREATER", [x, y], BOOL8).tolist() == [True, False, False]


def test_int32_compares_exactly():
    x, y = Given([2**24], INT32), Given([2**24 + 1], INT32)
    assert result_of("LESS", [x, y], BOOL8).tolist() == [True]


@pytest.mark.parametrize(
    "name", ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
)
def test_nan_is_only_unequal(name):
    result = result_of(name, [Given([np.nan, 1]), Given([np.nan])], BOOL8)
    assert result.tolist() == [name == "NOT_EQUAL"] * 2


def test_connectives_take_only_bools():
    fault = error_of("LOGICAL_AND", [Given([1]), Given([1])], BOOL8)
    assert fault == "input 0 (x) is TENSOR_FLOAT32, must be TENSOR_BOOL8"


def test_select_requantizes_both_sides():
    x, y = Given([14, 14], quant8(0.5, 10)), Given([3, 3], quant8(2, 5))
    assert result_of("SELECT", [Given([1, 0], BOOL8), x, y], quant8(1, 100)).tolist() == [102, 96]


def test_select_does_not_broadcast():
    condition, full, short = Given([1, 0], BOOL8), Given([1, 2]), Given([1])
    assert error_of("SELECT", [condition, short, full]) == "input 1 (x) has shape [1], must be [2]"
    assert error_of("SELECT", [condition, full, short]) == "input 2 (y) has shape [1], must be [2]"
