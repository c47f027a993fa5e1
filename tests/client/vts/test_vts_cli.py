"""hal-vts as a user runs it."""

import json
import os
import pty
import re
import shlex
import socket
import subprocess
import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from nnhal.client import Expected, ModelBuilder, save_cases
from nnhal.server import ReferenceDriver, Server
from tests.programs import BIN, hal_vts, program
from tests.sampling import sized
from tests.support import ROOT, named

NASTY = "a <b>&amp;</b> [bold] 'it\"s' \x1b[2J $(x) +é"


def add_case(name="add", wrong=False):
    builder = ModelBuilder()
    builder.finish(builder.add(builder.input((1, 2, 2, 1)), [10.0]))
    x, y = [[[[1], [2]], [[3], [4]]]], [[[[11], [12]], [[13.5 if wrong else 13], [14]]]]
    return builder.case(name, [x], [y])


class FloatOnly(ReferenceDriver):
    name = "test-<float>"

    def why_unsupported(self, node):
        return NASTY if any(tensor.is_quantized for tensor in node.tensors) else None


@pytest.fixture(scope="module")
def target():
    with Server(FloatOnly()) as server:
        yield server.address


@pytest.fixture
def vts(tmp_path, target):
    """Runs `execute` on 1.0 with a right case, one that is declined, and any others given."""

    def run(*arguments, cases=()):
        declined = replace(named("add_quant8_same_shape"), name="declined")
        save_cases(tmp_path / "my cases.jsonl", [add_case(), declined, *cases])
        selection = ("--cases", "my cases.jsonl", "--version", "1.0", "--suite", "execute")
        return hal_vts(tmp_path, "--target", target, *selection, *arguments)

    return run


def test_changing_one_expected_value_fails_the_run(vts):
    assert vts().status == 0
    ran = vts(cases=[add_case("changed", wrong=True)])
    assert ran.status == 1
    assert ran.report["format"] == 1
    assert ran.report["summary"] == {"passed": 1, "failed": 1, "unsupported": 1, "skipped": 0}
    (failure,) = ran.having("failed")
    assert (failure["id"], failure["case"]) == ("1.0/execute/changed/async", "changed")
    assert failure["message"] == (
        "output 0[batch 0, height 1, width 0, channel 0] is 13.0, "
        "expected 13.5 +/- 0.000145 (1 of 4 values differ)"
    )
    assert f"FAIL {failure['id']}: {failure['message']}\n  rerun: hal-vts " in ran.out


def test_the_rerun_command_runs_that_test_alone(vts, tmp_path):
    ran = vts(cases=[add_case(NASTY, wrong=True), add_case(NASTY + "2", wrong=True)])
    printed = re.search("rerun: (.*)", ran.out)[1]
    assert printed == ran.having("failed")[0]["rerun"]
    again = hal_vts(tmp_path, *shlex.split(printed)[1:])
    assert again.outcomes() == {f"1.0/execute/{NASTY}/async": "failed"}


def test_a_1_2_case_runs_in_every_mode_and_output_type(tmp_path, target):
    save_cases(tmp_path / "add.jsonl", [add_case()])
    suites = ("--suite", "execute", "--suite", "dynamic-shape")
    ran = hal_vts(tmp_path, "--target", target, "--cases", "add.jsonl", *suites)
    runs = [mode + timing for timing in ("", "-timed") for mode in ("async", "sync", "burst")]
    assert list(ran.outcomes()) == [
        "1.0/execute/add/async",
        "1.1/execute/add/async",
        *(f"1.2/execute/add/{run}" for run in runs),
        *(
            f"1.2/dynamic-shape/add/{t}/{run}"
            for t in ("unspecified", "insufficient")
            for run in runs
        ),
    ]
    assert set(ran.outcomes().values()) == {"passed"}


def test_an_expect_failure_case_fails_if_it_runs_and_is_unsupported_if_declined(vts):
    cases = [add_case("runs"), replace(named("add_quant8_same_shape"), name="not_run")]
    ran = vts(cases=[replace(case, expect_failure=True) for case in cases])
    assert ran.outcomes()["1.0/execute/runs/async"] == "failed"
    assert ran.outcomes()["1.0/execute/not_run/async"] == "unsupported"


def test_only_declined_executions_is_a_failure(vts):
    ran = vts("--only", "declined")
    assert ran.status == 1
    assert ran.report["problems"] == ["none of the 1 executions passed"]


def test_fail_fast_reports_the_rest_as_not_run(vts):
    ran = vts("--fail-fast", cases=[add_case("first", wrong=True), add_case("second", wrong=True)])
    assert ran.status == 1
    assert list(ran.outcomes().values())[2:] == ["failed", "skipped"]


