"""hal-vts leads its reports with causes, on real servers."""

import json
import shlex
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from nnhal.server import Server
from tests.client.vts.unruly import Unruly
from tests.programs import BIN, hal_vts, program
from tests.support import ROOT

DRIVERS = "tests.client.vts.diagnosis.flawed"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")


def causes_of(ran):
    """Returns the causes, once it is sure of their order, and that each failure is in one."""
    causes = ran.report["causes"]
    failed = sorted(result["id"] for result in ran.having("failed"))
    assert sorted(test for cause in causes for test in cause["tests"]) == failed
    counts = [len(cause["tests"]) for cause in causes if not cause["known"]]
    assert counts == sorted(counts, reverse=True)
    return causes


@pytest.mark.full
def test_a_crash_a_hang_a_wrong_value_and_a_flake_are_four_causes(tmp_path):
    only = "sweep/((floor|relu1)_float32_0/|(relu6|max_pool_2d)_float32)|execute/add_"
    flags = ("--version", "1.0", "--timeout", 2, "--only", only, "--diagnose-seconds", 3000)
    ran = hal_vts(tmp_path, "--driver", f"{DRIVERS}:FourFaults", *flags)
    causes = {cause["kind"]: cause for cause in causes_of(ran)}
    assert len(ran.report["causes"]) == 4
    assert {kind: cause["operations"] for kind, cause in causes.items()} == {
        "crash": ["FLOOR"],
        "hang": ["RELU1"],
        "wrong": ["MAX_POOL_2D"],
        "flaky": ["RELU6"],
    }
    assert all(outcome == "passed" for id, outcome in ran.outcomes().items() if "/add_" in id)
    assert "crashes with SIGSEGV when the rank is at least 2." in causes["crash"]["summary"]
    assert causes["wrong"]["summary"].startswith(
        "MAX_POOL_2D: wrong when stride is 2, padding is SAME and the width is even. "
        "Only the last column is wrong."
    )
    for cause in causes.values():
        assert program(*shlex.split(cause["rerun"]), cwd=tmp_path).status == 1


def test_every_report_leads_with_the_cause_and_its_case_replays(tmp_path):
    selection = (
        "--version",
        "1.0",
        "--only",
        "wiring_gated_by_tanh|execute/floor",
    )
    files = ("--junit", "junit.xml", "--save-failures", "my cases")
    with Server(Unruly(wrong="TANH")) as server:
        ran = hal_vts(tmp_path, "--target", server.address, *selection, *files)
        cause = causes_of(ran)[0]
        assert program(*shlex.split(cause["rerun"]), cwd=tmp_path).status == 1
    assert len(json.loads((tmp_path / cause["case"]).read_text())["operations"]) == 1
    assert program("hal-vts", "--suite", "execute", "--cases", tmp_path / "my cases").status == 0
    assert ran.out.index(cause["summary"]) < ran.out.index("┏")
    first, *others = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert first.find("system-out").text.startswith(f"1. {cause['summary']}")
    assert sum(int(suite.get("failures")) for suite in (first, *others)) == len(
        ran.having("failed")
    )


# The faults, the tests that show them, and words of the only cause's summary.
NOT_OF_AN_OPERATION = {
    "inverted-timing": ("execute/(add|relu|mul)_", "when the execution is timed"),
    "launches-anything": ("validation/(add|relu)_", "belongs in the launch"),
    "copies-shared-pools": ("burst/.*local", "wrote nothing"),
    "ignores-preference": ("validation/(add|relu)_", "validation/model/preference"),
    "stale-result": ("robustness/fresh|random/.*(add|mul)_rerun", "robustness/fresh-inputs"),
    "writes-past-output": ("execute/[a-d].*float32", "past the end of output"),
    "nan-output": ("execute/[a-f]", "Only the last value is wrong. The wrong values are NaN."),
    "loses-inner-output": ("output-feeds|wiring_output_read", "reads an output of the model"),
}


@pytest.mark.full
@pytest.mark.parametrize("fault", NOT_OF_AN_OPERATION)
def test_a_fault_that_is_not_of_an_operation_is_one_cause(tmp_path, fault):
    only, words = NOT_OF_AN_OPERATION[fault]
    ran = hal_vts(tmp_path, "--fault", fault, "--version", "1.2", "--only", only, "--retries", 0)
    (cause,) = causes_of(ran)
    assert words in cause["summary"]


@pytest.mark.full
def test_without_diagnosis_faults_are_still_told_apart_and_known_ones_go_last(tmp_path):
    (tmp_path / "known.txt").write_text(".*/softmax.*\n")
    faults = ("ignores-preference", "ignores-consumer-counts", "nan-output")
    selection = ("--version", "1.1", "--only", "validation/add_|execute/(softmax|floor)_relaxed")
    flags = (*(f"--fault={name}" for name in faults), "--known-failures", "known.txt")
    causes = causes_of(hal_vts(tmp_path, *flags, *selection, "--no-diagnose"))
    assert [cause["known"] for cause in causes] == [False] * (len(causes) - 1) + [True]
    for words in ("model/preference", "model/operand-consumers", "FLOOR"):
        assert sum(words in cause["summary"] for cause in causes) == 1
    assert not any(cause["case"] for cause in causes)
    assert not (tmp_path / "hal-vts-failures").exists()


SELECTION = ("--fault", "nan-output", "--version", "1.0", "--only", "execute/(floor|tanh)_float32")


def test_the_reports_outlive_an_error_in_diagnosis(tmp_path):
    broken = "import nnhal.client.cli.hal_vts as cli; cli.causes_of = lambda *_: 1 / 0; cli.main()"
    command = [sys.executable, "-c", broken, *SELECTION, "--json", "report.json"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert sorted(cause["operations"] for cause in report["causes"]) == [["FLOOR"], ["TANH"]]
    assert "diagnosis broke: ZeroDivisionError" in report["notes"][0]


@pytest.mark.full
def test_the_reports_outlive_an_interrupt_of_diagnosis(tmp_path):
    driver = ("--driver", "tests.client.vts.unruly:Unruly", "--driver-option=hang=FLOOR")
    selection = (
        "--version",
        "1.0",
        "--timeout",
        "1",
        "--only",
        "execute/floor_float32_both_signs/",
    )
    command = [BIN / "hal-vts", *driver, *selection, "--json", "report.json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("finding the causes"))
        process.send_signal(signal.SIGINT)
        assert "1 cause, 1 failed test" in process.stdout.read()
    assert process.returncode == 130
    report = json.loads((tmp_path / "report.json").read_text())
    assert [cause["kind"] for cause in report["causes"]] == ["hang"]
