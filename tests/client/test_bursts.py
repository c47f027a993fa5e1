"""The library's bursts, and what it keeps between executions."""

import gc
import mmap
import os
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nnhal.client import ModelBuilder, Spec, connect
from nnhal.common import BadInput, CallTimeout, InvalidRequest, NoLocalBurst, Unreachable
from nnhal.hal_v1_0.transport import pools
from nnhal.hal_v1_2.burst import local_client as local_burst_client
from nnhal.hal_v1_2.burst import local_server as local_burst_server
from nnhal.server import Limits, ReferenceDriver, Server
from nnhal.server.wrappers import Runs
from tests.server.served import MIB, adder, check_adder, eventually, hal_server, held, no_collector

MODES = ["sync", "async", "stream_burst", "local_burst"]
BURSTS = MODES[2:]


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def device(server):
    with connect(server.address) as device:
        yield device


def negation(shape=(None,)):
    builder = ModelBuilder()
    return builder.finish(builder.neg(builder.input(shape)))


def tiling():
    """The output's size is known only from an input's value."""
    builder = ModelBuilder()
    x, times = builder.input((2,)), builder.input((1,), "i4")
    return builder.finish(builder.tile(x, multiples=times, out=Spec(shape=(None,))))


def open_descriptors():
    gc.collect()
    return len(os.listdir("/proc/self/fd"))


def is_shared(array):
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, mmap.mmap)


@pytest.mark.parametrize(("mode", "local"), [("burst", 1), ("local_burst", 1), ("stream_burst", 0)])
def test_a_burst_takes_shared_memory_unless_told_not_to(server, device, mode, local):
    check_adder(prepared := device.prepare(adder()), mode=mode)
    assert (server.usage()["bursts"], server.usage()["local_bursts"]) == (1, local)
    prepared.close()
    eventually(lambda: set(held(server)) == {"sessions"})


def check_only_the_stream(device, reason):
    prepared = device.prepare(adder())
    check_adder(prepared, mode="burst")
    with prepared.open_burst([np.ones(4)]) as burst:
        assert (burst.run()[0].tolist(), burst.is_local) == ([1, 2, 3, 4], False)
    with pytest.raises(NoLocalBurst, match=reason):
        check_adder(prepared, mode="local_burst")


def test_a_device_that_offers_none_gets_the_stream():
    with Server(limits=Limits(local_bursts=0)) as server, connect(server.address) as device:
        check_only_the_stream(device, "offers no same-host burst.*--max-local-bursts")


def test_a_device_on_another_host_gets_the_stream(device, monkeypatch):
    monkeypatch.setattr(local_burst_server, "boot_id", lambda: "another kernel")
    check_only_the_stream(device, "on this host")


def test_a_device_in_another_namespace_gets_the_stream(device, monkeypatch):
    elsewhere = local_burst_client.socket_address
    monkeypatch.setattr(local_burst_client, "socket_address", lambda name: elsewhere(name) + "-")
    check_only_the_stream(device, "in this network namespace")


def test_an_older_interface_has_no_burst(server):
    with connect(server.address, "1.1") as device:
        prepared = device.prepare(adder())
        with pytest.raises(NoLocalBurst, match=r"HAL 1\.1 has no burst"):
            check_adder(prepared, mode="local_burst")
        with pytest.raises(BadInput, match=r"HAL 1\.1 has no burst"):
            prepared.open_burst()


def test_bursts_leave_a_server_descriptors_to_accept_clients_with():
    with hal_server() as process, connect(process.address) as device:
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (128, 128))
        prepared = device.prepare(adder())
        bursts = [prepared.open_burst([np.ones(4)]) for _ in range(30)]
        assert all(burst.run()[0].tolist() == [1, 2, 3, 4] for burst in bursts)
        assert (bursts[0].is_local, bursts[-1].is_local) == (True, False)
        with connect(process.address) as other:
            check_adder(other.prepare(adder()), mode="burst")


def test_a_request_too_long_for_the_queue_moves_to_the_stream(device, monkeypatch):
    monkeypatch.setattr(local_burst_server, "_QUEUE_BYTES", 64)
    prepared = device.prepare(adder())
    check_adder(prepared, mode="burst")
    with pytest.raises(NoLocalBurst, match="the queue has 16"):
        check_adder(prepared, mode="local_burst")


def test_the_driver_and_the_client_both_work_on_the_shared_memory():
    shared = []

    class Watching(ReferenceDriver):
        def prepare(self, model):
            run = super().prepare(model).run
            return Runs(lambda inputs: shared.append(is_shared(inputs[0])) or run(inputs))

    with Server(Watching()) as server, connect(server.address) as device:
        with device.prepare(adder()).open_burst() as burst:
            (first,) = burst.run()
            burst.inputs[0][...] = 10
            burst.run()
            assert all(map(is_shared, (burst.inputs[0], first)))
        assert shared == [True, True]
        assert first.tolist() == [10, 11, 12, 13]  # The next run's, and still there after close.


@pytest.mark.parametrize("mode", BURSTS)
def test_an_open_burst_grows_its_outputs_and_keeps_its_inputs(device, mode):
    with device.prepare(tiling()).open_burst([[1, 2], [1]], mode) as burst:
        x, times = burst.inputs
        for count in (1, 5000, 2):
            x[0], times[0] = count, count
            assert burst.run(measure=True)[0].tolist() == [count, 2] * count
            assert burst.outputs.timing.time_in_driver is not None
    with pytest.raises(BadInput, match="the burst is closed"):
        burst.run()


