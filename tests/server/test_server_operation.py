import asyncio
import dataclasses
import json
import signal
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from prometheus_client.parser import text_string_to_metric_families

from nnhal.client import connect
from nnhal.common import BadInput, GeneralFailure, InvalidArgument, Unreachable
from nnhal.common.hosting.limits import flag_of
from nnhal.common.support.address import Address
from nnhal.server import Limits, ReferenceDriver, Server
from nnhal.server.cli import command
from tests.pages import blocks
from tests.server.served import adder, check_adder, check_serves, eventually, hal_server, run_cli
from tests.support import ROOT

SLOW_DRIVER = """
import pathlib, time
from nnhal.server import ReferenceDriver

class Slow(ReferenceDriver):
    def prepare(self, model):
        if model.inputs[0].size == 5:
            raise RuntimeError("no\\nfives")
        pathlib.Path("started").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.01)
        return super().prepare(model)
"""


def test_health_and_reflection_cover_the_served_versions():
    with Server(version="1.1") as server, grpc.insecure_channel(server.address) as channel:
        reflection = ProtoReflectionDescriptorDatabase(channel)
        names = reflection.get_services()
        assert {"nnhal.v1_0.IHost", "nnhal.v1_1.IDevice", "grpc.health.v1.Health"} < set(names)
        assert not [name for name in names if "v1_2" in name]
        service = DescriptorPool(reflection).FindServiceByName("nnhal.v1_1.IDevice")
        assert "model" in service.methods_by_name["prepareModel_1_1"].input_type.fields_by_name
        stub, ask = health_pb2_grpc.HealthStub(channel), health_pb2.HealthCheckRequest
        assert stub.Check(ask(service="nnhal.v1_1.IDevice"), 30).status == 1
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            stub.Check(ask(service="nnhal.v1_2.IDevice"), 30)
        watch = stub.Watch(ask(), 30)
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        with connect(server.address) as device, ThreadPoolExecutor() as threads:
            device.info()
            threads.submit(server.stop, 30)
            assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING


def test_every_flag_is_a_variable_and_is_documented():
    page = (ROOT / "docs/server.md").read_text()
    for option in command.params:
        flag = option.opts[0]
        if flag.startswith("--") and not option.hidden:
            assert option.envvar == "HAL_" + flag[2:].upper().replace("-", "_")
            assert f"`{flag}" in page
    flags = {option.opts[0] for option in command.params}
    assert {flag_of(limit.name) for limit in dataclasses.fields(Limits)} < flags


def test_variables_set_a_server_up_and_flags_win():
    variables = {"HAL_VERSION": "1.1", "HAL_MAX_POOL_BYTES": "1.5KiB", "HAL_PROFILE": "npu"}
    with (
        hal_server("--profile", "gpu", HAL_TLS_CERT="", **variables) as server,
        connect(server.address) as device,
    ):
        assert (str(device.version), "gpu" in device.info().name) == ("1.1", True)
        with pytest.raises(GeneralFailure, match="limit of 1536"):
            device.prepare(adder(400))


def test_variables_do_not_reach_the_server_that_a_client_starts(monkeypatch):
    for name, value in {"VERSION": "1.0", "TOKEN": "t", "FAULT": "crash", "THREADS": "x"}.items():
        monkeypatch.setenv(f"HAL_{name}", value)
    with connect() as device:
        assert str(device.version) == "1.2"
        check_serves(device)


def test_a_bad_variable_is_explained():
    refused = run_cli("server", HAL_MAX_MEMORY_BYTES="plenty", HAL_LISTEN="127.0.0.1:0")
    assert refused.returncode == 2
    assert "'plenty' is not a size" in refused.stderr


def test_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with Server(listen="[::1]:0") as server, connect(server.address) as device:
        check_serves(device)


