"""A small device gets as many random graphs as the reference, and they find its mistakes."""

import numpy as np
import pytest

from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.common.model.enums import Version
from tests.client.vts.graphs.served import (
    Small,
    failures,
    of_type,
    outcomes,
    planned,
    results,
    with_constant_weights,
)
from tests.sampling import sized

THIRTEEN = (
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED LOGISTIC "
    "MAX_POOL_2D MUL RELU RELU6 RESHAPE SOFTMAX"
)


class Counting(Small):
    """Notes the operations of each model that it prepares."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.models = []

    def prepare(self, model):
        self.models.append([node.op.name for node in model.nodes])
        return super().prepare(model)


def test_every_random_graph_has_a_stand_in_that_runs_beside_it():
    graphs = [
        test.case_name for test in planned() if "_graph" in test.id and "wiring" not in test.id
    ]
    assert [test.follows for test in planned() if "_accepted" in test.id] == graphs


def float32_convolutions(node):
    return with_constant_weights(node) and of_type("TENSOR_FLOAT32")(node)


DEVICES = [
    (THIRTEEN, with_constant_weights),
    ("CONV_2D", float32_convolutions),
    ("ADD", of_type("TENSOR_QUANT8_ASYMM_SIGNED")),
]


@pytest.mark.parametrize(("operations", "takes"), sized(DEVICES[:2], full=DEVICES))
def test_a_small_device_runs_every_graph_at_its_full_size(operations, takes):
    device = Counting(operations, takes=takes)
    ran = results(device, sized("v1_0_accepted5_quant8_0", full="_accepted"))
    assert {r.test.id: r.message for r in ran if r.outcome is not Outcome.PASSED} == {}
    assert list(map(len, device.models)) == [40 if "40_" in r.test.id else 5 for r in ran]
    used = {name for model in device.models for name in model}
    assert len(used) >= min(len(operations.split()), sized(2, full=13))


def test_the_same_device_and_seed_get_the_same_graph():
    first, second = Counting(THIRTEEN), Counting(THIRTEEN)
    results(first, "v1_0_accepted5_float32_[01]")
    results(second, "v1_0_accepted5_float32_1")
    assert first.models[1] == second.models[0] != first.models[0]


def test_a_mistake_that_only_a_large_graph_shows_fails_on_a_small_device():
    def alter(model, node, tensors, result):
        return np.roll(result, 1) if node.index >= 32 else None

    assert outcomes(Small(THIRTEEN, alter), "v1_0_graph40_float32_0") == {Outcome.UNSUPPORTED}
    assert failures(Small(THIRTEEN, alter), "v1_0_accepted40_float32_0")


def test_a_device_with_only_per_channel_filters_gets_convolutions():
    device = Counting("CONV_2D", takes=lambda node: node.inputs[1].channel_quant)
    assert outcomes(device, "v1_3_accepted5_quant8_signed_0") == {Outcome.PASSED}
    assert device.models == [["CONV_2D"] * 5]


@pytest.mark.parametrize("operations", sized([""], full=["", "MEAN"]))
def test_a_device_whose_operations_form_no_graph_passes_none(operations):
    only, version = "v1_0_accepted5_float32_0", Version.V1_1 if operations else Version.V1_0
    assert outcomes(Small(operations), only, version) == {Outcome.UNSUPPORTED}
