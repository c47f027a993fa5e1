import math
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client.cases import Tolerance, load_cases, save_cases
from nnhal.client.vts.graphs import shrink
from nnhal.common.validation.models import validate_model
from tests.client.vts.graphs.simulated import (
    NAMES,
    case_of,
    correct_devices,
    kernel,
    verdict,
    with_first_channel_scale,
    with_swapped_strides,
)
from tests.support import fault_of


def operations(case):
    return [operation.type.name for operation in case.model.operations]


def elements(case):
    return sum(math.prod(o.dimensions) for o in case.model.operands if o.type.is_tensor)


def failing(prefix, device):
    cases = (case_of(name, seed) for seed in range(5) for name in NAMES if name.startswith(prefix))
    return next(case for case in cases if verdict(case, device))


def shrunk(case, device, tmp_path, budget=80):
    """Shrinks a case, checks what must hold for any shrunk case, and reads it back from a file."""
    tried = []
    small = shrink(case, lambda each: tried.append(each) or bool(verdict(each, device)), budget)
    assert len(tried) <= budget
    save_cases(tmp_path / "small.jsonl", [small])
    (loaded,) = load_cases(tmp_path / "small.jsonl")
    assert verdict(loaded, device) == verdict(small, device) is not None
    assert loaded.name == case.name
    assert validate_model(loaded.model).version == loaded.version <= case.version
    assert fault_of(loaded) is None
    for each in tried:
        assert [
            verdict(each, right) for right in correct_devices(case) if verdict(each, right)
        ] == []
    return loaded


def wrong_in(name):
    def device(node, tensors):
        results = kernel(node, tensors)
        return [values // 2 for values in results] if node.op.name == name else results

    return device


@pytest.mark.parametrize("kind", ["float32", "relaxed", "float16", "quant8"])
def test_the_wrong_operation_of_forty_is_isolated_and_made_small(kind, tmp_path):
    device = wrong_in("CONV_2D")
    case = failing(f"v1_2_graph40_{kind}", device)
    small = shrunk(case, device, tmp_path)
    assert operations(small) == ["CONV_2D"]
    assert elements(small) < elements(case) / 100
    assert small.outputs[0].tolerance == case_of(f"v1_2_conv_2d_{kind}_0", 0).outputs[0].tolerance


def test_seven_calls_are_enough_to_isolate_one_operation_of_forty(tmp_path):
    device = wrong_in("ADD")
    small = shrunk(failing("v1_0_graph40_float32", device), device, tmp_path, budget=7)
    assert operations(small) == ["ADD"]


def test_a_fault_of_fusion_keeps_both_operations(tmp_path):
    def device(node, tensors):
        fused = node.op.name == "RELU6" and node["x"].operand.lifetime.is_computed
        return [values + fused for values in kernel(node, tensors)]

    small = shrunk(failing("v1_0_graph40_float32", device), device, tmp_path)
    assert operations(small)[1:] == ["RELU6"]
    assert small.outputs[-1].tolerance == Tolerance(1e-2, 1e-2, 4e-4, 1e-5)


def test_what_the_fault_needs_is_kept(tmp_path):
    case = failing("v1_0_conv_2d_float32", with_swapped_strides)
    small = shrunk(case, with_swapped_strides, tmp_path)
    (node,) = validate_model(small.model).nodes
    assert node["stride_width"] != node["stride_height"]
    assert elements(small) < elements(case) / 50

    case = failing("v1_2_depthwise_conv_2d_quant8", with_first_channel_scale)
    small = shrunk(case, with_first_channel_scale, tmp_path)
    (node,) = validate_model(small.model).nodes
    assert 2 <= len(node["filter"].channel_quant.scales) <= 6


def test_values_that_do_not_matter_become_zero(tmp_path):
    def device(node, tensors):
        return [values + 1 for values in kernel(node, tensors)]

    small = shrunk(case_of("v1_0_add_float32_0", 0), device, tmp_path)
    assert small.outputs[0].values.size == 1
    assert not any(values.any() for values in small.inputs)


@pytest.mark.parametrize(
    "name",
    [
        "v1_2_log_float16_0",
        "v1_1_div_relaxed_0",
        "v1_1_l2_normalization_relaxed_0",
        "v1_2_lstm_relaxed_0",
        "v1_2_argmax_relaxed_0",
        "v1_2_quantize_float16_0",
        "v1_2_roi_pooling_quant8_0",
        "v1_2_resize_nearest_neighbor_float32_0",
        "v1_2_split_int32_0",
    ],
)
def test_shrinking_never_leaves_the_values_on_which_an_operation_is_sound(name, tmp_path):
    def device(node, tensors):
        return [np.where(values == 99, 0, 99) for values in kernel(node, tensors)]

    case = case_of(name, 0)
    assert elements(shrunk(case, device, tmp_path)) < elements(case)


def test_the_case_itself_comes_back_if_nothing_smaller_fails():
    case = case_of("v1_0_graph5_quant8_0", 0)
    assert shrink(case, lambda _: False, 30) is case
    assert shrink(case, lambda _: pytest.fail("there is no budget"), 0) is case
    refused = replace(case, expect_failure=True)
    assert shrink(refused, lambda _: True, 30) is refused
