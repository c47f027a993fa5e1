import numpy as np
import pytest

from nnhal.common.model.errors import InvalidModel
from tests.one_operation import Given, case_of, result_of, version_of
from tools.cases.graph import FLOAT16, FLOAT32, INT32, Kind, quant8

Q8 = quant8(0.5, 100)


def test_quantize_rounds_halves_away_from_zero_and_saturates():
    x = Given([-np.inf, -1.25, -0.25, 0.25, 1.25, 1e30, np.inf])
    assert result_of("QUANTIZE", [x], Q8).tolist() == [0, 97, 99, 101, 103, 255, 255]


def test_zero_sized_inputs():
    assert result_of("QUANTIZE", [Given(np.ones((0, 2)))], Q8).shape == (0, 2)
    assert result_of("DEQUANTIZE", [Given(np.ones((0, 2)), Q8)]).shape == (0, 2)


@pytest.mark.parametrize(
    ("source", "target", "version"),
    [(Q8, FLOAT32, "1.0"), (Q8, FLOAT16, "1.2"), (Kind("quant8_symm", 0.5), FLOAT32, "1.2")],
)
def test_dequantize_version_by_type(source, target, version):
    assert version_of("DEQUANTIZE", [Given([1], source)], target) == version


@pytest.mark.parametrize(
    ("source", "stored", "target", "expected"),
    [
        (FLOAT32, [-1.9, -0.5, 0.5, 1.9], INT32, [-1, 0, 0, 1]),
        (FLOAT32, [-np.inf, -3e9, 2**31, np.nan], INT32, [-(2**31), -(2**31), 2**31 - 1, 0]),
        (FLOAT16, [-1, 1.9, 254.5, 256, np.inf], Q8, [0, 1, 254, 255, 255]),
        (INT32, [-1, 7, 256], Q8, [0, 7, 255]),
        (INT32, [2049, 70_000], FLOAT16, [2048, np.inf]),
        (Q8, [0, 200], FLOAT32, [0, 200]),
        (Q8, [0, 200], quant8(3, 9), [0, 200]),
    ],
)
def test_cast_truncates_saturates_and_ignores_quantization(source, stored, target, expected):
    assert result_of("CAST", [Given(stored, source)], target).tolist() == expected


def test_cast_to_another_shape_is_invalid_at_once():
    with pytest.raises(InvalidModel, match=r"\(CAST\): output 0 \(output\) has shape \[3\]"):
        case_of("CAST", [Given([1, 2])], INT32, shape=(3,))