def test_a_unix_socket_has_one_owner_and_is_taken_again_after_a_crash(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listen = "unix:a b%41#?.sock"
    with hal_server("--listen", listen) as first:
        assert (tmp_path / listen[5:]).is_socket()
        with pytest.raises(BadInput, match="already in use"):
            Server(listen=listen)
        with connect(first.address) as device:
            check_serves(device)
    with Server(listen=listen), connect(listen) as device:
        check_serves(device)


def test_a_path_that_is_something_elses_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("mine")
    with socket.create_server("other", family=socket.AF_UNIX):
        causes = {"notes": "not a socket", "other": "already in use", "no/folder": "No such file"}
        for path, cause in causes.items():
            with pytest.raises(BadInput, match=cause):
                Server(listen=f"unix:{path}")
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_port_has_one_owner():
    with Server() as first:
        for flag in ("listen", "health_listen", "metrics_listen"):
            with pytest.raises(BadInput, match="already in use"):
                Server(**{flag: first.address})


@pytest.mark.parametrize(
    ("text", "is_local", "reached"),
    [
        ("0.0.0.0:1", False, "127.0.0.1:1"),
        ("[::]:1", False, "127.0.0.1:1"),
        ("[::1]:1", True, "[::1]:1"),
        ("unix:///run/hal", True, "unix:/run/hal"),
    ],
)
def test_addresses(text, is_local, reached):
    address = Address.parse(text)
    assert (address.is_local, str(address.from_this_machine())) == (is_local, reached)


def test_sigterm_lets_a_call_finish_and_the_log_is_json(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_DRIVER)
    flags = ("--driver", "slow:Slow", "--log-format", "json", "--log-level", "debug")
    with hal_server(*flags, cwd=tmp_path) as server, connect(server.address) as device:
        with pytest.raises(GeneralFailure, match="fives"):
            device.prepare(adder(5))
        with ThreadPoolExecutor() as threads:
            running = threads.submit(device.prepare, adder())
            eventually((tmp_path / "started").exists)
            server.send_signal(signal.SIGTERM)
            eventually(lambda: run_cli("client", "health", "--target", server.address).returncode)
            (tmp_path / "go").touch()
            running.result()
        assert server.wait(30) == 0
        log = [json.loads(line) for line in server.stderr]
    assert any("RuntimeError: no\nfives" in entry.get("traceback", "") for entry in log)
    assert any(entry.get("method", "").endswith("/prepareModel_1_2") for entry in log)


@pytest.mark.parametrize("way", ["grace", "second signal", "end of input"])
def test_a_hung_driver_does_not_keep_the_server_alive(way):
    grace = "0.1" if way == "grace" else "600"
    flags = ("--fault", "hang", "--stop-with-stdin", "--grace-seconds", grace, "--threads", "1")
    with (
        ThreadPoolExecutor() as threads,
        hal_server(*flags, "--max-queued-calls", "0") as server,
        connect(server.address) as device,
    ):
        prepared = device.prepare(adder())
        calls = [threads.submit(check_adder, prepared) for _ in range(2)]
        eventually(lambda: any(call.done() for call in calls))  # So the other has the thread.
        if way == "end of input":
            server.stdin.close()
        else:
            server.send_signal(signal.SIGTERM)
        if way == "second signal":
            assert "stopping" in server.stderr.readline()
            server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0
        assert any(isinstance(call.exception(30), Unreachable) for call in calls)


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, asyncio.CancelledError])
def test_a_driver_that_exits_gets_a_reply(kind):
    class Exiting(ReferenceDriver):
        def prepare(self, model):
            raise kind("enough")

    failure = pytest.raises(GeneralFailure, match=f"{kind.__name__}: enough")
    with Server(Exiting()) as server, connect(server.address) as device, failure:
        device.prepare(adder())


def test_metrics():
    with Server() as server:
        assert server.metrics_address is None
    with Server(metrics_listen="127.0.0.1:0") as server, connect(server.address) as device:
        gone, prepared = device.prepare(adder()), device.prepare(adder())
        gone.close()
        for mode in ("sync", "async", "burst", "burst"):
            check_adder(prepared, mode=mode)
        with pytest.raises(InvalidArgument):
            check_adder(gone, mode="async")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{server.metrics_address}/metrics") as reply:
            families = text_string_to_metric_families(reply.read().decode())
    values = {
        (
            sample.name,
            *sorted(label.rpartition("/")[2] for label in sample.labels.values()),
        ): sample.value
        for family in families
        for sample in family.samples
    }
    assert values["nnhal_in_use", "prepared_models"] == values["nnhal_in_use", "bursts"] == 1
    assert values["nnhal_calls_total", "OK", "executeSynchronously"] == 1
    assert values["nnhal_call_seconds_count", "executeSynchronously"] == 1
    assert values["nnhal_replies_total", "NONE", "execute_1_2"] == 1
    assert values["nnhal_replies_total", "INVALID_ARGUMENT", "execute_1_2"] == 1
    assert values["nnhal_replies_total", "NONE", "configureExecutionBurst"] == 3


def test_the_pages_example_runs(capsys):
    exec(blocks("server.md", "python")[0], {})
    assert "nnhal-reference" in capsys.readouterr().out
