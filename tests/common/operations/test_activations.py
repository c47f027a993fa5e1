import numpy as np
import pytest

from tests.one_operation import Given, error_of, result_of, version_of
from tools.cases.graph import quant8

SIGMOID_OUTPUT, TANH_OUTPUT = quant8(1 / 256, 0), quant8(1 / 128, 128)
UNARY = ["RELU", "RELU1", "RELU6", "LOGISTIC", "TANH"]


@pytest.mark.parametrize(
    ("name", "scale", "expected"),
    [("RELU", 1, [100, 255]), ("RELU1", 2, [99, 101]), ("RELU6", 12, [100, 101])],
)
def test_quantized_bounds_round_away_from_zero(name, scale, expected):
    kind = quant8(scale, 100)
    assert result_of(name, [Given([0, 255], kind)], kind).tolist() == expected


def test_quantized_curves_saturate():
    x = Given([0, 127, 128, 129, 255], quant8(1, 128))
    assert result_of("LOGISTIC", [x], SIGMOID_OUTPUT).tolist() == [0, 69, 128, 187, 255]
    assert result_of("TANH", [x], TANH_OUTPUT).tolist() == [0, 31, 128, 225, 255]


def test_quantized_tanh_is_newer_than_logistic():
    x = Given([1], quant8(1, 0))
    assert version_of("LOGISTIC", [x], SIGMOID_OUTPUT) == "1.0"
    assert version_of("TANH", [x], TANH_OUTPUT) == "1.2"


@pytest.mark.parametrize("name", UNARY)
def test_output_quantization_is_forced(name):
    fault = error_of(name, [Given([1], quant8(1, 0))], quant8(0.5, 0))
    assert fault.startswith("output 0 (output) has scale 0.5")


@pytest.mark.parametrize("name", UNARY)
def test_zero_sized_input_is_legal_but_rank_5_is_not(name):
    assert result_of(name, [Given(np.ones((0, 2)))]).shape == (0, 2)
    assert error_of(name, [Given(np.ones((1,) * 5))]).startswith("input 0 (x) has rank 5")


def test_quantized_prelu_rescales_both_sides_and_saturates():
    x = Given([[0], [96], [100], [104], [255]], quant8(0.5, 100))
    alpha = Given([6, 12], quant8(0.25, 10))  # -1 and 0.5.
    result = result_of("PRELU", [x, alpha], quant8(0.25, 50))
    assert result.tolist() == [[250, 0], [58, 46], [50, 50], [58, 58], [255, 255]]


def test_prelu_names_an_alpha_that_does_not_broadcast():
    fault = error_of("PRELU", [Given([1, 2, 3]), Given([1, 2])])
    assert fault.startswith("input 1 (alpha) has shape [2]")


@pytest.mark.parametrize(("alpha", "expected"), [(0.0, [0, 200]), (2.0, [-2, 200])])
def test_elu_survives_an_exponential_that_overflows(alpha, expected):
    assert result_of("ELU", [Given([-200, 200]), alpha]).tolist() == expected


def test_hard_swish_does_not_overflow_on_the_way():
    assert result_of("HARD_SWISH", [Given([-3, -1.5, 2.0**127])]).tolist() == [0, -0.375, 2.0**127]
