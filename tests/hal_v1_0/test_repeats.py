"""An execution that is like the last takes a short cut, which must change no answer."""

from contextlib import closing

import numpy as np
import pytest

from nnhal.client import Mode, ModelBuilder, Spec, connect
from nnhal.client.library.connection import Connection
from nnhal.common import ErrorStatus, GeneralFailure
from nnhal.hal_v1_0.repeats import Repeat
from nnhal.hal_v1_0.stubs.types_pb2 import Request
from nnhal.hal_v1_0.transport import pools
from nnhal.hal_v1_0.transport.message_template import Stencil
from nnhal.server import Server
from nnhal.server.versions import installed_versions
from tests.server.served import adder, eventually, held

WAYS = [
    (str(version), mode)
    for version in installed_versions()
    for mode in ("async", "sync", "stream_burst", "local_burst")
    if mode == "async" or str(version) >= "1.2"
]
each_way = pytest.mark.parametrize(("version", "mode"), WAYS)


@pytest.fixture(scope="module")
def server():
    with Server(version=installed_versions()[-1]) as server:
        yield server


@pytest.fixture
def repeats(monkeypatch):
    """An entry for each execution that the server has taken for a repeat."""
    seen, run = [], Repeat.run
    monkeypatch.setattr(Repeat, "run", lambda *given: seen.append(1) or run(*given))
    return seen


def request(data=bytes(16), offset=0, **output_pool):
    return Request(
        inputs=[{"location": {"length": 16}}],
        outputs=[{"location": {"pool_index": 1, "offset": offset, "length": 16}}],
        pools=[{"data": data}, output_pool or {"size": 24}],
    )


@pytest.mark.parametrize("data", [b"\x0a", b"\x0a\x01\x0a", bytes(200), bytes(range(256)) * 70])
def test_a_stencil_finds_bytes_that_look_like_their_surroundings(data):
    def message(first, second):
        return Request(pools=[{"data": first}, {"data": b""}, {"size": 10}, {"data": second}])

    stencil, other = Stencil(message(data, data)), [data[::-1], b"\x1a" * len(data)]
    assert stencil.fill(other) == message(*other)
    assert stencil.match(message(*other).SerializeToString()) == other
    assert stencil.match(message(data + b"0", data[1:]).SerializeToString()) is None


def test_a_stencil_matches_no_message_with_another_byte_outside_its_holes():
    whole, stencil = request(b"\xee" * 16).SerializeToString(), Stencil(request())
    for at, byte in enumerate(whole):
        changed = whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :]
        assert (stencil.match(changed) is None) == (byte != 0xEE)


@each_way
def test_every_repeat_reads_its_own_inputs(server, repeats, version, mode):
    with connect(server.address, version) as device:
        prepared = device.prepare(adder())
        outputs = [prepared.execute([np.full(4, n, np.float32)], mode)[0] for n in range(8)]
    assert [y.tolist() for y in outputs] == [[n, n + 1, n + 2, n + 3] for n in range(8)]
    assert len(repeats) >= 5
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
def test_a_repeat_keeps_the_rules_of_pools(server, version, mode):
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
