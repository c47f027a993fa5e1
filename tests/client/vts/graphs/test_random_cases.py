import collections
import hashlib
import math
import re

import numpy as np
import pytest

from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.graphs import random_case, random_names
from nnhal.client.vts.graphs.recipes import LEFT_OUT, RECIPES
from nnhal.common.model.enums import Version
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.support.errors import BadInput
from nnhal.common.validation.models import validate_model
from tests.client.vts.graphs.simulated import NAMES, case_of
from tests.support import ROOT, fault_of


def nodes_of(pattern):
    names = [name for name in NAMES if re.search(pattern, name)]
    return [node for name in names for node in validate_model(case_of(name, 0).model).nodes]


def test_names_are_plain_and_unique_and_exhaustive_ones_extend_them():
    exhaustive = [name for version in Version for name in random_names(version, exhaustive=True)]
    assert len(set(exhaustive)) == len(exhaustive) == 10 * len(NAMES)
    assert set(NAMES) < set(exhaustive)
    assert all(re.fullmatch(r"(v1_|aidl)\d_[a-z0-9_]+_\d+", name) for name in exhaustive)
    assert {"v1_0_conv_2d_float32_2", "v1_1_add_relaxed_0", "v1_2_graph40_float16_0"} < set(NAMES)
    assert not {"v1_0_add_relaxed_0", "v1_1_add_float32_0", "v1_1_graph5_float16_0"} & set(NAMES)


@pytest.mark.parametrize("name", ["", "v1_0_add_float32", "v1_0_add_float16_0", "add_float32_0"])
def test_an_unknown_name_is_bad_input(name):
    with pytest.raises(BadInput, match="is not the name of a random case"):
        random_case(name, 0)


@pytest.mark.parametrize("version", Version)
def test_cases_need_exactly_their_version_and_pass_on_the_reference(version):
    for name in random_names(version, exhaustive=False):
        case = case_of(name, 0)
        valid = validate_model(case.model)
        size = re.search(r"graph(\d+)", name)
        assert (case.name, case.version, valid.version) == (name, version, version)
        assert len(valid.nodes) == (int(size[1]) if size else 1)
        assert case.model.relaxed == ("_relaxed_" in name)
        assert case.inputs, name
        assert all(0 not in t.operand.dimensions and t.operand.dimensions for t in valid.outputs)
        assert fault_of(case) is None, name


def test_every_operation_is_reached_in_every_choice_of_types_or_left_out_with_a_reason():
    reached = {(node.op, *node.variant.variables.values()) for node in nodes_of(r"^(?!.*_graph)")}
    assert reached == {
        (op, *variant.variables.values())
        for op in DEFINITIONS.values()
        if op.name not in LEFT_OUT
        for variant in op.variants()
    }
    assert sorted([*RECIPES, *LEFT_OUT]) == sorted(op.name for op in DEFINITIONS.values())
    manual = (ROOT / "docs/random-graphs.md").read_text()
    assert all(name in manual for name in LEFT_OUT)


def test_convolutions_vary_in_every_parameter():
    seen = collections.defaultdict(set)
    for node in nodes_of(r"^v1_._conv_2d"):
        filter = node["filter"]
        facts = {
            "square": filter.shape[1] == filter.shape[2],
            "equal strides": node["stride_width"] == node["stride_height"],
            "dilated": node["dilation_width"] > 1,
            "explicit padding": node["padding"] is None,
            "nchw": node["nchw"],
            "activation": node["activation"] > 0,
            "per channel": filter.channel_quant is not None,
            "constant": filter.has_data,
            "large": node["x"].size > 20_000,
        }
        for fact, holds in facts.items():
            seen[fact].add(holds)
    assert [fact for fact, values in seen.items() if len(values) < 2] == []


def test_expectations_are_moderate_and_a_constant_output_fails():
    for name in NAMES:
        case = case_of(name, 0)
        right = [expected.values for expected in case.outputs]
        for position, expected in enumerate(case.outputs):
            values = expected.values
            if values.dtype.kind == "f":
                assert np.abs(values).max() <= 100, name
            if not expected.ignored:
                assert expected.tolerance is not None
                blank = np.full_like(values, values.mean(dtype=np.float64))
                assert mismatch(case, [*right[:position], blank, *right[position + 1 :]]), name


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("v1_0_reshape_float32_0", Tolerance(1e-6, 1e-6, 1e-7, 1e-10)),
        ("v1_1_reshape_relaxed_0", Tolerance(1e-3, 1e-3, 1e-4, 1e-8)),
        ("v1_0_reshape_quant8_0", Tolerance(1, 0, 0.1, 0.1)),
        ("v1_2_concatenation_quant8_0", Tolerance(2, 0, 1.2, 1.2)),
        ("v1_2_add_float16_0", Tolerance(1e-2, 1e-2, 1e-3, 1e-5)),
        ("v1_0_tanh_float32_0", Tolerance(1e-3, 1e-3, 3e-5, 1e-6)),
        ("v1_0_conv_2d_float32_0", Tolerance(2e-2, 2e-2, 4e-4, 1e-5)),
        ("v1_0_conv_2d_quant8_0", Tolerance(10, 0, 1.5, 1.5)),
        ("v1_0_hashtable_lookup_quant8_0", Tolerance(0, 0, math.inf, math.inf)),
        ("v1_2_argmax_float16_0", Tolerance(0, 0, math.inf, math.inf)),
        ("v1_0_graph5_float32_0", Tolerance(1e-2, 1e-2, 4e-4, 1e-5)),
        ("v1_0_graph40_float32_0", Tolerance(1e-1, 1e-1, 1e-2, 1e-4)),
    ],
)
def test_the_last_output_has_its_tier(name, tolerance):
    assert case_of(name, 0).outputs[-1].tolerance == tolerance


def digest(case):
    values = [operand.value or b"" for operand in case.model.operands]
    values += [array.tobytes() for array in case.inputs]
    quantizations = [(operand.scale, operand.zero_point) for operand in case.model.operands]
    return hashlib.sha256(b"".join(values) + repr(quantizations).encode()).hexdigest()[:12]


@pytest.mark.parametrize(
    ("name", "seed", "frozen"),
    [
        ("v1_0_conv_2d_float32_0", 0, "e77613461a1d"),
        ("v1_2_depthwise_conv_2d_quant8_1", -1, "8c0bfb84165f"),
        ("v1_1_graph5_quant8_0", 2**70, "d2da246c9e2b"),
    ],
)
def test_a_name_and_a_seed_give_the_same_case_on_every_machine(name, seed, frozen):
    assert digest(random_case(name, seed)) == frozen
    assert digest(random_case(name, seed + 1)) != frozen
