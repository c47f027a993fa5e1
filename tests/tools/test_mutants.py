"""Derived faults are wrong just where they say, and the measure counts only real catches."""

import functools
from contextlib import closing

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.client.library.connection import Connection
from nnhal.client.vts.harness.checks import Target
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.plan import Selection, all_tests
from nnhal.client.vts.harness.results import Kind
from nnhal.client.vts.harness.runner import Runner
from nnhal.client.vts.sweep import row_of
from nnhal.common.support.errors import BadInput
from nnhal.common.validation.models import validate_model
from nnhal.server import Server
from nnhal.server.versions import installed_versions, versions_up_to
from tests.sampling import sized
from tools.mutants import Fault, Mutant, derived_faults
from tools.mutants.derive import KINDS
from tools.mutants.effects import EFFECTS
from tools.mutants.fault import realistic_faults
from tools.mutants.measure import fails_over_the_wire, judge

OPERATIONS = ("MAX_POOL_2D", "SUB", "SOFTMAX")
IMAGE = np.arange(1, 61, dtype=np.float32).reshape(1, 4, 5, 3)


def pooled(fault, stride, x=IMAGE):
    builder = ModelBuilder()
    window = {
        "filter_width": 1,
        "filter_height": 1,
        "stride_width": stride,
        "stride_height": stride,
    }
    model = builder.finish(builder.max_pool_2d(builder.input(x.shape), **window))
    return Mutant(fault).prepare(validate_model(model)).run([x])[0]


@functools.cache
def sweep_tests():
    newest = max(installed_versions())
    targets = [Target(newest, cases) for cases in versions_up_to(newest)]
    tests = all_tests(Selection(suites=["sweep"]), targets, Corpus((), False))
    return [test for test in tests if row_of(test).op.name in OPERATIONS]


def test_a_mutant_is_wrong_only_under_its_whole_condition():
    fault = "MAX_POOL_2D/stride=2/x.shape[-2]%2!=0/last-column"
    wrong = IMAGE[:, ::2, ::2].copy()
    wrong[:, :, -1] = 0
    assert np.array_equal(pooled(fault, 2), wrong)
    assert np.array_equal(pooled(fault, 1), IMAGE)
    assert np.array_equal(pooled(fault, 2, IMAGE[:, :, :4]), IMAGE[:, ::2, :4:2])
    assert np.array_equal(pooled(fault.replace("MAX", "L2"), 2), IMAGE[:, ::2, ::2])


def test_a_term_can_compare_two_operands():
    fault = "MAX_POOL_2D/x.size>output.size/zeros"
    assert not pooled(fault, 2).any()
    assert pooled(fault, 1).all()


def test_the_effects_all_differ_from_the_right_result_and_from_each_other():
    results = {pooled(f"MAX_POOL_2D/{effect}", 1).tobytes() for effect in EFFECTS}
    assert len(results - {IMAGE.tobytes()}) == len(EFFECTS)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("CONV/zeros", "no operation is named 'CONV'"),
        ("ADD/rank=2", "must end with an effect"),
        ("ADD/rank/zeros", "'rank' must be a term"),
        ("ADD/rank>2/zeros", "'rank>2' must be a term"),
        ("ADD/rnak=2/zeros", "ADD has no property 'rnak'"),
        ("ADD/z.size=2/zeros", "ADD has no operand 'z'"),
    ],
)
def test_a_bad_name_is_refused(name, words):
    with pytest.raises(BadInput, match=words):
        Mutant(name)


def test_faults_follow_the_seed_and_their_names_spell_them_out():
    draw = functools.partial(derived_faults, kinds=[*KINDS], operations=["SUB"])
    faults = draw(12, 0)
    assert [*faults.values()] == [*KINDS] * 2
    assert [*draw(6, 0)] == [*faults][:6]
    assert [*draw(2, 1)] != [*faults][:2]
    for fault, kind in faults.items():
        assert Fault.named(fault.name).name == fault.name
        assert any(term.is_raw for term in fault.condition) == ("raw" in kind)


def test_the_realistic_faults_are_well_formed():
    assert len(set(realistic_faults())) > 90


def test_the_sweep_catches_a_sample_and_so_do_its_tests_over_the_wire():
    findings = judge(derived_faults(60, 0, operations=OPERATIONS), sweep_tests())
    caught = {fault: each.caught_by for fault, each in findings.items() if each.caught_by}
    assert len(caught) >= 57
    for fault, test in [*caught.items()][:: sized(10, 1)]:
        with (
            Server(Mutant(fault.name), test.target.interface) as server,
            closing(Connection(server.address)) as connection,
        ):
            assert Runner(connection).run(test).kind is Kind.WRONG, fault.name


def test_a_fault_that_is_not_met_or_does_not_show_is_missed():
    unmet, unseen = map(Fault.named, ["SUB/x.rank>5/zeros", "SUB/output.rank=1/transposed"])
    tests = [test for test in sweep_tests() if row_of(test).values.get("rank") == 1][:20]
    findings = judge([unmet, unseen], tests)
    assert [each.caught_by for each in findings.values()] == [None, None]
    assert findings[unmet].reached == 0 < findings[unseen].reached


@pytest.mark.full
def test_hal_vts_confirms_only_a_real_catch():
    test = next(test for test in sweep_tests() if row_of(test).op.name == "SUB")
    assert fails_over_the_wire(Fault.named("SUB/zeros"), test)
    assert not fails_over_the_wire(Fault.named("SUB/x.rank>5/zeros"), test)
