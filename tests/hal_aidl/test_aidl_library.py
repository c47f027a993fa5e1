"""The library finds an AIDL device by itself, and has a reusable execution on every version."""

import numpy as np
import pytest

from nnhal.client import ModelBuilder, connect
from nnhal.common import BadInput, InvalidModel, InvalidRequest, MissedDeadline, Version
from nnhal.server import Server
from tests.server.served import adder, check_adder, eventually, held
from tests.support import named

LARGE = 1 << 20  # Floats, which need registered pools.


@pytest.fixture(scope="module")
def server():
    with Server(version="aidl4") as server:
        yield server


@pytest.fixture
def device(server):
    with connect(server.address) as device:
        yield device
    eventually(lambda: not held(server))


@pytest.mark.parametrize("version", ["aidl1", "aidl2", "aidl3", "aidl4"])
def test_the_version_is_found_and_no_other_is_served(version):
    with Server(version=version) as server, connect(server.address) as device:
        assert device.versions == [device.info().version] == [Version.parse(version)]
        check_adder(device.prepare(adder()))
        with pytest.raises(BadInput, match=f"serves HAL {version}, not 1.3"):
            connect(server.address, "1.3")


def test_a_client_may_keep_to_an_earlier_version(server):
    with connect(server.address, "aidl1") as device:
        check_adder(device.prepare(adder()), mode="reusable")
        assert "reusable_executions" not in held(server)
        with pytest.raises(InvalidModel, match="needs HAL aidl2"):
            device.prepare(named("pack_float16_one_tensor").model)


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize(
    "mode", [None, "sync", "burst", "stream_burst", "local_burst", "fenced", "reusable"]
)
def test_each_mode_gives_the_result_and_leaves_nothing(server, device, mode, size):
    with device.prepare(adder(size)) as prepared:
        for value in range(3):
            outputs = prepared.execute([np.full(size, value, np.float32)], mode, value == 1)
            np.testing.assert_array_equal(outputs[0], np.arange(size) + value)
            assert (outputs.timing.time_in_driver is not None) == (value == 1)
    eventually(lambda: set(held(server)) == {"sessions"})


def test_there_is_no_async_mode(device):
    with pytest.raises(BadInput, match="HAL aidl4 has no async execution; use sync"):
        check_adder(device.prepare(adder()), mode="async")


@pytest.mark.parametrize("mode", ["burst", "stream_burst", "reusable"])
def test_a_burst_takes_deadlines_and_device_buffers(device, mode):
    prepared = device.prepare(adder())
    kept = device.allocate([(prepared, 0)], [(prepared, 0)])
    prepared.execute([np.ones(4)], mode, outputs=[kept], deadline=60)
    assert prepared.execute([kept], mode)[0].tolist() == [1, 3, 5, 7]
    with pytest.raises(MissedDeadline):
        prepared.execute([np.ones(4)], mode, deadline=0)
    check_adder(prepared, mode=mode)
    with pytest.raises(BadInput, match="in shared memory"):
        prepared.execute([kept], "local_burst")


def test_a_burst_falls_back_to_iburst():
    with Server(version="aidl1", quirks=["no-local-burst"]) as server, connect(server.address) as d:
        with d.prepare(adder()).open_burst([np.ones(4)]) as burst:
            assert (burst.run()[0].tolist(), burst.is_local) == ([1, 2, 3, 4], False)
            assert held(server)["burst_objects"] == 1
        assert "burst_objects" not in held(server)


@pytest.mark.parametrize("version", ["1.0", "1.2", "1.3", "aidl3", "aidl4"])
def test_a_reusable_execution_runs_on_new_inputs(version):
    with Server(version=version) as server, connect(server.address) as device:
        prepared = device.prepare(adder())
        execution = prepared.create_reusable_execution()
        first = execution.run()
        execution.inputs[0][...] = 10
        assert execution.run()[0].tolist() == [10, 11, 12, 13]
        assert execution.run([[1, 1, 1, 1]])[0].tolist() == [1, 2, 3, 4]
        assert first[0].tolist() == [0, 1, 2, 3]
        assert held(server).get("reusable_executions") == (1 if version == "aidl4" else None)
        with pytest.raises(MissedDeadline if version >= "1.3" else BadInput):
            execution.run(deadline=0)
        assert execution.run()[0].tolist() == [1, 2, 3, 4]
        prepared.close()
        eventually(lambda: set(held(server)) == {"sessions"})
        with pytest.raises(BadInput, match="closed"):
            execution.run()


def test_a_reusable_execution_keeps_its_shapes_and_buffers(device):
    builder = ModelBuilder()
    x, y = builder.input((None,)), builder.input((None,))
    prepared = device.prepare(builder.finish(builder.add(x, y)))
    kept = device.allocate([(prepared, 1)])
    kept.copy_from([1, 2])
    with pytest.raises(InvalidRequest, match="create_reusable_execution needs inputs"):
        prepared.create_reusable_execution()
    with prepared.create_reusable_execution([[0, 0], kept], measure=True) as execution:
        assert execution.run().timing.time_on_device is not None
        kept.copy_from([3, 4])
        assert execution.run([[1, 1], kept])[0].tolist() == [4, 5]
        with pytest.raises(InvalidRequest, match=r"shape \[3\], but .* shape \[2\]"):
            execution.run([[7, 7, 7], kept])
        with pytest.raises(InvalidRequest, match="created with the device buffer"):
            execution.run([[7, 7], [1, 1]])
        assert execution.run()[0].tolist() == [4, 5]


@pytest.mark.parametrize("mode", ["sync", "stream_burst", "reusable"])
def test_an_output_of_unknown_size_is_given_more_room(device, mode):
    builder = ModelBuilder()
    x, repeats = builder.input((2,)), builder.input((1,), np.int32)
    prepared = device.prepare(builder.finish(builder.tile(x, repeats)))
    for count in (3, 5000):
        assert prepared.execute([[1, 2], [count]], mode)[0].tolist() == [1, 2] * count


def test_a_cache_is_saved_and_loaded(device):
    cache = device.prepare(adder(), cache_token=bytes(32)).cache
    check_adder(device.prepare_from_cache(adder(), cache))
