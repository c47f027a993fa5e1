"""Arithmetic on int32."""

import pytest

from tests.one_operation import Given, error_of, result_of
from tools.cases.graph import INT32

LOWEST, HIGHEST = -(2**31), 2**31 - 1


@pytest.mark.parametrize(
    ("name", "x", "y", "expected"),
    [
        ("DIV", [5, -5, 5, -5, -6], [2, 2, -2, -2, 2], [2, -3, -3, 2, -3]),
        ("DIV", [7, -7, 0], [0], [0, 0, 0]),
        ("DIV", [LOWEST, HIGHEST], [-1, 1], [LOWEST, HIGHEST]),
        ("ADD", [2**24, HIGHEST], [1], [2**24 + 1, LOWEST]),
        ("SUB", [-(2**24), LOWEST], [1], [-(2**24) - 1, HIGHEST]),
        ("MUL", [4097, 2**30], [4097, 4], [16785409, 0]),
    ],
)
def test_results(name, x, y, expected):
    assert result_of(name, [Given(x, INT32), Given(y, INT32), 0], INT32).tolist() == expected


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "DIV"])
def test_an_activation_is_refused(name):
    fault = error_of(name, [Given([1], INT32), Given([1], INT32), 1], INT32)
    assert fault == "input 2 (activation) is 1, must be 0 (NONE) on TENSOR_INT32"


def test_abs_is_exact():
    assert result_of("ABS", [Given([-HIGHEST, 3], INT32)], INT32).tolist() == [HIGHEST, 3]
