"""What getSupportedOperations validated is not validated again, unless it can have changed."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.client.library.connection import Connection
from nnhal.common import ErrorStatus, OperandLifeTime
from nnhal.hal_v1_0.transport.pools import write_pool
from nnhal.server import ReferenceDriver, Server


class Watching(ReferenceDriver):
    def why_unsupported(self, node):
        self.nodes.append(node)


@pytest.fixture
def device():
    driver = Watching()
    driver.nodes = []
    with Server(driver) as server, closing(Connection(server.address)) as connection:
        yield connection.proxy(), driver.nodes, server


def model():
    builder = ModelBuilder()
    made = builder.finish(builder.add(builder.input((2,)), np.ones(2, np.float32)))
    pooled = (
        replace(each, lifetime=OperandLifeTime.CONSTANT_REFERENCE) if each.value else each
        for each in made.operands
    )
    return replace(made, operands=tuple(pooled))


def test_a_small_model_is_validated_once_and_counted_only_when_prepared(device):
    proxy, nodes, server = device
    with proxy.sent_model(model()) as wire:
        proxy.supported_operations(wire)
        assert server.usage()["memory_bytes"] == 0
        first = proxy.prepare(wire)
        one = server.usage()["memory_bytes"]
        second = proxy.prepare(wire)
    assert first.status is second.status is ErrorStatus.NONE
    assert nodes[0] is nodes[1] is not nodes[2]
    assert server.usage()["memory_bytes"] == 2 * one > 0


def test_an_invalid_model_is_refused_in_the_same_words_by_both_calls(device):
    proxy = device[0]
    with proxy.sent_model(replace(model(), output_indexes=(0,))) as wire:
        asked, prepared = proxy.supported_operations(wire), proxy.prepare(wire)
    assert asked.status is prepared.status is prepared.launch is ErrorStatus.INVALID_ARGUMENT
    assert asked.message == prepared.message != ""


def test_a_registered_pool_is_read_again(device):
    proxy, nodes, _ = device
    with proxy.sent_model(model(), register=True) as wire:
        proxy.supported_operations(wire)
        write_pool(proxy.link, wire.pools[0].pool_id, np.float32([3, 4]).tobytes())
        proxy.prepare(wire)
    assert [node["y"].data.tolist() for node in nodes] == [[1, 1], [3, 4]]
