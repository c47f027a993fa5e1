"""The reference device passes the whole suite, on its own cases and on Android's."""

import re

import pytest

from nnhal.client.library.local_server import local_server
from nnhal.client.vts.harness.checks import SUITES
from nnhal.client.vts.harness.corpus import BUILT_IN, Corpus
from nnhal.client.vts.harness.endpoint import Access
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.plan import Selection
from nnhal.client.vts.harness.session import Session
from nnhal.common.model.enums import Version
from nnhal.server.versions import installed_versions
from tests.programs import hal_vts
from tests.sampling import case_kinds, cover, sized
from tests.support import SHARED, android_cases, needs_shared

SIX = ["1.0", "1.1", "1.1 compat 1.0", "1.2", "1.2 compat 1.0", "1.2 compat 1.1"]


def assert_clean(ran):
    assert ran.status == 0, ran.out[-3000:] + ran.err[-3000:]
    assert not ran.having("unsupported")
    for result in ran.having("skipped"):
        assert "/dynamic-shape/" in result["id"]
        assert "expectFailure" in result["message"] or "at most one byte" in result["message"]


def test_every_built_in_case_is_a_fair_test():
    """hal-vts takes that for granted, unless it is given their folder like any other."""
    corpus = Corpus([BUILT_IN], exhaustive=False)
    assert corpus.faults == []
    assert len(corpus.cases) > 1000


def kinds_of(test):
    """Yields a test's check on its interface, and each operation that it takes through a suite."""
    yield test.target, test.suite
    yield test.target.interface, test.suite, None if test.suite == "random" else test.name
    if test.case:
        yield from ((test.suite, operation.type) for operation in test.case.model.operations)
    if test.case and test.suite == "execute":
        yield from case_kinds(test.case)
    if test.suite == "random":  # Its name has a family, or is VERSION_OPERATION_TYPE_NUMBER.
        family = re.search(r"wiring|layer|rerun(_[a-z]+)?", test.id)
        yield family[0] if family else re.search(r"/v1_\d_(\w+)_[a-z]+\d*_\d+", test.id)[1]


def test_every_check_passes_on_every_interface_and_every_operation_in_every_suite():
    with (
        local_server("1.3") as target,
        Session(Selection(), Access(target)) as session,
    ):
        # A case that a check would skip must not be the one that stands for it.
        tests = [test for test in session.tests if not is_skipped(test)]
        results = [session.run(test) for test in cover(tests, kinds_of)]
    assert {r.test.id: r.message for r in results if r.outcome is not Outcome.PASSED} == {}
    assert len({result.test.target for result in results}) == 10
    assert {result.test.suite for result in results} == set(SUITES)


def is_skipped(test):
    return test.suite == "dynamic-shape" and (
        test.case.expect_failure or any(each.values.nbytes <= 1 for each in test.case.outputs)
    )


@pytest.mark.parametrize("shard", sized(["1/97"], ["1/4", "2/4", "3/4", "4/4"]))
def test_the_default_run_passes_six_targets(tmp_path, shard):
    ran = hal_vts(tmp_path, "--shard", shard)
    assert_clean(ran)
    assert [target["target"] for target in ran.report["targets"]] == SIX
    executed = {r["target"] for r in ran.having("passed") if "/execute/" in r["id"]}
    assert executed == set(SIX)
    assert all(target in ran.out for target in SIX)


@pytest.mark.full
@pytest.mark.parametrize("shard", [1, 2])
def test_a_1_3_device_passes_its_four_further_targets(tmp_path, shard):
    """Its older interfaces are the very ones that the default run tests."""
    with local_server("1.3") as target:
        ran = hal_vts(tmp_path, "--target", target, "--only", r"^1\.3/", "--shard", f"{shard}/2")
    assert_clean(ran)
    assert len(ran.report["targets"]) == 10
    assert len({r["target"] for r in ran.having("passed") if "/execute/" in r["id"]}) == 4


@needs_shared
def test_some_of_androids_files_pass_on_every_target(tmp_path):
    files = sorted((SHARED / "cases").glob("v1_*/*"), key=lambda file: file.stat().st_size)
    chosen = [word for file in files[: len(files) // 2 : 12] for word in ("--cases", file)]
    with local_server("1.3") as target:
        ran = hal_vts(tmp_path, "--target", target, *chosen, "--shard", "1/7")
    assert_clean(ran)
    assert len({r["target"] for r in ran.having("passed") if "/execute/" in r["id"]}) == 10


@needs_shared
@pytest.mark.full
@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_androids_older_cases_pass_through_every_interface(tmp_path, version):
    suites = ("--suite", "execute", "--suite", "dynamic-shape")
    ran = hal_vts(tmp_path, "--cases", SHARED / "cases", "--compat", version, *suites)
    assert_clean(ran)
    names = {case.name for case in android_cases() if str(case.version) == version}
    assert len(names) == {"1.0": 562, "1.1": 521}[version]
    for target in ran.report["targets"]:
        assert {r["case"] for r in ran.having("passed") if r["target"] == target["target"]} == names


@needs_shared
@pytest.mark.full
@pytest.mark.parametrize("version", [v for v in installed_versions() if v >= Version.V1_2], ids=str)
def test_a_sample_of_androids_newer_cases_passes_over_the_wire(tmp_path, version):
    """The kernels are held to all of them in tests/common/test_definitions.py."""
    assert_clean(
        hal_vts(tmp_path, "--cases", SHARED / "cases", "--version", version, "--shard", "1/9")
    )
