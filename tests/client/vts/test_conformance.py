"""The reference device passes the whole suite, on its own cases and on Android's."""

import pytest

from nnhal.client.library.local_server import local_server
from nnhal.common.model.enums import Version
from nnhal.server.versions import installed_versions
from tests.programs import hal_vts
from tests.support import SHARED, android_cases, needs_shared

SIX = ["1.0", "1.1", "1.1 compat 1.0", "1.2", "1.2 compat 1.0", "1.2 compat 1.1"]
SHARDS = 4


def assert_clean(ran):
    assert ran.status == 0, ran.out[-3000:] + ran.err[-3000:]
    assert not ran.having("unsupported")
    for result in ran.having("skipped"):
        assert "/dynamic-shape/" in result["id"]
        assert "expectFailure" in result["message"] or "at most one byte" in result["message"]


@pytest.mark.parametrize("shard", range(1, SHARDS + 1))
def test_the_default_run_passes_six_targets(tmp_path, shard):
    ran = hal_vts(tmp_path, "--shard", f"{shard}/{SHARDS}")
    assert_clean(ran)
    assert [target["target"] for target in ran.report["targets"]] == SIX
    executed = {r["target"] for r in ran.having("passed") if "/execute/" in r["id"]}
    assert executed == set(SIX)
    assert all(target in ran.out for target in SIX)


@pytest.mark.parametrize("shard", [1, 2])
def test_a_1_3_device_passes_its_four_further_targets(tmp_path, shard):
    """Its older interfaces are the very ones that the default run tests."""
    with local_server("1.3") as target:
        ran = hal_vts(tmp_path, "--target", target, "--only", r"^1\.3/", "--shard", f"{shard}/2")
    assert_clean(ran)
    assert len(ran.report["targets"]) == 10
    assert len({r["target"] for r in ran.having("passed") if "/execute/" in r["id"]}) == 4


@needs_shared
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
@pytest.mark.parametrize("version", [v for v in installed_versions() if v >= Version.V1_2], ids=str)
def test_a_sample_of_androids_newer_cases_passes_over_the_wire(tmp_path, version):
    """The kernels are held to all of them in tests/common/test_definitions.py."""
    assert_clean(
        hal_vts(tmp_path, "--cases", SHARED / "cases", "--version", version, "--shard", "1/9")
    )
