"""A driver that crashes or hangs is named, and cannot keep the server."""

import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from nnhal.client import ModelBuilder, connect
from nnhal.common import DeviceUnavailable, Unreachable, current_budget
from nnhal.server import Limits, ReferenceDriver, Server
from nnhal.server.wrappers import Runs
from tests.sampling import sized
from tests.server.served import adder, check_adder, check_serves, eventually, hal_server

HUNG_STATUS = 14
MODEL = "a model of 1 RELU, 1 TANH that takes TENSOR_FLOAT32 [3]"
BAD_DRIVER = """
import ctypes, os, pathlib, time
from nnhal.common.runtime import GraphRunner, OperationCompiler
from nnhal.server import ReferenceDriver

def keep_gil():
    mutex, lock = ctypes.create_string_buffer(128), ctypes.PyDLL(None).pthread_mutex_lock
    lock(mutex), lock(mutex)

def overflow_stack():
    nested = ()
    for _ in range(1_000_000):
        nested = (nested,)
    hash(nested)  # It recurses in C, with no limit.


def crash_in_own_thread():
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, libc.strlen, None)
    time.sleep(60)

def misbehave(stage, node):
    if stage == os.environ["STAGE"] and node.type.name == "TANH":
        pathlib.Path("entered").touch()
        eval(os.environ["DOES"])

class Compiler(OperationCompiler):
    def compile(self, node, tensors):
        misbehave("preparing", node)

        def kernel(tensors, buffers):
            if node.type.name == "ADD":
                pathlib.Path("innocent").touch()
                time.sleep(60)
            misbehave("executing", node)
            return [tensors[node.operation.inputs[0]].data]

        return kernel

class Bad(ReferenceDriver):
    def why_unsupported(self, node):
        misbehave("asking the driver about", node)

    def prepare(self, model):
        return GraphRunner(model, Compiler())
"""
STAGES = ["executing", "preparing", "asking the driver about"]


def use(device):
    builder = ModelBuilder()
    model = builder.finish(builder.tanh(builder.relu(builder.input((3,)))))
    device.declined(model)
    device.prepare(model).execute([[1, 2, 3]])


@contextmanager
def bad_server(folder, does, *flags, stage="executing"):
    """Gives a hal-server whose driver `does` something at TANH, a client of it, and threads."""
    (folder / "bad.py").write_text(BAD_DRIVER)
    flags = ("--driver", "bad:Bad", "--threads", 2, "--log-format", "json", *flags)
    no_core = ["sh", "-c", 'ulimit -c 0 && exec "$@"', "sh"]
    with (
        ThreadPoolExecutor() as threads,
        hal_server(*flags, cwd=folder, before=no_core, STAGE=stage, DOES=does) as server,
        connect(server.address) as device,
    ):
        yield server, device, threads


def error_of(server):
    """The one error in the log, which ends only when the warden has gone too."""
    (error,) = [entry for entry in map(json.loads, server.stderr) if entry["level"] == "error"]
    return error["message"], error.get("traceback", "")


@pytest.mark.parametrize("stage", sized(STAGES[:1], STAGES))
def test_a_crash_names_the_guilty_model_its_operation_and_the_stack(tmp_path, stage):
    with bad_server(tmp_path, "ctypes.string_at(0)", stage=stage) as (server, device, threads):
        threads.submit(check_adder, device.prepare(adder()))
        eventually((tmp_path / "innocent").exists)
        with pytest.raises(Unreachable):
            use(device)
        assert server.wait(30) == -signal.SIGSEGV
        message, stack = error_of(server)
    assert message == f"the server crashed while {stage} {MODEL}, at operation 1 (TANH)"
    assert "Segmentation fault" in stack
    assert " in misbehave" in stack


@pytest.mark.parametrize(
    ("does", "verb", "frame"),
    [
        ("crash_in_own_thread()", "crashed", "in crash_in_own_thread"),
        ("overflow_stack()", "crashed", "in overflow_stack"),
        ("os._exit(9)", "died", ""),
    ],
)
def test_a_death_that_leaves_no_stack_of_its_own_is_named_too(tmp_path, does, verb, frame):
    with bad_server(tmp_path, does) as (server, device, _):
        with pytest.raises(Unreachable):
            use(device)
        message, stack = error_of(server)
    assert message == f"the server {verb} while executing {MODEL}, at operation 1 (TANH)"
    assert frame in stack


