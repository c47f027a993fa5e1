"""Requests of one layout share an execution on the device, which must change no answer."""

from contextlib import closing

import numpy as np
import pytest

from nnhal.client import Mode, ModelBuilder, Spec, connect
from nnhal.client.library.connection import Connection
from nnhal.common import ErrorStatus, GeneralFailure, Version
from nnhal.common.hosting.execution import Execution
from nnhal.hal_v1_0.stubs.types_pb2 import Request
from nnhal.hal_v1_0.transport import pools
from nnhal.server import Limits, Server
from nnhal.server.versions import versions_up_to
from tests.server.served import adder, check_adder, eventually, held

WAYS = [
    (str(version), mode)
    for version in versions_up_to(Version.V1_3)
    for mode in ("async", "sync", "stream_burst", "local_burst")
    if mode == "async" or str(version) >= "1.2"
]
each_way = pytest.mark.parametrize(("version", "mode"), WAYS)


@pytest.fixture(scope="module")
def server():
    with Server(version=versions_up_to(Version.V1_3)[-1]) as server:
        yield server


@pytest.fixture
def made(monkeypatch):
    """An entry for each execution that the server has made."""
    seen, init = [], Execution.__init__
    monkeypatch.setattr(Execution, "__init__", lambda *given: seen.append(1) or init(*given))
    return seen


def request(data=bytes(16), offset=0, **output_pool):
    return Request(
        inputs=[{"location": {"length": 16}}],
        outputs=[{"location": {"pool_index": 1, "offset": offset, "length": 16}}],
        pools=[{"data": data}, output_pool or {"size": 24}],
    )


@each_way
def test_one_execution_serves_a_layout_and_reads_each_calls_inputs(server, made, version, mode):
    with connect(server.address, version) as device:
        prepared = device.prepare(adder())
        outputs = [prepared.execute([np.full(4, n, np.float32)], mode)[0] for n in range(8)]
    assert [y.tolist() for y in outputs] == [[n, n + 1, n + 2, n + 3] for n in range(8)]
    assert len(made) == 1
    eventually(lambda: not held(server))


@pytest.mark.parametrize(("version", "mode"), [way for way in WAYS if way[0] >= "1.2"])
def test_inputs_that_are_copied_are_copied_again_and_shapes_may_change(server, version, mode):
    builder = ModelBuilder()
    chosen = builder.select(builder.input((2,), bool), np.float32([1, 2]), np.float32([3, 4]))
    tiled = builder.tile(chosen, multiples=builder.input((1,), "i4"), out=Spec(shape=(None,)))
    with connect(server.address, version) as device:
        prepared = device.prepare(builder.finish(tiled))
        for times in (1, 1, 1, 2, 2, -1, 2, 1, 3, 3):
            inputs = [np.array([times == 1, True]), np.int32([times])]
            if times < 0:
                with pytest.raises(GeneralFailure, match="TILE"):
                    prepared.execute(inputs, mode)
                continue
            for measure in (False, False, times == 3):
                outputs = prepared.execute(inputs, mode, measure)
                assert outputs[0].tolist() == [1 if times == 1 else 3, 2] * times
                assert (outputs.timing.time_in_driver is not None) == measure


@pytest.mark.parametrize(("version", "mode"), [way for way in WAYS if "burst" not in way[1]])
def test_a_kept_execution_follows_the_rules_of_pools(server, version, mode):
    with closing(Connection(server.address)) as connection:
        proxy = connection.proxy(version)
        with proxy.sent_model(adder()) as wire:
            model_id = proxy.prepare(wire).model_id
        execute = proxy.runner(model_id, Mode(mode)).execute
        values = np.arange(4, dtype=np.float32).tobytes()
        for offset in (4, 4, 4, 8, 8, 8, 4):
            whole = bytes(offset) + values + bytes(8 - offset)
            assert execute(request(offset=offset)).pools == {1: whole}
        for _ in range(3):
            assert execute(request(offset=12)).status is ErrorStatus.INVALID_ARGUMENT
        for guard in (b"a", b"b", b"c", b"d"):
            message = request()
            message.pools[1].data = guard * 24
            assert execute(message).pools == {1: values + guard * 8}
        pool_id = pools.register_pool(connection.link, 16)
        for _ in range(3):
            execute(request(pool_id=pool_id)).check()
        pools.release(connection.link, pool_id)
        assert execute(request(pool_id=pool_id)).status is ErrorStatus.INVALID_ARGUMENT
        for _ in range(3):
            execute(request()).check()
        pools.release(connection.link, model_id)
        assert execute(request()).status is ErrorStatus.INVALID_ARGUMENT


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_kept_execution_counts_against_the_memory_limit(server, mode):
    size = 4096
    with connect(server.address) as device:
        with device.prepare(adder(size)) as prepared:
            before = server.usage()["memory_bytes"]
            check_adder(prepared, size, mode)
            eventually(lambda: server.usage()["memory_bytes"] > before + 2 * 4 * size)
        eventually(lambda: set(held(server)) == {"sessions"})


def test_an_execution_that_cannot_be_kept_still_runs(made):
    with Server() as server, connect(server.address) as device:
        prepared = device.prepare(adder())
        needed = server.usage()["memory_bytes"]
    limits = Limits(memory_bytes=needed + 2048, execution_bytes=2048)
    with Server(limits=limits) as server, connect(server.address) as device:
        prepared = device.prepare(adder())
        for _ in range(3):
            check_adder(prepared)
        eventually(lambda: server.usage()["memory_bytes"] == needed)
    assert len(made) == 3


def test_an_execution_is_not_shared_between_versions(server):
    """Before 1.2, a request must give every extent of an output."""
    builder = ModelBuilder()
    model = builder.finish(builder.floor(builder.input((4,)), out=Spec(shape=(None,))))
    with closing(Connection(server.address)) as connection:
        newer, older = connection.proxy("1.2"), connection.proxy("1.0")
        with newer.sent_model(model) as wire:
            wire.operands[wire.output_indexes[0]].dimensions[:] = [0]
            model_id = newer.prepare(wire).model_id
        newer.execute(model_id, request(), Mode.ASYNC, 0).check()
        assert "before HAL 1.2" in older.execute(model_id, request(), Mode.ASYNC, 0).message
