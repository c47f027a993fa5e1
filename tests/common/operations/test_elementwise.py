import numpy as np
import pytest

from tests.one_operation import Given, error_of, result_of
from tools.cases.graph import FLOAT16, quant8, quant8_signed


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("LOG", [0, -1], [-np.inf, np.nan]),
        ("SQRT", [0, -1], [0, np.nan]),
        ("RSQRT", [0, np.inf], [np.inf, 0]),
        ("EXP", [100, -np.inf], [np.inf, 0]),
        ("FLOOR", [-0.5, 3e38], [-1, 3e38]),
    ],
)
def test_edges_of_the_domain_are_results_not_errors(name, x, expected):
    np.testing.assert_array_equal(result_of(name, [Given(x)]), np.float32(expected))


def test_float16_rounds_once():
    x = np.arange(1, 500)
    result = result_of("RSQRT", [Given(x, FLOAT16)], FLOAT16)
    np.testing.assert_array_equal(result, (x**-0.5).astype(np.float16))


@pytest.mark.parametrize("kind", [quant8_signed(1, 0), quant8(1, 0)])
def test_sqrt_takes_no_quantized_type_though_rsqrt_does(kind):
    assert result_of("RSQRT", [Given([1], kind)], kind).tolist() == [1]
    assert error_of("SQRT", [Given([1], kind)], kind).startswith("input 0 (x) is")


def test_only_floor_stops_at_rank_4():
    x = Given(np.ones((1,) * 5))
    assert result_of("ABS", [x]).shape == (1,) * 5
    assert error_of("FLOOR", [x]).startswith("input 0 (x) has rank 5")


def test_zero_sized_input_is_refused():
    assert "takes no zero-sized tensor" in error_of("FLOOR", [Given(np.ones((0, 2)))])


def test_extremes_requantize_each_side_and_saturate():
    x, y = Given([0, 95, 105, 255], quant8(0.5, 100)), Given([0, 0, 0, 255], quant8(4, 1))
    assert result_of("MAXIMUM", [x, y], quant8(1, 10)).tolist() == [6, 8, 13, 255]
    assert result_of("MINIMUM", [x, y], quant8(1, 10)).tolist() == [0, 6, 6, 88]


@pytest.mark.parametrize("name", ["POW", "MAXIMUM", "MINIMUM"])
def test_shapes_must_broadcast(name):
    assert error_of(name, [Given([1, 2, 3]), Given([1, 2])]).startswith("input 1 (y) has shape [2]")
