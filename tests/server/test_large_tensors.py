from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder, connect
from nnhal.client.library.connection import Connection
from nnhal.common import OperandLifeTime
from nnhal.hal_v1_0.servicers import HostServicer
from nnhal.hal_v1_0.transport import pools
from nnhal.server import Limits, Server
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
    """One that takes no more in a message than gRPC does by default."""
    with Server(limits=Limits(message_bytes=4 * MIB)) as server:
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
