"""hal-vts on devices that crash, hang and flake, with several jobs, and when it is interrupted."""

import json
import shlex
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from nnhal.client import ModelBuilder, save_cases
from nnhal.client.library.connection import Connection
from nnhal.client.library.local_server import local_server
from nnhal.client.vts.harness.checks import Target, Test
from nnhal.client.vts.harness.endpoint import Access
from nnhal.client.vts.harness.outcomes import Basis
from nnhal.client.vts.harness.plan import Selection
from nnhal.client.vts.harness.results import Kind, Run
from nnhal.client.vts.harness.runner import Runner
from nnhal.client.vts.harness.session import Session
from nnhal.client.vts.reports import terminal
from nnhal.common import Version
from nnhal.server import Limits, Server
from tests.client.vts.unruly import Unruly
from tests.programs import BIN, hal_vts, program
from tests.sampling import sized
from tests.support import ROOT, named

X = np.array([[-2, 0.5]], np.float32)
OPERATIONS = {
    "relu": np.maximum(X, 0),
    "relu1": X.clip(-1, 1),
    "relu6": X.clip(0, 6),
    "floor": np.floor(X),
    "tanh": np.tanh(X),
}
UNRULY = "tests.client.vts.unruly:Unruly"


def case_of(operation, number=0):
    """Returns a case of the operation. After a "-" its rank is 1, which no fault affects."""
    builder, shape = ModelBuilder(), (X.size,) if operation[0] == "-" else X.shape
    operation = operation.lstrip("-")
    builder.finish(getattr(builder, operation)(builder.input(shape)))
    given, expected = X.reshape(shape), OPERATIONS[operation].reshape(shape)
    return builder.case(f"{operation}_{number}", [given], [expected])


def unruly(**options):
    return ["--driver", UNRULY, *(f"--driver-option={k}={v}" for k, v in options.items())]


