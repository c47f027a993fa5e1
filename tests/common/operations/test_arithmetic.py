import numpy as np
import pytest

from tests.one_operation import Given, error_of, result_of, version_of
from tools.cases.graph import FLOAT16, FLOAT32, INT32, quant8, quant8_signed

ALL = ["ADD", "SUB", "MUL", "DIV"]
LARGEST = float(np.finfo(np.float32).max)
Q8 = quant8(0.5, 100)


@pytest.mark.parametrize(
    ("name", "kind", "version"),
    [
        ("ADD", FLOAT32, "1.0"),
        ("ADD", Q8, "1.0"),
        ("ADD", FLOAT16, "1.2"),
        ("MUL", Q8, "1.0"),
        ("SUB", FLOAT32, "1.1"),
        ("SUB", Q8, "1.2"),
        ("DIV", FLOAT32, "1.1"),
        ("DIV", INT32, "1.3"),
        ("ADD", INT32, "1.3"),
    ],
)
def test_version_by_type(name, kind, version):
    assert version_of(name, [Given([1], kind), Given([1], kind), 0], kind) == version


@pytest.mark.parametrize(("name", "kind"), [("DIV", Q8), ("DIV", quant8_signed(1, 0))])
def test_types_that_are_refused(name, kind):
    assert error_of(name, [Given([1], kind), Given([1], kind), 0], kind).startswith(
        "input 0 (x) is"
    )


@pytest.mark.parametrize(("name", "y"), [("SUB", -3e38), ("MUL", 2), ("DIV", 0)])
def test_no_activation_still_clamps_infinities(name, y):
    assert result_of(name, [Given([3e38]), Given([y]), 0]).tolist() == [LARGEST]


def test_quantized_halves_round_away_from_zero():
    x, zero = Given([95, 99, 101, 105], Q8), Given([100], Q8)
    assert result_of("ADD", [x, zero, 0], quant8(1, 10)).tolist() == [7, 9, 11, 13]


def test_activation_bounds_round_away_from_zero():
    x, zero = Given([0, 255], Q8), Given([100], Q8)
    assert result_of("ADD", [x, zero, 2], quant8(2, 50)).tolist() == [49, 51]


def test_mul_needs_an_output_scale_above_the_product():
    inputs = [Given([1], Q8), Given([1], Q8), 0]
    assert error_of("MUL", inputs, quant8(0.25, 0)).startswith("output 0 (output) has scale 0.25")


@pytest.mark.parametrize("name", ALL)
def test_illegal_operands_are_named(name):
    x = Given(np.ones((2, 3)))
    assert error_of(name, [x, Given([1, 2]), 0]).startswith("input 1 (y) has shape [2]")
    assert error_of(name, [x, x, 4]).startswith("input 2 (activation) is 4")
    assert error_of(name, [Given(np.ones((1,) * 5)), x, 0]).startswith("input 0 (x) has rank 5")


@pytest.mark.parametrize("name", ALL)
def test_an_empty_axis_broadcasts_only_with_one(name):
    empty = Given(np.ones((0, 3)))
    assert result_of(name, [empty, Given([[1]]), 0]).shape == (0, 3)
    assert "does not broadcast" in error_of(name, [empty, Given(np.ones((2, 3))), 0])


def test_a_huge_broadcast_is_refused():
    column, row = Given(np.ones((70_000, 1))), Given(np.ones(70_000))
    assert "too large" in error_of("ADD", [column, row, 0])