def test_an_open_burst_needs_shapes_and_a_mode_of_bursts(device):
    prepared = device.prepare(negation())
    with pytest.raises(InvalidRequest, match=r"input 0 is \[\?\], so open_burst needs inputs"):
        prepared.open_burst()
    with pytest.raises(BadInput, match="the mode is 'sync', must be one of burst"):
        prepared.open_burst([[1]], "sync")


def test_an_open_burst_ends_with_its_model_or_when_it_is_dropped(server, device):
    prepared = device.prepare(adder())
    kept = prepared.open_burst()
    prepared.open_burst().run()
    eventually(lambda: server.usage()["bursts"] == 1)
    prepared.close()
    eventually(lambda: set(held(server)) == {"sessions"})
    with pytest.raises(BadInput, match="closed"):
        kept.run()


def test_bursts_leak_no_descriptors(server, device):
    def use():
        with device.prepare(negation()) as prepared:
            for size in (1, 5000, 2):
                prepared.execute([np.ones(size)], "local_burst")
        eventually(lambda: set(held(server)) == {"sessions"})

    use()
    before = open_descriptors()
    with no_collector():
        for _ in range(20):
            use()
        eventually(lambda: len(os.listdir("/proc/self/fd")) < before + 10)


@pytest.mark.parametrize("mode", MODES)
def test_closing_a_device_leaves_no_socket_or_thread(monkeypatch, mode):
    monkeypatch.setattr(pools, "_CALL_BYTES", MIB)  # So that reading a pool cancels calls.

    def use():
        with connect(process.address) as device:
            check_adder(device.prepare(adder(MIB)), MIB, mode)

    with hal_server() as process:
        use()
        descriptors, threads = open_descriptors(), threading.active_count()
        for _ in range(8):
            use()
        eventually(lambda: open_descriptors() < descriptors + 4)
        eventually(lambda: threading.active_count() < threads + 4)


@pytest.mark.parametrize("mode", BURSTS)
def test_an_execution_that_timed_out_cannot_write_into_a_later_ones_outputs(mode):
    late = threading.Event()

    class Slow(ReferenceDriver):
        def prepare(self, model):
            def run(inputs):
                first = inputs[0].copy()
                assert first[0] or late.wait(60)
                return [first]

            return Runs(run)

    with Server(Slow(), threads=2) as server, connect(server.address, timeout=2) as device:
        burst = device.prepare(adder()).open_burst(mode=mode)
        with pytest.raises(CallTimeout):
            burst.run()
        burst.inputs[0][...] = 7
        (output,) = burst.run()
        late.set()
        eventually(lambda: server.usage()["bursts"] == 1)
        assert output.tolist() == [7] * 4


def test_a_device_that_dies_is_unreachable():
    with hal_server("--fault", "crash") as process, connect(process.address) as device:
        prepared = device.prepare(adder())
        for _ in range(2):
            with pytest.raises(Unreachable):
                check_adder(prepared, mode="local_burst")


@pytest.mark.parametrize("mode", MODES)
def test_each_execution_has_its_own_inputs_and_outputs(device, mode):
    """Whatever changes between calls, and whatever is kept for those that repeat."""
    prepared = device.prepare(negation())
    large = np.arange(2 * MIB, dtype=np.float32)
    small = [large[:4], large[4:8], large[:8:2], large[:5], large[:5].astype(">f8"), [1, 2]]
    inputs = [*small, large[:MIB], large[MIB:], large[::2], large[1::2], large[:4]]
    outputs = [prepared.execute([x], mode)[0] for x in inputs]
    for x, y in zip(inputs, outputs, strict=True):
        np.testing.assert_array_equal(y, -np.asarray(x))
        assert y.flags.writeable
        assert not is_shared(y)


@pytest.mark.parametrize("mode", MODES)
def test_inputs_are_checked_after_a_good_execution_too(device, mode):
    prepared, x = device.prepare(adder()), np.ones(4, np.float32)
    prepared.execute([x], mode)
    for wrong in ([x[:3]], [x, x], [], x.reshape(1, 4), [x.astype(complex)], [x.reshape(1, 4)]):
        with pytest.raises(InvalidRequest):
            prepared.execute(wrong, mode)


@pytest.mark.parametrize("mode", MODES)
def test_threads_with_different_shapes_share_a_model(server, device, mode):
    prepared = device.prepare(negation())

    def work(number):
        x = np.full((3, MIB, MIB)[number % 3], number, np.float32)
        return np.array_equal(prepared.execute([x], mode)[0], -x)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(24)))
    prepared.close()
    eventually(lambda: set(held(server)) == {"sessions"})


def test_pools_are_kept_only_for_a_shape_that_repeats(server, device):
    prepared, kept = device.prepare(negation()), []
    for size in (MIB, MIB, MIB, 2 * MIB, 4, 4):
        prepared.execute([np.ones(size, np.float32)])
        kept.append(server.usage()["pools"])
    assert kept == [0, 2, 2, 0, 0, 0]
