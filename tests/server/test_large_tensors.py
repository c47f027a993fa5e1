import socket
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder, connect
from nnhal.client.library.connection import Connection
from nnhal.common import OperandLifeTime
from nnhal.common.support.shared_memory import SharedPool, boot_id
from nnhal.hal_v1_0 import servicers
from nnhal.hal_v1_0.servicers import HostServicer
from nnhal.hal_v1_0.stubs.host_pb2 import PoolChunk
from nnhal.hal_v1_0.transport import pools, sharing
from nnhal.hal_v1_0.transport.chunks import parse_chunk
from nnhal.server import Limits, Server
from tests.programs import hal_vts
from tests.server.served import MIB, adder, check_adder, eventually, held


@pytest.fixture
def calls(monkeypatch):
    """How often each of the pool methods is called."""
    counts = Counter()

    def count(name, method):
        def counting(*arguments):
            counts[name] += 1
            return method(*arguments)

        monkeypatch.setattr(HostServicer, name, counting)

    for name in ("registerPool", "writePool", "readPool"):
        count(name, getattr(HostServicer, name))
    return counts


@pytest.fixture
def server(calls):
    """One that takes no more in a message than gRPC does by default, and shares no memory."""
    with Server(limits=Limits(message_bytes=4 * MIB, local_bursts=0)) as server:
        yield server


@pytest.mark.parametrize(("size", "reads"), [(2 * MIB, 1), (4 * MIB, 2), (4 * MIB + 1, 3)])
def test_a_pool_moves_in_calls_that_each_have_a_timeout(server, calls, monkeypatch, size, reads):
    monkeypatch.setattr(pools, "_CALL_BYTES", 2 * MIB)
    data = np.random.default_rng(0).bytes(size)
    with closing(Connection(server.address)) as connection:
        pool = pools.register_pool(connection.link, size)
        pools.write_pool(connection.link, pool, data)
        assert pools.read_pool(connection.link, pool) == data
    assert calls["writePool"] == calls["readPool"] == reads


def test_weights_are_sent_once_and_then_freed(server, calls):
    model = adder(2 * MIB)
    with connect(server.address) as device:
        assert device.declined(model) == {}
        prepared = device.prepare(model)
        assert (calls["writePool"], server.usage()["pools"]) == (1, 0)
        check_adder(prepared, 2 * MIB)
        assert calls["writePool"] == 2
        device.declined(model)
        check_adder(device.prepare(adder()))
        assert server.usage()["pools"] == 0


def test_large_operand_values_go_in_a_pool(server):
    model, copied = adder(2 * MIB), OperandLifeTime.CONSTANT_COPY
    operands = tuple(replace(o, lifetime=copied) if o.value else o for o in model.operands)
    with connect(server.address) as device:
        check_adder(device.prepare(replace(model, operands=operands)), 2 * MIB)


@pytest.mark.parametrize("mode", ["sync", "stream_burst"])
def test_many_small_arguments_share_pools(server, calls, mode):
    builder, sizes = ModelBuilder(), range(5001, 5301)
    model = builder.finish(*[builder.neg(builder.input((size,))) for size in sizes])
    inputs = [np.arange(size, dtype=np.float32) + size for size in sizes]
    with connect(server.address) as device:
        outputs = device.prepare(model).execute(inputs, mode)
    assert all(np.array_equal(y, -x) for x, y in zip(inputs, outputs, strict=True))
    assert calls["registerPool"] == 2


def test_a_large_cache_comes_back_and_loads(server):
    model = adder(2 * MIB)
    with connect(server.address) as device:
        cache = device.prepare(model, cache_token=bytes(32)).cache
        check_adder(device.prepare_from_cache(model, cache), 2 * MIB)
    eventually(lambda: not held(server))


@pytest.mark.parametrize("extra", [0, 4, 9])
def test_data_that_looks_like_a_chunks_header_is_still_data(extra):
    header = PoolChunk(data=bytes(MIB)).SerializeToString()[:-MIB]
    sent = PoolChunk(pool_id="p", offset=7, data=(bytes(9) + header)[9 + 4 - extra :] + bytes(MIB))
    chunk = parse_chunk(PoolChunk, sent.SerializeToString())
    assert (chunk.pool_id, chunk.offset, bytes(chunk.data)) == ("p", 7, sent.data)


on_linux = pytest.mark.skipif(not boot_id(), reason="sharing memory needs Linux")


@on_linux
@pytest.mark.parametrize("mode", ["sync", "async", "stream_burst", "fenced"])
def test_large_arrays_on_one_host_are_shared_and_results_are_the_callers_own(calls, mode):
    builder = ModelBuilder()
    model = builder.finish(builder.neg(builder.input((MIB,))))
    inputs = np.random.default_rng(0).random((4, MIB), np.float32)
    with Server(version="1.3") as server:
        with connect(server.address) as device:
            prepared = device.prepare(model)
            outputs = [prepared.execute([x], mode)[0] for x in inputs]
        eventually(lambda: not held(server))
    assert np.array_equal(outputs, -inputs)
    assert (calls["writePool"], calls["readPool"]) == (0, 0)


def _send(name, key, pool):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
        connection.connect(f"\0nnhal-pool-{name}")
        socket.send_fds(connection, [key], [pool.descriptor])


@on_linux
def test_a_client_takes_only_the_memory_that_comes_with_its_key():
    with sharing.PoolInbox() as inbox:
        name, key = inbox.sharing.values()
        wrong, right = SharedPool(4), SharedPool(4)
        right.memory[:] = b"mine"
        _send(name, bytes(32), wrong)
        assert inbox.take(4) is None
        _send(name, bytes(32), wrong)
        _send(name, key, right)
        assert inbox.take(4) == b"mine"


@on_linux
@pytest.mark.parametrize(("seal", "said"), [(False, "not sealed"), (True, "lacks what writePool")])
def test_a_device_that_shares_other_memory_fails(monkeypatch, tmp_path, seal, said):
    def other_memory(caller, size, offer):
        if offer.name:
            _send(offer.name, offer.key, SharedPool(size, seal))

    monkeypatch.setattr(servicers, "shared_pool", other_memory)
    with Server(version="1.0") as server:
        run = hal_vts(tmp_path, "--target", server.address, "--only", "registered-pool")
    assert run.status == 1
    assert said in run.having("failed")[0]["message"]


def test_a_socket_that_cannot_be_reached_gets_an_ordinary_pool():
    with Server() as server, closing(Connection(server.address)) as connection:
        for name in ("0" * 32, "../other"):
            pool = pools.register_pool(connection.link, 3, sharing={"name": name, "key": bytes(16)})
            assert pools.read_pool(connection.link, pool) == bytes(3)
