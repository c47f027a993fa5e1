"""Files that users keep still open whole. Release 0.1.0 wrote or read those in files/."""

import json

import pytest

from nnhal.client import ModelBuilder, connect, load_cases, save_cases
from nnhal.common import DeviceType, OperandType, PerformanceInfo
from nnhal.server import Server
from nnhal.server.profiles import load_profile
from nnhal.server.profiles.profile import Latency
from tests.programs import hal_vts
from tools.promises.surface import SNAPSHOT

FILES = SNAPSHOT / "files"
CASES = ("--cases", FILES / "cases.jsonl", "--suite", "execute")


def assert_within(old, new):
    """Everything in `old` is in `new`, which may have more keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_within(value, new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_within(*pair)
    else:
        assert old == new


@pytest.mark.parametrize("name", ["cases.jsonl", "extension.jsonl"])
def test_a_case_file_loses_nothing_when_it_is_read_and_written(tmp_path, name):
    save_cases(tmp_path / name, load_cases(FILES / name))
    old, new = ((folder / name).read_text().splitlines() for folder in (FILES, tmp_path))
    assert_within(list(map(json.loads, old)), list(map(json.loads, new)))


def test_a_profile_makes_the_device_that_it_describes():
    cases = {case.name: case.model for case in load_cases(FILES / "cases.jsonl")}
    with Server(profile=FILES / "profile.toml") as server, connect(server.address) as device:
        info = device.info()
        assert not device.declined(cases["add_float32_one_value_relu1"])
        assert "operations does not have NEG" in device.declined(cases["neg_of_infinity"])[0]
        assert "TENSOR_FLOAT16" in device.declined(cases["fully_connected_float16_matrix"])[0]
        for shape, rule in [((1, 1, 1, 2), "SOFTMAX.ranks allows 2"), ((1, 2), None)]:
            builder = ModelBuilder()
            declined = device.declined(builder.finish(builder.softmax(builder.input(shape))))
            assert rule in declined[0] if rule else not declined
    assert (info.name, info.type) == ("acme-edge", DeviceType.ACCELERATOR)
    costs = dict(info.capabilities.operand_performance)
    assert costs[OperandType.TENSOR_FLOAT32] == PerformanceInfo(0.75, 0.5)
    assert costs[OperandType.TENSOR_QUANT8_ASYMM] == PerformanceInfo(0.125, 0.0625)
    profile = load_profile(FILES / "profile.toml")
    assert (profile.latency, profile.relaxed_float16) == (Latency(2, 1.5, 0.5), True)


def test_a_rule_list_requires_the_same_tests(tmp_path):
    with Server(version="1.3", faults=["declines-everything"]) as server:
        ran = hal_vts(
            tmp_path, "--target", server.address, *CASES, "--require", FILES / "rules.txt"
        )
    runs = ("async", "async-timed", "sync", "sync-timed")
    assert {result["id"] for result in ran.having("failed")} == {
        *(f"1.3/execute/neg_of_infinity/{run}" for run in runs),
        *(f"{v}/execute/squeeze_quant8_no_axes/{run}" for v in ("1.2", "1.3") for run in runs),
        "1.2/execute/multinomial_of_one_class/sync",
    }


@pytest.mark.parametrize("fault", ["nan-output", "declines-everything"])
def test_a_report_is_a_baseline_for_each_of_its_results(tmp_path, fault):
    """The report is of these cases on a device with the fault nan-output."""
    old = json.loads((FILES / "report.json").read_text())["results"]
    selection = (*CASES, "--only", r"^1\.3/.*/async$", "--baseline", FILES / "report.json")
    with Server(version="1.3", faults=[fault]) as server:
        ran = hal_vts(tmp_path, "--target", server.address, *selection)
    declined = [result["id"] for result in ran.having("unsupported")]
    assert ran.report["baseline"] == {"newlyFailed": [], "newlyDeclined": declined}
    if fault == "nan-output":
        assert ran.outcomes() == {result["id"]: result["outcome"] for result in old}
    else:
        assert (
            len(declined) >= len(old) - 2
        )  # Two cases must fail, and may before they are declined.
