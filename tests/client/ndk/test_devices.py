"""The runtime: which device runs what, what happens when one fails, and what it is spared."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.client.library.device import Device
from nnhal.common import (
    Capabilities,
    ExecutionPreference,
    GeneralFailure,
    OperandType,
    PerformanceInfo,
)
from nnhal.common.nnapi import CallFailed
from nnhal.server import ReferenceDriver, Server
from nnhal.server.wrappers import Runs
from tests.client.ndk.calls import MODES, fails
from tests.server.served import adder, eventually, hal_server, held

X = np.float32([1, 4, 9, 16])
SUM = X + np.arange(4)


class Counting(ReferenceDriver):
    """Takes only the operations in `takes`, if any are named, and lists those that it has run."""

    def __init__(self, name="ours", takes=(), time=1.0, power=1.0, fails_in=None):
        self.name, self.takes, self.fails_in, self.ran = name, takes, fails_in, []
        performance = (OperandType.TENSOR_FLOAT32, PerformanceInfo(time, power))
        self.capabilities = Capabilities([performance])

    def why_unsupported(self, node):
        return "not for us" if self.takes and node.op.name not in self.takes else None

    def prepare(self, model):
        if self.fails_in == "prepare":
            raise GeneralFailure("no compiler")
        executable = super().prepare(model)

        def run(inputs):
            if self.fails_in == "run":
                raise GeneralFailure("no power")
            self.ran += [node.op.name for node in model.nodes]
            return executable.run(inputs)

        return Runs(run)


@pytest.fixture
def serve(start):
    with ExitStack() as stack:

        def serve(*drivers, version="1.3"):
            servers = [stack.enter_context(Server(each, version)) for each in drivers]
            program = stack.enter_context(start(*(server.address for server in servers)))
            program.servers = servers
            return program

        yield serve


def chain():
    b = ModelBuilder()
    return b.finish(b.add(b.neg(b.sqrt(b.input((4,)))), b.abs(b.constant(-X))))


def test_devices_are_listed_with_names_of_their_own(serve):
    p = serve(Counting(), Counting(), Counting("nnapi-reference"), version="1.2")
    levels = {name: p.Device_getFeatureLevel(device) for name, device in p.devices().items()}
    assert levels == {"ours": 29, "ours-2": 29, "nnapi-reference-2": 29, "nnapi-reference": 1000008}


@pytest.mark.parametrize(
    ("preference", "on_quick", "on_frugal"),
    [
        (ExecutionPreference.FAST_SINGLE_ANSWER, ["ABS", "ADD", "SQRT"], []),
        (ExecutionPreference.LOW_POWER, ["ABS", "SQRT"], ["ADD"]),
    ],
)
def test_each_operation_goes_to_the_best_device_that_takes_it(
    serve, log, preference, on_quick, on_frugal
):
    frugal = Counting("frugal", ["ADD"], time=3, power=0.1)
    quick = Counting("quick", ["ABS", "ADD", "SQRT"], time=2)
    p = serve(frugal, quick)
    np.testing.assert_array_equal(p.run(p.compile(chain(), preference=preference), X), X - X**0.5)
    assert (sorted(quick.ran), frugal.ran) == (on_quick, on_frugal)
    assert "operation 1 (NEG) runs on nnapi-reference: device refused: not for us" in log.text


def test_answers_are_in_the_programs_order_and_follow_the_version(serve):
    p, model = serve(Counting(), version="1.1"), chain()
    backwards = replace(model, operations=model.operations[::-1])
    assert p.supported(backwards, "ours") == [True, False, False, False]
    assert p.supported(backwards, "ours", "nnapi-reference") == [True] * 4


def test_a_reason_has_the_programs_number_for_an_operation(serve, log):
    serve(Counting(), version="1.1").compile(chain())
    assert "HAL version: operation 1 (NEG) needs HAL 1.2" in log.text


def test_chosen_devices_get_no_help(serve, log):
    p = serve(Counting(takes=["ADD"]))
    with fails("BAD_DATA"):
        p.compile(chain(), "ours")
    assert "the first is 0 (SQRT)" in log.text


@pytest.mark.parametrize("stage", ["prepare", "run"])
def test_only_a_compilation_for_any_device_falls_back(serve, log, stage):
    p = serve(Counting(fails_in=stage))
    np.testing.assert_array_equal(p.run(p.compile(adder()), X), SUM)
    assert "fell back to nnapi-reference: no " in log.text
    for names in (["ours"], ["ours", "nnapi-reference"]):
        with fails("OP_FAILED"):
            p.run(p.compile(adder(), *names), X)


def test_a_dead_device_is_a_dead_object(start):
    with hal_server("--version", "1.3") as server:
        p = start(server.address)
        chosen, free = p.compile(adder(), "nnhal-reference"), p.compile(adder())
        for _ in range(2):
            p.run(chosen, X)
        server.kill()
        server.wait()
        for mode in MODES:
            with fails("DEAD_OBJECT"):
                p.run(chosen, X, mode=mode)
        with fails("DEAD_OBJECT"):
            p.compile(adder(), "nnhal-reference")
        with fails("DEAD_OBJECT"):
            p.Device_wait(p.devices()["nnhal-reference"])
        np.testing.assert_array_equal(p.run(free, X), SUM)
    with Server(version="1.3", listen=server.address):
        eventually(lambda: is_alive(p))
        with fails("DEAD_OBJECT"):
            p.run(chosen, X)
        np.testing.assert_array_equal(p.run(p.compile(adder(), "nnhal-reference"), X), SUM)
    with fails("DEAD_OBJECT"):  # A device that is missing from the start is not passed over.
        start(server.address).compile(adder())


def is_alive(p):
    with suppress(CallFailed):
        return p.Device_wait(p.getDevice(0)) is None
    return False


def test_a_repeated_execution_uses_shared_memory_and_freeing_leaves_nothing(serve):
    p = serve(Counting())
    (server,), compilation = p.servers, p.compile(adder())
    for offset in range(3):
        np.testing.assert_array_equal(p.run(compilation, X + offset), SUM + offset)
    assert held(server)["local_bursts"] == 1
    p.close()
    eventually(lambda: not {"local_bursts", "prepared_models"} & set(held(server)))


def test_threads_share_a_compilation(serve):
    p = serve(driver := Counting())
    compilation = p.compile(adder())
    with ThreadPoolExecutor(4) as threads:
        sums = threads.map(lambda n: p.run(compilation, X + n, mode=MODES[n % 4]), range(24))
        np.testing.assert_array_equal(list(sums), [SUM + n for n in range(24)])
    assert len(driver.ran) == 24


def test_a_memory_from_a_description_lies_on_the_device(serve):
    p = serve(Counting())
    compilation, output = p.compile(adder()), np.zeros_like(X)
    between = p.domain((compilation, "Output", 0), (compilation, "Input", 0))
    p.Execution_compute(p.execution(compilation, [X], [between]))
    p.Execution_compute(p.execution(compilation, [between], [output]))
    np.testing.assert_array_equal(output, SUM + np.arange(4))
    assert any("buffer" in name for name in held(p.servers[0]))


def test_a_cache_spares_the_preparation_unless_it_is_damaged(serve, tmp_path, monkeypatch):
    p, prepared, prepare = serve(Counting()), [], Device.prepare
    monkeypatch.setattr(Device, "prepare", lambda *a, **k: prepared.append(1) or prepare(*a, **k))

    def preparations(folder=tmp_path):
        np.testing.assert_array_equal(p.run(p.compile(adder(), "ours", cache=folder), X), SUM)
        return len(prepared)

    assert [preparations(), preparations()] == [1, 1]
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-30])
    assert [preparations(), preparations(), preparations(folder=file / "none")] == [2, 2, 3]