@pytest.mark.parametrize(
    ("does", "stage"),
    [
        ("time.sleep(600)", "executing"),
        *(("keep_gil()", stage) for stage in sized(STAGES[1:2], STAGES)),
    ],
)
def test_a_hang_is_logged_and_ends_the_process(tmp_path, does, stage):
    with bad_server(tmp_path, does, "--hang-seconds", 2, stage=stage) as (server, device, _):
        with pytest.raises(Unreachable):
            use(device)
        assert server.wait(30) == HUNG_STATUS
        message, stack = error_of(server)
    assert message.endswith(f" while {stage} {MODEL}, at operation 1 (TANH)")
    assert "--hang-seconds" in message + stack
    assert " in misbehave" in stack


@pytest.mark.parametrize(("grace", "signals"), [(0.5, 1), (600, 2)])
def test_sigterm_ends_a_server_whose_driver_keeps_the_gil(tmp_path, grace, signals):
    with bad_server(tmp_path, "keep_gil()", "--grace-seconds", grace) as (server, device, threads):
        call = threads.submit(use, device)
        eventually((tmp_path / "entered").exists)
        time.sleep(0.2)
        for number in (signal.SIGTERM, signal.SIGINT)[:signals]:
            server.send_signal(number)
        assert server.wait(30) == HUNG_STATUS
        assert isinstance(call.exception(30), Unreachable)
        message, stack = error_of(server)
    assert "--grace-seconds" in message
    assert " in keep_gil" in stack


def test_a_suspended_server_has_not_hung_and_its_warden_ends_with_it():
    with hal_server("--hang-seconds", 2) as server, connect(server.address) as device:
        (warden,) = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
        server.send_signal(signal.SIGSTOP)
        time.sleep(4)
        server.send_signal(signal.SIGCONT)
        check_serves(device)
        server.terminate()
        assert server.wait(30) == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int(warden), 0)


class Stuck(ReferenceDriver):
    """Waits for `go` in one of its methods. If `moves`, it checks its budget meanwhile."""

    def __init__(self, where, moves=False):
        self.where, self.moves = where, moves
        self.entered, self.go = threading.Event(), threading.Event()

    def stick(self, here):
        if here == self.where:
            self.entered.set()
            while not self.go.wait(0.01):
                if self.moves:
                    current_budget().check()

    def why_unsupported(self, node):
        self.stick("why_unsupported")

    def prepare(self, model):
        self.stick("prepare")
        executable = super().prepare(model)
        return Runs(lambda inputs: self.stick("run") or executable.run(inputs))


@pytest.mark.parametrize("where", ["run", "prepare", "why_unsupported"])
def test_a_hang_turns_health_and_answers_everyone(caplog, where):
    driver = Stuck(where)
    with (
        ThreadPoolExecutor() as threads,
        Server(driver, threads=1, limits=Limits(hang_seconds=1)) as server,
        connect(server.address) as device,
        grpc.insecure_channel(server.address) as channel,
    ):
        try:
            watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest(), 30)
            assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
            stuck = threads.submit(check_serves, device)
            assert driver.entered.wait(30)
            with pytest.raises(DeviceUnavailable, match=r"no progress for 1 s \(--hang-seconds"):
                device.declined(adder())
            assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
            assert isinstance(stuck.exception(30), Unreachable)
            assert server.has_hung
        finally:
            driver.go.set()
    assert "a model of 1 ADD that takes TENSOR_FLOAT32 [4]" in caplog.text
    assert ", in stick" in caplog.text


@pytest.mark.parametrize(("moves", "limit"), [(True, 1), (False, 0)])
def test_slow_work_has_not_hung_if_it_progresses_or_there_is_no_limit(moves, limit):
    driver = Stuck("run", moves)
    with Server(driver, limits=Limits(hang_seconds=limit)) as server:
        threading.Timer(2.5, driver.go.set).start()
        with connect(server.address) as device:
            check_serves(device)
        assert not server.has_hung


def test_a_driver_that_hangs_while_it_frees_a_model_holds_up_no_other_client():
    entered, go = threading.Event(), threading.Event()

    class Lingering(Runs):
        def __del__(self):
            entered.set()
            go.wait(60)

    class Driver(ReferenceDriver):
        def prepare(self, model):
            executable = super().prepare(model)
            return Lingering(executable.run) if model.inputs[0].size == 5 else executable

    with Server(Driver()) as server:
        try:
            with connect(server.address) as leaving:
                leaving.prepare(adder(5))
            assert entered.wait(30)
            with connect(server.address, timeout=20) as device:
                check_serves(device)
        finally:
            go.set()
