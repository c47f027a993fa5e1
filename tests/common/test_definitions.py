"""The definitions as a whole: what each version accepts, and that the cases bear them out."""

import pytest

from nnhal.common.model.enums import Version
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.validation.binding import needs_of
from nnhal.common.validation.models import validate_model, validate_signatures
from nnhal.common.validation.simplify import without_default_inputs
from nnhal.server.versions import installed_versions
from tests.support import android_cases, built_in_cases, fault_of, needs_shared, up_to_installed
from tools import signatures

NEWEST = installed_versions()[-1]


@pytest.mark.parametrize("version", installed_versions(), ids=str)
def test_what_a_version_accepts_is_frozen(version):
    frozen = signatures.snapshot_path(version).read_text()
    assert signatures.render(version).splitlines() == frozen.splitlines()


def test_every_operation_is_defined_from_the_version_that_has_its_code():
    codes = [c for c in OperationType if c.since <= NEWEST and c.name != "OEM_OPERATION"]
    assert {code: DEFINITIONS[code].variants()[0].since for code in codes} == {
        code: code.since for code in codes
    }


def test_every_variant_and_gate_has_a_built_in_case():
    cases = [case for case in built_in_cases() if not case.expect_failure]
    nodes = [node for case in cases for node in validate_signatures(case.model).nodes]
    used = {node.variant for node in nodes}
    missing = [
        f"{op.name}: {len(variant.inputs.params)} inputs, {dict(variant.variables)}"
        for op in DEFINITIONS.values()
        for variant in op.variants()
        if variant.since <= NEWEST and variant not in used
    ]
    assert missing == []
    gated = {(n.op, need.feature.split(": ", 1)[1]) for n in nodes for need in _gate_needs(n)}
    gates = {(op, g.feature) for op in DEFINITIONS.values() for g in op.gates if g.since <= NEWEST}
    assert gates - gated == set()


def _gate_needs(node):
    return [need for need in needs_of(node) if need.is_gate]


def test_built_in_cases_pass_and_carry_their_oldest_version():
    cases = up_to_installed(built_in_cases())
    assert {case.name: fault for case in cases if (fault := fault_of(case))} == {}
    sound = [case for case in cases if not case.expect_failure]
    assert [c.name for c in sound if validate_model(c.model).version != c.version] == []


@needs_shared
def test_the_kernels_pass_androids_cases():
    cases = up_to_installed(android_cases())
    assert sum(case.version <= Version.V1_2 for case in cases) == 5852
    assert {case.name: fault for case in cases if (fault := fault_of(case))} == {}


@needs_shared
def test_the_oldest_version_is_androids_label():
    """Android labels a model after its runtime has dropped trailing inputs at their defaults.

    As written, such a model has a layout flag, a dilation or a resize flag, and by the
    specification needs the version that added those. It is the only way in which labels differ.
    """
    spelled_out = {}
    for case in up_to_installed(android_cases()):
        if case.model.relaxed or case.expect_failure:
            continue
        valid = validate_model(case.model)
        if valid.version != case.version:
            assert valid.version > case.version, case.name
            assert validate_model(without_default_inputs(valid)).version == case.version, case.name
            spelled_out[case.name] = case
    files = {case.source.rpartition("/")[2].partition(".")[0] for case in spelled_out.values()}
    assert sorted(files) == FILES_THAT_SPELL_OUT_DEFAULTS


FILES_THAT_SPELL_OUT_DEFAULTS = [
    "avg_pool_v1_2",
    "batch_to_space_v1_2",
    "conv2d_dilation",
    "conv2d_v1_2",
    "depth_to_space_v1_2",
    "depthwise_conv2d_dilation",
    "depthwise_conv2d_v1_2",
    "l2_normalization_axis",
    "l2_pool_v1_2",
    "local_response_normalization_v1_2",
    "max_pool_v1_2",
    "resize_bilinear_v1_2",
    "resize_bilinear_v1_3",
    "resize_nearest_neighbor_v1_3",
    "softmax_v1_2",
    "space_to_batch_v1_2",
    "space_to_depth_v1_2",
]
