import re
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client.vts.graphs import random_names
from nnhal.common.model.enums import Version
from nnhal.common.model.tensor import Tensor
from tests.client.vts.graphs.simulated import (
    NAMES,
    case_of,
    correct_devices,
    in_float16,
    in_float64,
    kernel,
    simulate,
    verdict,
    with_first_channel_scale,
    with_swapped_strides,
)


def matching(pattern):
    cases = [case_of(name, 0) for name in NAMES if re.search(pattern, name)]
    assert cases
    return cases


@pytest.mark.parametrize("version", Version)
def test_correct_devices_that_round_differently_pass(version):
    for name in random_names(version, exhaustive=False):
        case = case_of(name, 0)
        for device in correct_devices(case):
            assert verdict(case, device) is None, (name, device.__name__)


@pytest.mark.parametrize(
    ("pattern", "device"),
    [
        ("graph40_float32", in_float64),
        ("graph40_quant8", in_float64),
        ("graph40_relaxed", in_float16),
    ],
)
def test_the_correct_devices_really_differ_from_the_reference(pattern, device):
    assert any(
        not np.array_equal(actual, expected.values)
        for case in matching(pattern)
        for actual, expected in zip(simulate(case, device), case.outputs, strict=True)
    )


@pytest.mark.parametrize("rounding", [np.trunc, np.floor, np.ceil])
def test_quantize_has_androids_tier_in_which_any_rounding_passes(rounding):
    def far(steps):
        return rounding(steps) + 4

    for case in matching("_quantize_"):
        assert not verdict(case, lambda node, tensors: in_float64(node, tensors, rounding))
        assert verdict(case, lambda node, tensors: in_float64(node, tensors, far))


def test_half_precision_fails_where_the_model_is_not_relaxed():
    for case in matching("_(add|mul|reshape|transpose)_float32"):
        assert verdict(case, in_float16), case.name


@pytest.mark.parametrize("op", ["conv_2d", "depthwise_conv_2d", "average_pool_2d", "max_pool_2d"])
@pytest.mark.parametrize("kind", ["float32", "relaxed", "float16", "quant8"])
def test_swapped_strides_fail(op, kind):
    assert any(verdict(case, with_swapped_strides) for case in matching(rf"^v1_._{op}_{kind}"))


def test_a_wrong_channel_scale_fails_every_per_channel_case():
    cases = matching("(conv_2d|dequantize)_quant8")
    cases = [case for case in cases if any(o.channel_quant for o in case.model.operands)]
    assert len({case.model.operations[0].type for case in cases}) == 5
    for case in cases:
        assert verdict(case, with_first_channel_scale), case.name


def test_an_ignored_zero_point_of_a_filter_fails():
    def device(node, tensors):
        filter = tensors[node.operation.inputs[1]]
        operand = replace(filter.operand, zero_point=128)
        tensors[filter.index] = Tensor(filter.index, operand, filter.shape, filter.data)
        return kernel(node, tensors)

    assert any(verdict(case, device) for case in matching("v1_0_conv_2d_quant8"))


def test_graphs_show_a_slip_in_one_of_their_operations():
    def device(node, tensors):
        results = kernel(node, tensors)
        return [np.roll(values, 1) for values in results] if node.index == 2 else results

    cases = matching("graph")
    assert sum(bool(verdict(case, device)) for case in cases) >= 0.95 * len(cases)
