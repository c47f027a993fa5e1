"""What diagnosis says of faults in operations: how many they are, their conditions and patterns."""

import numpy as np
import pytest

from nnhal.common import OperandLifeTime
from tests.client.vts.diagnosis.flawed import Flawed, diagnose, sentence, with_faults
from tests.programs import program
from tests.sampling import sized
from tests.support import ROOT

RELU = "/(sweep|execute)/relu_"
SENTENCES = {
    # With the highest zero point, every right result is zero too.
    "RELU/type=quant8/extent=16/last-channel": (
        "RELU, TENSOR_QUANT8_ASYMM: wrong when extent is 16 and zero point is not highest. "
        "Only the last position on the last axis is wrong. The wrong values are zero."
    ),
    "RELU/x.shape[-1]%4!=0/factor": (
        "RELU: wrong when the last extent of x is not a multiple of 4. "
        "The wrong values are 0.875 times the right ones."
    ),
    "RELU/x.shape[-1]>20/saturation": (
        "RELU: wrong when the last extent of x is at least 21. The output saturates too early."
    ),
    "RELU/rank=3/transposed": "The output is transposed.",
    "RELU/x.size>64/shifted": "the size of x is at least 65. The output is shifted by one value.",
}


@pytest.mark.parametrize("fault", sized(list(SENTENCES)[1:3], SENTENCES))
def test_a_fault_is_one_cause_with_its_condition_and_pattern(fault):
    (finding,) = diagnose(with_faults(fault), RELU)
    assert sentence(finding).endswith(SENTENCES[fault])


def test_without_time_the_failures_are_grouped_and_nothing_is_tried():
    tried = []
    driver = with_faults("RELU/type=float32/zeros", "TANH/factor")
    findings = diagnose(driver, "/sweep/(relu|tanh)_", seconds=0, tried=tried)
    assert [each.subject for each in findings] == ["TANH", "RELU, TENSOR_FLOAT32"]
    assert not tried


@pytest.mark.parametrize(
    "faults",
    [
        ("RELU/rank=1/factor", "RELU/x.shape[-1]=129/factor"),
        ("RELU/type=float32/factor", "RELU/type=float16/shifted"),
    ],
    ids=["by-condition", "by-pattern"],
)
def test_two_faults_of_one_operation_are_two_causes(faults):
    assert len(diagnose(with_faults(*faults), RELU)) == 2


def test_kin_operations_are_one_cause_only_if_all_are_wrong():
    def count(*names):
        driver = with_faults(*(f"{name}/offset" for name in names))
        return len(diagnose(driver, "/execute/(argm..|add|mul)_float32", seconds=0))

    assert count("ARGMAX", "ARGMIN") == 1
    assert count("ADD", "MUL") == 2


def test_siblings_get_one_condition_that_holds_for_either_operand():
    def change(use):
        constants = [each for each in use.node.inputs if each.operand.lifetime.is_constant]
        return ~use.output.data if constants else None

    driver = Flawed(change, ["EQUAL", "GREATER", "LESS"])
    (finding,) = diagnose(driver, "/sweep/(equal|greater|less)_(float|int)32", seconds=0)
    assert sentence(finding).startswith(
        "EQUAL, GREATER and LESS: wrong when the number of constant operands is 1."
    )


def test_siblings_with_conditions_of_their_own_stay_apart():
    driver = with_faults("ADD/rank=2/factor", "MUL/rank=3/factor", "SUB/rank=4/factor")
    findings = diagnose(driver, "/sweep/(add|mul|sub)_(float|relaxed)", seconds=0)
    assert sorted((*each.operations, *map(str, each.condition)) for each in findings) == [
        ("ADD", "rank is 2"),
        ("MUL", "rank is 3"),
        ("SUB", "rank is 4"),
    ]


def test_a_limit_on_a_magnitude_is_found_between_distant_cases():
    def change(use):
        return use.spoiled("factor") if np.abs(use.output.data).max() > 1e9 else None

    (finding,) = diagnose(Flawed(change, ["NEG"]), "/sweep/neg_float32")
    (limit,) = finding.condition
    assert limit.feature.name.startswith("the largest magnitude")
    assert 0.4e9 < limit.values[0] < 2.5e9


def test_a_fault_of_every_operation_is_one_cause_beside_that_of_one():
    def change(use):
        if use.operation == "FLOOR":
            return use.spoiled("offset")
        return use.spoiled("factor") if use.output.dtype == np.float16 else None

    wide, narrow = diagnose(Flawed(change), "/execute/[f-n].*_float(16|32)", seconds=0)
    assert "operations, TENSOR_FLOAT16: wrong" in sentence(wide)
    assert "0.875 times" in wide.pattern
    assert narrow.operations == ["FLOOR"]


def test_a_graph_joins_the_cause_of_its_wrong_operation():
    driver = with_faults("LOGISTIC/zeros")
    (finding,) = diagnose(driver, "/sweep/logistic_float32|/random/v1_0_wiring_gated_by_logistic")
    assert finding.operations == ["LOGISTIC"]
    assert {each.result.test.suite for each in finding.failures} == {"sweep", "random"}


def test_a_fault_that_needs_two_operations_names_both():
    class Fusing(Flawed):
        def prepare(self, model):
            padded = {node.outputs[0].index for node in model.nodes if node.op.name == "PAD"}
            self._change = lambda use: (
                use.spoiled("factor") if use.node["x"].index in padded else None
            )
            return Flawed(self._change, ["MAX_POOL_2D"]).prepare(model)

    (finding,) = diagnose(Fusing(None), "v1_1_wiring_pad_before")
    assert finding.operations == ["PAD", "MAX_POOL_2D"]
    assert sentence(finding).startswith("PAD followed by MAX_POOL_2D: wrong")
    assert len(finding.smallest.specimen.nodes) == 2


def test_a_fault_of_any_wiring_is_one_cause():
    def change(use):
        is_inner = use.node.inputs[0].operand.lifetime is OperandLifeTime.MODEL_OUTPUT
        return use.spoiled("zeros") if is_inner else None

    (finding,) = diagnose(Flawed(change), "v1_0_wiring_output_read_by_(add|mul|tanh|max)")
    assert "wrong when an operation reads an output of the model" in sentence(finding)


@pytest.mark.full
def test_most_derived_faults_get_one_cause_with_the_true_condition():
    ran = program("python", "-m", "tools.mutants.causes", "--count", 200, "--least", 90, cwd=ROOT)
    print(ran.out)
    assert ran.status == 0, ran.out + ran.err