def test_a_required_test_may_not_be_declined(vts, tmp_path):
    rules = tmp_path / "rules.txt"
    for text, status in [(".*", 1), ("-.*/declined/.*\n.*", 0), (".*,28", 0)]:
        rules.write_text(text)
        assert vts("--require", rules).status == status, text
    rules.write_text("# ours\n1.0/.*/declined/async\n")
    (failure,) = vts("--require", rules).having("failed")
    assert failure["message"].startswith(
        f"required by {rules}:2, but operation 0 (ADD) is declined"
    )
    rules.write_text("declined")
    vts("--require", rules).assert_one_error(2, "no rule matches any test")


def test_a_known_failure_must_fail(vts, tmp_path):
    rules = tmp_path / "known.txt"
    rules.write_text("1.0/execute/changed/async\n")
    ran = vts("--known-failures", rules, cases=[add_case("changed", wrong=True)])
    assert (ran.status, ran.having("failed")[0]["known"]) == (0, True)
    ran = vts("--known-failures", rules, cases=[add_case("changed")])
    assert ran.status == 1
    assert f"{rules}:1 lists it as a known failure" in ran.having("failed")[0]["message"]


def test_a_stale_known_failure_is_an_error_in_a_complete_run(tmp_path, target):
    save_cases(tmp_path / "add.jsonl", [add_case()])
    (tmp_path / "known.txt").write_text("1.3/later/.*,30\n1.0/execute/gone/async\n")
    ran = hal_vts(
        tmp_path, "--target", target, "--cases", "add.jsonl", "--known-failures", "known.txt"
    )
    ran.assert_one_error(2, "known.txt:2", "matches no test")


def test_the_baseline_names_what_got_worse(vts, tmp_path):
    old = {"add": "passed", "declined": "passed", "changed": "passed", "broken": "failed"}
    results = [{"id": f"1.0/execute/{name}/async", "outcome": o} for name, o in old.items()]
    (tmp_path / "old.json").write_text(json.dumps({"format": 1, "results": results}))
    wrong = [add_case(name, wrong=True) for name in ("changed", "broken")]
    ran = vts("--baseline", "old.json", cases=wrong)
    assert ran.report["baseline"] == {
        "newlyFailed": ["1.0/execute/changed/async"],
        "newlyDeclined": ["1.0/execute/declined/async"],
    }
    assert "newly declined: 1.0/execute/declined/async" in ran.out
    (tmp_path / "old.json").write_text('{"format": 1,\n"results": [}')
    vts("--baseline", "old.json").assert_one_error(2, "old.json:2")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_names_and_messages_stay_text_in_every_report(vts, tmp_path):
    ran = vts("--junit", "out/r.xml", "--html", "out/r.html", cases=[add_case(NASTY, wrong=True)])
    shown = NASTY.replace("\x1b", "\\x1b")
    assert f"FAIL 1.0/execute/{shown}/async" in ran.out
    assert f"is declined: {shown}" in ran.out

    junit = ElementTree.parse(tmp_path / "out/r.xml").getroot()
    assert [junit.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert junit.find(".//failure/..").get("name") == f"1.0/execute/{shown}/async"
    assert junit.find(".//skipped").get("message").startswith("unsupported: ")

    page = Page((tmp_path / "out/r.html").read_text())
    assert f"1.0/execute/{shown}/async" in page.text
    assert "test-<float>" in page.text
    assert not any("src" in attributes or "href" in attributes for _, attributes in page.tags)
    cells = [attributes["title"] for _, attributes in page.tags if "title" in attributes]
    assert cells == ["1 passed, 1 failed", "1 unsupported"]


def test_shards_together_run_each_test_once(tmp_path, target):
    def listed(*arguments):
        arguments += sized(("--cases", ROOT / "client/vts/cases/v1_1"), ())
        return program("hal-vts", "--target", target, "--list", *arguments).out.splitlines()

    whole, parts = listed(), [listed("--shard", f"{k}/3") for k in (1, 2, 3)]
    assert len(set(whole)) == len(whole) > sized(1000, 10_000)
    assert sorted(test for part in parts for test in part) == sorted(whole)
    assert min(map(len, parts)) > len(whole) / 4


def test_the_pytest_plugin_agrees_with_hal_vts(tmp_path, target):
    save_cases(
        tmp_path / "c.jsonl",
        [add_case(), add_case("x", wrong=True), named("add_quant8_same_shape")],
    )
    only = sized("/basic/|/execute/|/request/", ".")
    ran = hal_vts(tmp_path, "--target", target, "--cases", "c.jsonl", "--only", only)
    plugin = ("-p", "nnhal.client.vts.pytest_plugin", "--hal-vts", "--hal-target", target, "-n", 2)
    selection = ("--hal-cases=c.jsonl", f"--hal-only={only}")
    spread = program("pytest", *plugin, *selection, "--junitxml=r.xml", cwd=tmp_path)
    assert ran.status == spread.status == 1
    outcomes = {
        case.get("name"): case.find(".//property[@name='outcome']").get("value")
        for case in ElementTree.parse(tmp_path / "r.xml").iter("testcase")
    }
    assert outcomes == ran.outcomes()
    assert set(outcomes.values()) == {"passed", "failed", "unsupported"}
    selection = ("--hal-only=execute/add_quant8_same_shape", *sized([selection[0], "-n0"], []))
    declined = program("pytest", *plugin, *selection, cwd=tmp_path)
    assert declined.status == 1
    assert "executions passed" in declined.out


def test_a_terminal_gets_a_progress_bar(tmp_path, target):
    primary, secondary = pty.openpty()
    command = [BIN / "hal-vts", "--target", target, "--suite", "basic"]
    environment = os.environ | {"TERM": "xterm"}
    with (
        subprocess.Popen(command, stdout=secondary, env=environment),
        open(primary, "rb") as screen,
    ):
        os.close(secondary)
        shown = b""
        while b"PASSED" not in shown:
            shown += screen.read1()
    assert "━".encode() in shown.partition("┏".encode())[0]
    assert "━" not in program(*command).out.partition("┏")[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--only", "no such test"], "matches no test"),
        (["--only", "("], "not a regular expression"),
        (["--shard", "0/2"], "K/N"),
        (["--compat", "1.1"], "newer than --version"),
        (["--cases", "absent.jsonl"], "absent.jsonl: No such file"),
        (["--require", "absent.txt"], "absent.txt: No such file"),
        (["--html", "my cases.jsonl/r.html"], "cannot be written"),
        (["--target", "nowhere"], "HOST:PORT"),
    ],
)
def test_bad_usage_is_one_line(vts, arguments, words):
    vts(*arguments).assert_one_error(2, words)


