"""An AIDL device names the rule that a call breaks, and keeps its limits on the new objects."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from nnhal.client import ReusableExecution, connect
from nnhal.client.library.connection import Connection
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.probes import probe, probe_model
from nnhal.client.vts.v1_0.edits import set_fields
from nnhal.common import ErrorStatus, HalError, Unreachable, Version
from nnhal.common.model.replies import Mode
from nnhal.hal_aidl import servicers
from nnhal.hal_aidl.results import read_timing
from nnhal.hal_aidl.stubs import device_pb2, execution_pb2, execution_pb2_grpc
from nnhal.hal_v1_0.transport.pools import release
from nnhal.server import Limits, Server
from tests.programs import hal_vts, program
from tests.server.served import MIB, HeldDriver, adder, check_adder, eventually, held
from tests.server.test_freeing import Watching


@pytest.fixture(scope="module")
def server():
    with Server(version="aidl4") as server:
        yield server


@pytest.fixture
def device(server):
    with closing(Connection(server.address)) as connection:
        yield DeviceUnderTest(connection.proxy())


@pytest.mark.parametrize(
    ("part", "fields", "words"),
    [
        ("operands", {"dimensions": [-2]}, "operand 0 has -2 in dimensions, which may not be neg"),
        ("operands", {"pool_index": -5, "lifetime": 4}, "operand 0 has poolIndex -5"),
        ("operands", {"offset": 2**40}, "operand 0 has offset 1099511627776, which must be at"),
        ("operands", {"padding": 4}, "operand 0 has padding 4; in a model it must be 0"),
        ("operands", {"type": 10001}, "operand 0: type 10001 is no OperandType of the AIDL HAL"),
        ("operations", {"type": -1}, "operation 0: type -1 is no OperationType"),
    ],
)
def test_a_refused_model_names_the_place_and_the_rule(device, part, fields, words):
    with device.proxy.sent_model(probe_model()) as wire:
        set_fields(part, 0, **fields)(wire.main)
        reply = device.proxy.prepare(wire)
    assert (reply.launch, words in reply.message) == (ErrorStatus.INVALID_ARGUMENT, True), reply


@pytest.mark.parametrize(
    ("fields", "options", "words"),
    [
        ({"offset": -4}, {}, "output 0 has offset -4, which may not be negative"),
        ({"padding": 999}, {}, "its padding of 999 included, but the pool has 384"),
        ({"length": 239}, {}, "output 0 has length 239; its dimensions are known, so that must"),
        ({"length": 0}, {}, "output 0 has length 0, which in AIDL is not the whole pool"),
        ({"has_no_value": True}, {}, "output 0 has no value, so its padding must be 0"),
        ({}, {"deadline": -2e-9}, "deadlineNs is -2; only -1, for none, may be negative"),
        ({}, {"loop_timeout": 16}, "the loop timeout is 16 s, must be at most 15"),
        ({}, {"tokens": [-3]}, "pool 2 has token -3"),
        ({}, {"hints": [(7, b""), (7, b"")]}, "hint 1 repeats the token 0x7"),
        ({}, {"prefixes": [("a.b", 0x8000)]}, "prefix 32768 must be from 1 to 32767"),
    ],
)
@pytest.mark.parametrize("mode", [Mode.SYNC, Mode.BURST, Mode.FENCED, Mode.REUSABLE])
def test_a_refused_request_names_the_place_and_the_rule(device, mode, fields, options, words):
    made = probe(device)
    prepared = made.prepared.through(device.proxy.with_options(with_config=True, **options))
    result = prepared.run(made.case(), mode, tamper=set_fields("outputs", 0, **fields)).result
    assert (result.status, words in result.message) == (ErrorStatus.INVALID_ARGUMENT, True), result


def test_the_dimensions_of_an_open_shape_are_checked_before_the_length(device):
    case = probe(device).case()
    prepared = device.prepared(case, unspecified=True)
    for dimensions, words in (
        ([2**31 - 1] * 999, "has rank 999; the limit is 32"),
        ([7, 7], "has dimensions [7, 7], but the model fixes"),
        ([1, 1, 1, 7], "so that must be its size, 28"),
    ):
        tamper = set_fields("outputs", 0, dimensions=dimensions)
        result = prepared.run(case, Mode.SYNC, tamper=tamper).result
        assert (result.status, words in result.message) == (ErrorStatus.INVALID_ARGUMENT, True)


def test_an_older_level_says_which_level_an_operation_needs():
    with Server(version="aidl2") as server, closing(Connection(server.address)) as connection:
        wire, _ = connection.proxy().codec.write_model(probe_model())
        wire.main.operations[0].type = "REVERSE"
        reply = connection.proxy().supported_operations(wire)
    assert "(REVERSE) needs HAL aidl3, but the model was sent as HAL aidl2" in reply.message


def test_times_a_nanosecond_out_of_order_stay_out_of_order():
    def read(on_device, in_driver):
        timing = {"time_on_device_ns": on_device, "time_in_driver_ns": in_driver}
        return read_timing(execution_pb2.ExecutionResult(timing=timing), "timing")

    assert [read(1501, 1500), read(1500, 1500), read(7000, -1)] == [(2, 1), (1, 1), (7, None)]


@pytest.mark.parametrize("mode", [Mode.BURST, Mode.REUSABLE])
def test_an_object_runs_one_execution_at_a_time(mode):
    driver = HeldDriver()
    with Server(driver, "aidl4") as server, closing(Connection(server.address)) as connection:
        made = probe(DeviceUnderTest(connection.proxy()))
        made.prepared.runner(mode)
        with ThreadPoolExecutor(1) as thread:
            first = thread.submit(made.prepared.verify, made.case(), mode)
            assert driver.started.wait(30)
            second = made.prepared.run(made.case(1), mode).result
            driver.go.set()
            first.result()
    assert "only one execution at a time" in second.message


def test_an_execution_that_waits_for_a_fence_is_in_use(device):
    made, proxy = probe(device), device.proxy
    made.prepared.verify(made.case(), Mode.REUSABLE)
    reusable, fence = made.prepared.runner(Mode.REUSABLE), proxy.create_fence()
    reusable.options = proxy.with_options(wait_for=[fence]).options
    launch = reusable.launch({}).check()
    assert "only one execution at a time" in reusable.run({}).message
    proxy.signal_fence(fence)
    proxy.outcome_of(launch).check()
    reusable.run({}).check()


def test_the_limits_cover_bursts_and_reusable_executions():
    with Server(version="aidl4", limits=Limits(bursts=1, memory_bytes=8 * MIB)) as server:
        with connect(server.address) as device:
            prepared = device.prepare(adder(size := 100_000))
            opened = prepared.open_burst(mode="stream_burst")
            with opened, pytest.raises(HalError, match="--max-bursts"):
                prepared.open_burst(mode="stream_burst")
            prepared.open_burst(mode="stream_burst").close()
            executions = [prepared.create_reusable_execution() for _ in range(12)]
            with pytest.raises(HalError, match="--max-memory-bytes"):
                list(map(ReusableExecution.run, executions))
            executions[0].close()
            executions[1].close()
            np.testing.assert_array_equal(executions[-1].run()[0], np.arange(size))
        eventually(lambda: not held(server))


def test_a_reusable_execution_does_not_keep_a_released_model_on_the_device():
    driver = Watching()
    with Server(driver, "aidl4") as server, closing(Connection(server.address)) as connection:
        made = probe(DeviceUnderTest(connection.proxy()))
        made.prepared.verify(made.case(), Mode.REUSABLE)
        assert driver.alive
        release(connection.link, made.prepared.id)
        eventually(lambda: not driver.alive)
        result = made.prepared.runner(Mode.REUSABLE).run({})
    assert result.status is ErrorStatus.INVALID_ARGUMENT
    assert "no prepared model has this id" in result.message


def test_a_device_needs_no_same_host_burst(monkeypatch, tmp_path):
    monkeypatch.setattr(execution_pb2_grpc, "add_ILocalBurstServicer_to_server", lambda *_: None)
    with Server(version="aidl1") as server, connect(server.address) as device:
        check_adder(device.prepare(adder()), mode="burst")
        selection = ("--suite", "burst", "--only", "^aidl1/burst/(local|tokens|lifetime)")
        ran = hal_vts(tmp_path, "--target", server.address, *selection)
    assert not ran.having("failed")
    assert {"/local/" in each["id"] for each in ran.having("unsupported")} == {True}
    assert {"/local/" in each["id"] for each in ran.having("passed")} == {False}


@pytest.mark.parametrize("number", [0, 9])
def test_a_later_version_counts_as_the_last_and_none_below_1_is_accepted(monkeypatch, number):
    reply = device_pb2.GetInterfaceVersionReply(version=number)
    monkeypatch.setattr(servicers.DeviceServicer, "getInterfaceVersion", lambda *_: reply)
    with Server(version="aidl4") as server:
        if number:
            with connect(server.address) as device:
                assert device.version is Version.AIDL4
        else:
            with pytest.raises(Unreachable, match="gave 0"):
                connect(server.address)


def test_hal_vts_runs_every_versions_cases_on_the_one_interface(server, tmp_path):
    only = r"/execute/(add_float32_same|div_float32_same|abs_float32|elu_float32|pack_f|reverse_f)"
    ran = hal_vts(tmp_path, "--target", server.address, "--suite", "execute", "--only", only)
    assert ran.status == 0, ran.out
    assert {each["target"] for each in ran.having("passed")} == {
        f"aidl4 compat {cases}" for cases in ("1.0", "1.1", "1.2", "1.3", "aidl2", "aidl3")
    }
    refused = program("hal-vts", "--target", server.address, "--version", "aidl2")
    refused.assert_one_error(2, "is aidl4", "--compat aidl2")


@pytest.mark.parametrize(("level", "outcome"), [(1000006, "failed"), (1000007, "unsupported")])
def test_a_rule_applies_from_its_feature_level(tmp_path, level, outcome):
    (tmp_path / "rules.txt").write_text(f".*/pack_.*,{level}")
    flags = ("--version", "aidl2", "--compat", "aidl2", "--profile", "dsp", "--suite", "execute")
    ran = hal_vts(tmp_path, *flags, "--only", "/pack_float16.*/sync$", "--require", "rules.txt")
    assert {each["outcome"] for each in ran.report["results"]} == {outcome}
