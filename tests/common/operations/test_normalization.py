import numpy as np
import pytest

from tests.one_operation import Given, error_of, result_of, version_of
from tools.cases.families.normalization import local_response
from tools.cases.graph import quant8

LRN, INSTANCE = "LOCAL_RESPONSE_NORMALIZATION", "INSTANCE_NORMALIZATION"
IMAGE = Given(np.ones((1, 2, 2, 3)))


@pytest.mark.parametrize(
    ("name", "scalars", "versions"),
    [
        ("SOFTMAX", [1.0], ["1.2", "1.0", "1.2", "1.0"]),
        ("L2_NORMALIZATION", [], ["1.2", "1.2", "1.2", "1.0"]),
        (LRN, [1, 1.0, 1.0, 0.5], ["1.2", "1.2", "1.2", "1.0"]),
    ],
)
def test_version_by_rank_and_axis(name, scalars, versions):
    inputs = [Given(np.ones((2,) * rank)) for rank in (1, 2, 3, 4)]
    assert [version_of(name, [x, *scalars]) for x in inputs] == versions
    assert version_of(name, [IMAGE, *scalars, -1]) == "1.2"


@pytest.mark.parametrize(
    ("name", "scalars", "fault"),
    [
        ("SOFTMAX", [0.0], "input 1 (beta) is 0.0"),
        ("SOFTMAX", [np.nan], "input 1 (beta) is nan"),
        ("SOFTMAX", [np.inf], "input 1 (beta) is inf"),
        ("SOFTMAX", [1.0, 4], "input 2 (axis) is 4"),
        ("LOG_SOFTMAX", [-1.0, 0], "input 1 (beta) is -1.0"),
        ("LOG_SOFTMAX", [1.0, -5], "input 2 (axis) is -5"),
        ("L2_NORMALIZATION", [4], "input 1 (axis) is 4"),
        (LRN, [-1, 1.0, 1.0, 0.5], "input 1 (radius) is -1"),
        (LRN, [1, np.nan, 1.0, 0.5], "input 2 (bias) is nan"),
        (LRN, [1, 1.0, np.inf, 0.5], "input 3 (alpha) is inf"),
        (LRN, [1, 1.0, 1.0, np.nan], "input 4 (beta) is nan"),
        (LRN, [1, 1.0, 1.0, 0.5, 4], "input 5 (axis) is 4"),
        (INSTANCE, [np.nan, 0.0, 0.5, False], "input 1 (gamma) is nan"),
        (INSTANCE, [1.0, 0.0, -0.5, False], "input 3 (epsilon) is -0.5"),
    ],
)
def test_illegal_parameters_are_named(name, scalars, fault):
    assert error_of(name, [IMAGE, *scalars]).startswith(fault)


@pytest.mark.parametrize(("name", "scalars"), [("SOFTMAX", [1.0]), ("L2_NORMALIZATION", [])])
def test_output_quantization_is_forced(name, scalars):
    kind = quant8(0.5, 0)
    fault = error_of(name, [Given([1], kind), *scalars], kind)
    assert fault.startswith("output 0 (output) has scale 0.5")


def test_softmax_of_huge_masked_and_zero_sized_logits():
    assert result_of("SOFTMAX", [Given([3e38, 3e38, 0, -np.inf]), 9.0]).tolist() == [0.5, 0.5, 0, 0]
    assert result_of("SOFTMAX", [Given(np.ones((0, 3))), 1.0]).shape == (0, 3)


def test_a_certain_class_saturates_quantized_softmax():
    x = Given([255, 0], quant8(1, 0))
    assert result_of("SOFTMAX", [x, 1.0], quant8(1 / 256, 0)).tolist() == [255, 0]


def test_log_softmax_keeps_what_softmax_would_round_to_zero():
    assert result_of("LOG_SOFTMAX", [Given([0, -500]), 2.0, -1]).tolist() == [0, -1000]


def test_l2_floors_the_norm():
    result = result_of("L2_NORMALIZATION", [Given([[0, 0], [3e-8, 4e-8], [3, 4]])])
    np.testing.assert_allclose(result, [[0, 0], [0.03, 0.04], [0.6, 0.8]], rtol=1e-6)


def test_quantized_l2_does_not_depend_on_the_scale():
    x = Given([[13, 6], [10, 10], [11, 10]], quant8(1e-9, 10))
    result = result_of("L2_NORMALIZATION", [x], quant8(1 / 128, 128))
    assert result.tolist() == [[205, 26], [128, 128], [255, 128]]


def test_local_response_window_is_inclusive_and_alpha_undivided():
    result = result_of(LRN, [Given([1, 2, 3, 4]), 1, 1.0, 2.0, 1.0])
    np.testing.assert_allclose(result, [1 / 11, 2 / 29, 3 / 59, 4 / 51], rtol=1e-6)


@pytest.mark.parametrize("radius", [*range(14), 2**31 - 1])
def test_local_response_at_any_radius_and_with_bias_0(radius):
    x = np.random.default_rng(radius).uniform(0.1, 2, 13)
    x[1] = 1e12  # Must not disturb the windows that it is not in.
    result = result_of(LRN, [Given(x), radius, 0.0, 0.5, 0.75])
    np.testing.assert_allclose(result, local_response(x, radius, 0, 0.5, 0.75), rtol=1e-5)


def test_a_huge_radius_on_a_long_axis_is_quick():
    result = result_of(LRN, [Given(np.ones(250_000)), 2**31 - 1, 0.0, 1.0, 0.5])
    np.testing.assert_allclose(result, 1 / 500, rtol=1e-6)


def test_instance_normalization_of_a_constant_plane_is_beta():
    x = Given(np.full((1, 37, 53, 2), 1000.1))
    assert (result_of(INSTANCE, [x, 2.0, 0.5, 1e-5, False]) == 0.5).all()