def test_an_invalid_model_is_the_cases_fault_and_costs_no_other(vts):
    mislabelled = replace(named("add_float16_same_shape"), version=add_case().version)
    ran = vts(cases=[mislabelled])
    ran.assert_one_error(2, "my cases.jsonl:3", "version is 1.0", "needs HAL 1.2")
    assert ran.report["verdict"] == "failed"
    assert ran.outcomes()["1.0/execute/add/async"] == "passed"


def test_a_case_with_impossible_shapes_is_named_as_wrong(vts):
    case = add_case("misshapen")
    *others, output = case.model.operands
    model = replace(case.model, operands=(*others, replace(output, dimensions=(4,))))
    flat = Expected.of(case.outputs[0].values.ravel())
    (failure,) = vts(cases=[replace(case, model=model, outputs=(flat,))]).having("failed")
    assert "my cases.jsonl:3 is itself wrong" in failure["message"]


def test_an_older_device_has_fewer_targets_and_refuses_a_newer_version(tmp_path):
    with Server(version="1.0") as server:
        ran = hal_vts(tmp_path, "--target", server.address, "--suite", "basic")
        assert (ran.status, [t["target"] for t in ran.report["targets"]]) == (0, ["1.0"])
        ran = hal_vts(tmp_path, "--target", server.address, "--version", "1.2")
        ran.assert_one_error(2, "serves HAL 1.0, not 1.2")


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
@pytest.mark.parametrize("command", [("hal-vts",), ("hal-client", "info")], ids=lambda c: c[0])
def test_an_unreachable_target_is_one_line_and_status_3(command, listening):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        program(*command, "--target", address, "--timeout", 1).assert_one_error(3, address)


def test_a_port_in_use_is_an_error(target):
    program("hal-server", "--listen", target, timeout=60).assert_one_error(2, "already in use")


def test_cases_that_no_target_runs_are_not_passed_over_in_silence(vts, tmp_path, target):
    newer = named("add_float16_same_shape")
    ran = vts(cases=[newer])
    assert ran.status == 0
    assert "note: 1 of the given cases are of HAL 1.2, and are not run" in ran.out
    assert len(ran.report["notes"]) == 1
    save_cases(tmp_path / "newer.jsonl", [newer])
    ran = hal_vts(tmp_path, "--target", target, "--cases", "newer.jsonl", "--version", "1.1")
    ran.assert_one_error(2, "no case has version 1.1", "--version 1.2")