@pytest.fixture
def selection(tmp_path, monkeypatch):
    """Saves cases of the given operations, and returns the flags that execute them on 1.0."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")

    def save(operations):
        cases = [case_of(name, number) for number, name in enumerate(operations.split())]
        save_cases(tmp_path / "cases.jsonl", cases)
        return ["--cases", "cases.jsonl", "--version", "1.0", "--suite", "execute", "--no-diagnose"]

    return save


def outcomes(ran):
    return " ".join(result["outcome"] for result in ran.report["results"])


@pytest.mark.parametrize("jobs", sized([4], [1, 4]))
def test_a_driver_with_four_faults_gets_a_complete_run(tmp_path, selection, jobs):
    driver = unruly(crash="RELU1", hang="RELU6", wrong="FLOOR", flake="TANH")
    cases = selection("-relu1 -relu6 tanh relu relu1 relu relu6 relu floor relu")
    ran = hal_vts(tmp_path, *driver, *cases, "--timeout", 3, "--jobs", jobs)
    assert (ran.status, ran.report["problems"]) == (1, [])
    assert outcomes(ran) == " ".join(["passed passed", *["failed passed"] * 4])
    flaky, crash, hang, wrong = ran.having("failed")
    assert "crashed with SIGSEGV; its log ends: <b>last words</b>" in crash["message"]
    assert "did not answer within 3 s" in hang["message"]
    assert "values differ" in wrong["message"]
    assert [each["flaky"] for each in (flaky, crash, hang, wrong)] == [True, False, False, False]
    assert sorted(c["kind"] for c in ran.report["causes"]) == ["crash", "flaky", "hang", "wrong"]
    assert flaky["rate"] == 0.2
    assert "--repeat 44 " in flaky["rerun"]
    if jobs == 1:
        again = hal_vts(tmp_path, *shlex.split(flaky["rerun"])[1:])
        assert again.having("failed")[0]["message"].startswith("flaky, failed 9 of 44 runs")


@pytest.mark.full
@pytest.mark.parametrize("jobs", [1, 4])
def test_skips_fail_a_run_whose_crashes_are_known(tmp_path, selection, jobs):
    (tmp_path / "known.txt").write_text(".*/relu1_.*")
    cases = selection("relu relu1 relu1 relu relu1 relu1 relu")
    ran = hal_vts(
        tmp_path, *unruly(crash="RELU1"), *cases, "--known-failures", "known.txt", "--jobs", jobs
    )
    assert outcomes(ran) == "passed failed failed passed failed skipped passed"
    assert (ran.status, len(ran.report["problems"])) == (1, 1)


@pytest.mark.full
@pytest.mark.parametrize("jobs", [1, 4])
def test_a_crash_in_freeing_a_model_is_its_own_tests(tmp_path, selection, jobs):
    cases = selection("-relu1 relu relu relu1 relu relu")
    ran = hal_vts(tmp_path, *unruly(free="RELU1"), *cases, "--jobs", jobs)
    assert (outcomes(ran), ran.report["problems"]) == ("passed " * 3 + "failed passed passed", [])
    assert "as its model was freed" in ran.having("failed")[0]["message"]


def test_one_job_and_four_agree_on_a_device_that_serves_one_call_at_a_time(tmp_path):
    small = ("--cases", ROOT / "client/vts/cases/v1_0/shapes.jsonl", "--version", "1.2")
    flags = sized((*small, "--compat", "1.0", "--only", "/execute/|/dyn|/req"), ("--shard", "1/41"))
    with local_server("1.3", ["--threads=1", "--fault=no-shapes"]) as address:
        one, four = (hal_vts(tmp_path, "--target", address, *flags, "--jobs", n) for n in (1, 4))
    assert list(one.outcomes().items()) == list(four.outcomes().items())
    assert {"passed", "failed"} <= set(one.outcomes().values())
    assert one.report["notes"] == four.report["notes"]


def test_a_log_gets_progress_lines_while_no_test_ends(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_PROGRESS_SECONDS", 0.01)
    shown = ""
    with terminal.Terminal().watching(Run("device", "address", [], "hal-vts"), 7):
        while shown.count("progress: 0 of 7 tests") < 2:
            time.sleep(0.01)
            shown += capsys.readouterr().out
    assert "\x1b" not in shown


@pytest.mark.full
def test_a_queue_is_not_taken_for_a_hang(tmp_path, selection):
    cases = selection("relu " * 6)
    ran = hal_vts(tmp_path, *unruly(seconds=1), *cases, "--timeout", 2.5, "--jobs", 4)
    assert (ran.status, outcomes(ran)) == (0, " ".join(["passed"] * 6))
    assert "one at a time" in ran.report["notes"][0]


@pytest.mark.full
def test_a_crash_that_needs_company_fails_the_run_and_no_test(tmp_path, selection):
    ran = hal_vts(
        tmp_path, *unruly(overlap="RELU", seconds=0.5), *selection("relu " * 5), "--jobs", 4
    )
    assert (ran.status, outcomes(ran)) == (1, " ".join(["passed"] * 5))
    assert "none does so alone" in ran.report["problems"][0]
    assert "SIGABRT" in ran.report["problems"][0]


@pytest.mark.parametrize("limit", [{"queued_calls": 0}, {"sessions": 1}, {"prepared_models": 1}])
@pytest.mark.full
def test_a_device_without_room_for_the_jobs_passes(tmp_path, selection, limit):
    with Server(Unruly(seconds=0.2), threads=1, limits=Limits(**limit)) as server:
        ran = hal_vts(tmp_path, "--target", server.address, *selection("relu " * 6), "--jobs", 4)
    assert (ran.status, outcomes(ran)) == (0, " ".join(["passed"] * 6))


@pytest.fixture
def remote(tmp_path, selection):
    """Starts an unruly server as a user would. Returns its address and its restart command."""
    address, pid = f"unix:{tmp_path}/s", tmp_path / "pid"
    stop = f"test ! -e {pid} || kill -9 $(cat {pid}) || true"

    def start(**options):
        serve = shlex.join([str(BIN / "hal-server"), "--listen", address, *unruly(**options)])
        command = f"{stop}; sleep 0.2; {serve} >{tmp_path}/log 2>&1 & echo $! >{pid}"
        subprocess.run(command, shell=True, check=True)
        while not ((log := tmp_path / "log").exists() and "listening" in log.read_text()):
            time.sleep(0.05)
        return ["--target", address], command

    yield start
    subprocess.run(stop, shell=True)


@pytest.mark.full
def test_the_restart_command_brings_a_remote_device_back(tmp_path, selection, remote):
    target, command = remote(crash="RELU1", hang="RELU6")
    cases = selection("relu relu1 relu relu6 relu")
    ran = hal_vts(tmp_path, *target, *cases, "--restart", command, "--timeout", 3, "--jobs", 2)
    assert (outcomes(ran), ran.report["problems"]) == ("passed failed passed failed passed", [])


@pytest.mark.full
def test_a_device_that_comes_back_by_itself_is_waited_for(tmp_path, selection):
    address, servers, is_over = f"unix:{tmp_path}/s", [], threading.Event()

    def keep_serving():
        while not is_over.is_set():
            command = [BIN / "hal-server", "--listen", address, *unruly(crash="RELU1")]
            servers.append(subprocess.Popen(command))
            while servers[-1].poll() is None:
                if is_over.wait(0.05):
                    servers[-1].kill()

    cases = selection("-relu1 relu relu relu1 relu relu")
    with ThreadPoolExecutor() as thread:
        thread.submit(keep_serving)
        try:
            while not (tmp_path / "s").exists():
                time.sleep(0.05)
            ran = hal_vts(tmp_path, "--target", address, *cases, "--jobs", 4)
        finally:
            is_over.set()
    assert (outcomes(ran), ran.report["problems"]) == ("passed " * 3 + "failed passed passed", [])


def test_a_restart_that_no_call_saw_is_a_crash_and_no_wrong_status(tmp_path):
    address = f"unix:{tmp_path}/s"
    test = Test(Target(Version.V1_0, Version.V1_0), "execute", Basis.VTS, None, "", lambda _: None)
    with Server(listen=address):
        runner = Runner(connection := Connection(address))
        assert runner.run(test).outcome == "passed"
    with closing(connection), Server(listen=address):
        while not connection.link.has_lost_session or "answers again" not in str(runner.trouble()):
            time.sleep(0.05)
        assert runner.run(test).kind is Kind.CRASH


@pytest.mark.full
def test_a_restart_command_that_fails_ends_the_run_with_its_output(tmp_path, selection, remote):
    target, _ = remote(crash="RELU1")
    restart = ("--restart", "echo no power; exit 7")
    ran = hal_vts(tmp_path, *target, *selection("relu relu relu1 relu"), *restart, "--jobs", 4)
    assert (ran.status, outcomes(ran)) == (1, "passed skipped failed skipped")
    assert "ended with status 7: no power" in ran.report["problems"][0]


@pytest.mark.full
def test_a_device_that_stays_stuck_has_no_healthy_test_blamed(tmp_path, selection, remote):
    target, _ = remote(hang="RELU6")
    limits = ("--timeout", 2, "--wait", 1, "--jobs", 1)
    ran = hal_vts(tmp_path, *target, *selection("relu relu6 relu"), *limits)
    assert (ran.status, outcomes(ran)) == (1, "passed failed skipped")


@pytest.mark.full
def test_any_case_can_be_tried_and_a_failure_has_its_data(tmp_path, selection):
    selection("relu")
    access = Access(server_flags=unruly(crash="RELU1", wrong="FLOOR"))
    with Session(Selection(cases=[tmp_path / "cases.jsonl"]), access) as session:
        crash, wrong, right = (
            session.try_case(case_of(name), Version.V1_2) for name in ("relu1", "floor", "relu")
        )
    assert (crash.kind, wrong.kind, right.kind) == (Kind.CRASH, Kind.WRONG, None)
    assert (crash.case.name, right.outcome) == ("relu1_0", "passed")
    assert wrong.outputs[0].tolist() == [[-1, 1]]


def test_tests_are_chosen_by_operation_type_and_earlier_failure(tmp_path):
    cases = [case_of("relu"), case_of("floor"), named("add_quant8_same_shape")]
    save_cases(tmp_path / "c.jsonl", cases)
    results = [{"id": "1.0/execute/floor_0/async", "outcome": "failed"}]
    (tmp_path / "old.json").write_text(json.dumps({"format": 1, "results": results}))
    with Server() as server:

        def listed(*flags):
            given = ("--target", server.address, "--cases", "c.jsonl", "--version", "1.0")
            return program("hal-vts", *given, *flags, "--list", cwd=tmp_path)

        def names(*flags):
            return {line.split("/")[2] for line in listed(*flags).out.split()}

        assert names("--op", "relu", "--op", "ADD", "--type", "float32") == {"relu_0"}
        assert names("--failed-from", "old.json") == {"floor_0"}
        listed("--op", "CONV2D").assert_one_error(2, "did you mean CONV_2D?")
        for flags in sized([], [("--suite", "random", "--only", "graph5|relu6", "--op", "RELU6")]):
            assert "v1_0_relu6_float32_0" in names(*flags)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["hal-client", "info", "--driver", "refrence"], "did you mean reference?"),
        *sized([], [(["hal-vts", "--fault=hang", "--target=unix:absent"], "leave out --target")]),
        *sized([], [(["hal-vts", "--restart", "true"], "is for a --target")]),
        *sized([], [(["hal-vts", "--json", "r", "--html", "./r"], "named for two reports")]),
    ],
)
def test_a_bad_server_option_is_one_line(tmp_path, command, words):
    program(*command, cwd=tmp_path).assert_one_error(2, words)


def children_of(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("number", sized([signal.SIGHUP], [signal.SIGHUP, signal.SIGKILL]))
def test_signals_and_a_lost_path_leave_the_other_reports_and_no_process(
    tmp_path, selection, number
):
    flags = [
        *unruly(wrong="FLOOR", hang="RELU6"),
        *selection("floor -relu6 relu6 relu6"),
        "--jobs=2",
    ]
    reports = ["--json", "gone/r.json", "--junit", "r.xml", "--html", "r.html"]
    command = [BIN / "hal-vts", *flags, *reports]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as vts:
        assert any(line.startswith("FAIL") for line in vts.stdout)
        children = children_of(vts.pid)
        vts.stdout.close()
        (tmp_path / "gone").touch()
        vts.send_signal(number)
        vts.send_signal(signal.SIGTERM)
    assert len(children) == 3
    if number == signal.SIGHUP:
        assert vts.returncode == 130
        assert all("floor_0" in (tmp_path / name).read_text() for name in ("r.xml", "r.html"))
    for _ in range(600):
        time.sleep(0.05 * any(map(is_running, children)))
    assert not any(map(is_running, children))
