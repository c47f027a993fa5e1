"""--quick reaches everything once, on any device, and so catches nearly every listed fault."""

import functools
from contextlib import closing

import pytest

from nnhal.client.library.connection import Connection
from nnhal.client.vts.harness.contents import case_of, contents_of
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.plan import Selection, all_tests, targets_of
from nnhal.client.vts.harness.runner import Runner
from nnhal.client.vts.quick import quick_tests
from nnhal.client.vts.sweep import row_of, space_of
from nnhal.common.model.enums import Version
from nnhal.server import Server
from nnhal.server.faults import all_faults
from nnhal.server.versions import default_version, installed_versions
from tests.programs import hal_vts
from tests.sampling import sized
from tests.server.test_faults import CAUGHT_BY, TESTED_AS_PROGRAMS

corpus = functools.cache(lambda: Corpus((), False))


@functools.cache
def plan(version, profile=None):
    """Returns all the tests for such a device, and the quick ones."""
    with (
        Server(version=version, profile=profile) as server,
        closing(Connection(server.address)) as connection,
    ):
        tests = all_tests(Selection(), targets_of(Selection(), connection), corpus())
        return tests, [tests[at] for at in quick_tests(tests, connection.proxy())]


def results(tests, **device):
    with (
        Server(threads=4, **device) as server,
        closing(Connection(server.address)) as connection,
        closing(Runner(connection)) as runner,
    ):
        yield from map(runner.run, tests)


def paired_values(tests):
    return {
        (row.op.name, name, value)
        for row in filter(None, map(row_of, tests))
        for name, value in row.values.items()
        if value not in space_of(row.op).properties[name].more
    }


def operations(tests):
    executed = (contents_of(test.case).operations for test in tests if test.suite == "execute")
    return {name for name, *_ in paired_values(tests)}.union(*executed)


@pytest.mark.parametrize("version", sized([default_version()], installed_versions()))
def test_few_tests_reach_every_operation_value_check_and_target(version):
    tests, quick = plan(version)
    assert len(quick) < len(tests) / 5
    assert paired_values(quick) == paired_values(tests)
    assert operations(quick) == operations(tests)
    for kind in (lambda test: test.check, lambda test: test.target):
        assert {(t.suite, kind(t)) for t in quick} == {(t.suite, kind(t)) for t in tests}


def test_a_small_device_is_checked_on_models_that_it_takes_and_shown_the_others():
    tests, quick = plan(Version.V1_0, "dsp")
    assert operations(quick) == operations(tests)
    device, suites = {"version": "1.0", "profile": "dsp"}, ("robustness", "validation")
    ran = results((test for test in quick if test.suite in suites), **device)
    passed = {each.test.check for each in ran if each.outcome is Outcome.PASSED}
    others = results((t for t in tests if t.suite in suites and t.check not in passed), **device)
    assert "model/operand-type" in passed
    assert [each.test.id for each in others if each.outcome is Outcome.PASSED] == []
    # Its only type has the values to itself, as no other is of any use.
    rows = [test for test in quick if row_of(test) and row_of(test).op.name == "CONV_2D"]
    taken = [test for test in rows if row_of(test).values["type"] == "quant8"]
    assert len(rows) - len(taken) == 1
    assert paired_values(taken) >= {
        ("CONV_2D", "kernel", kernel)
        for kernel in space_of(row_of(rows[0]).op).properties["kernel"].common
    }


@pytest.mark.full
def test_shards_and_operations_narrow_the_quick_run(tmp_path):
    flags = ("--version", "1.0", "--quick")

    def listed(*more):
        return hal_vts(tmp_path, *flags, "--list", *more).out.split()

    whole = listed()
    assert sorted(listed("--shard", "1/2") + listed("--shard", "2/2")) == sorted(whole)
    tests = {test.id: test for test in plan(Version.V1_0)[0]}
    having = [each for each in whole if "TANH" in contents_of(case_of(tests[each])).operations]
    assert listed("--op", "TANH") == having


def test_a_quick_run_says_so_and_its_failures_can_be_rerun(tmp_path):
    flags = ("--suite", "execute", "--only", "softmax", "--version", "1.0", "--retries", 0)
    ran = hal_vts(tmp_path, *flags, "--quick", "--fault", "nan-output")
    assert ran.status == 1
    assert len(ran.report["results"]) == 2  # One for each type.
    assert any(note.startswith("--quick left out") for note in ran.report["notes"])
    assert "--quick" not in ran.having("failed")[0]["rerun"]


@pytest.mark.full
def test_it_catches_nine_in_ten_of_the_listed_faults_without_strict():
    faults, missed = all_faults(), []
    for fault in (each for each in faults if each.name not in TESTED_AS_PROGRAMS):
        version = max(default_version(), fault.since)
        # The suite that is meant for the fault goes first, to save time.
        ids = CAUGHT_BY[fault.name][0]
        tests = sorted(
            plan(version)[1], key=lambda t: (f"/{t.suite}/" not in ids, t.suite == "sweep")
        )
        with closing(results(tests, version=version, faults=[fault.name])) as ran:
            first = next((r for r in ran if r.outcome is Outcome.FAILED or r.warnings), None)
        if not first or first.outcome is not Outcome.FAILED:
            missed.append((fault.name, first and "a warning"))
    print(f"--quick caught {len(faults) - len(missed)} of {len(faults)}, and missed {missed}")
    assert len(missed) <= len(faults) / 10, missed
