"""The device's side of a same-host burst, with a client that misbehaves."""

import fcntl
import os
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from nnhal.client import Credentials, connect
from nnhal.client.library.connection import Connection, open_link
from nnhal.common import ErrorStatus, GeneralFailure, InvalidArgument, ProtocolError, Unreachable
from nnhal.common.model.request import DataLocation, RequestArgument
from nnhal.common.support.shared_memory import SharedPool, boot_id, map_sealed
from nnhal.hal_v1_2.burst.client import BurstCall, require_configured
from nnhal.hal_v1_2.burst.local_client import connect_to
from nnhal.hal_v1_2.proxy import Proxy
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstClientMessage, LocalBurstOffer
from nnhal.server import Limits, Server
from tests.server.served import MIB, adder, check_adder, check_serves, eventually, held


def send(burst, request):
    return burst.read_serialized(burst.exchange_serialized(request))


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def client(server):
    with closing(Connection(server.address)) as connection:
        proxy = connection.proxy()
        with proxy.sent_model(adder()) as wire:
            yield SimpleNamespace(proxy=proxy, model_id=proxy.prepare(wire).model_id)


@pytest.fixture
def burst(client):
    with closing(client.proxy.local_burst(client.model_id)) as burst:
        yield burst


def at(pool, offset=0):
    return [RequestArgument(False, DataLocation(pool, offset, 16))]


def floats(pool):
    return np.frombuffer(pool.memory, np.float32).tolist()


def test_no_offer_is_made_without_the_token():
    with Server(credentials=Credentials(token="a-long-random-word")) as server:
        proxy = Proxy(link := open_link(server.address, 10))
        with closing(link), pytest.raises(Unreachable, match="bearer token"):
            proxy.local_burst("any")
        eventually(lambda: not held(server))


def test_no_offer_is_made_for_another_sessions_model(server, client):
    with closing(Connection(server.address)) as other, pytest.raises(InvalidArgument):
        other.proxy().local_burst(client.model_id)


@pytest.mark.parametrize("answer", [None, BurstClientMessage(free_memory=1)])
def test_an_offer_that_is_not_taken_up_leaves_nothing(server, client, answer):
    link, method = client.proxy.link, client.proxy.configure_burst
    with closing(BurstCall(link, method, prepared_model_id=client.model_id, local=True)) as call:
        assert call.receive().HasField("offer")
        if answer:
            call.send(answer)
            with pytest.raises(InvalidArgument, match="must be attach"):
                require_configured(call.receive())
    eventually(lambda: not {"bursts", "local_bursts"} & set(held(server)))


@pytest.mark.parametrize("name", ["", "../" + "a" * 29, "A" * 32, "a" * 32 + "\n"])
def test_a_client_connects_only_to_a_name_of_the_protocols_form(name):
    with pytest.raises(ProtocolError, match="32 hexadecimal digits"):
        connect_to(LocalBurstOffer(boot_id=boot_id(), name=name, key=bytes(32)), b"")


@pytest.mark.parametrize("flag", ["pool_bytes", "memory_bytes"])
def test_shared_pools_count_against_the_limits(flag):
    limits = Limits(**{flag: 6 * MIB, "execution_bytes": 64 * MIB})
    with Server(limits=limits) as server, closing(Connection(server.address)) as connection:
        proxy = connection.proxy()
        with proxy.sent_model(adder()) as wire:
            burst = proxy.local_burst(proxy.prepare(wire).model_id)
        with pytest.raises(GeneralFailure, match=flag.replace("_", "-")):
            send(burst, burst.describe(at(0), at(0, 16), [SharedPool(7 * MIB)])[0]).check()
        for _ in range(4):  # Each takes the place of the last.
            send(burst, burst.describe(at(0), at(0, 16), [SharedPool(4 * MIB)])[0]).check()
        burst.close()


def test_one_memfd_in_two_slots_cannot_hide_an_overlap(burst):
    pool = SharedPool(32)
    result = send(burst, burst.describe(at(0), at(1, 8), [pool, pool])[0])
    assert (result.status, result.message) == (
        ErrorStatus.INVALID_ARGUMENT,
        "output 0 overlaps input 0",
    )


def test_nor_can_one_memfd_that_is_given_with_two_sizes(burst):
    pool = SharedPool(64)
    half = SimpleNamespace(descriptor=pool.descriptor, memory=pool.memory[:32])
    result = send(burst, burst.describe(at(0), at(1, 8), [pool, half])[0])
    assert (result.status, result.message) == (
        ErrorStatus.INVALID_ARGUMENT,
        "output 0 overlaps input 0",
    )
    send(burst, burst.describe(at(0), at(1, 16), [pool, half])[0]).check()
    assert floats(half) == [0, 0, 0, 0, 0, 1, 2, 3]


def test_a_request_that_repeats_is_checked_against_the_slots_as_they_are_now(burst):
    pools = [SharedPool(16), SharedPool(16)]
    (request, _) = burst.describe(at(0), at(1), pools)
    for _ in range(3):
        send(burst, request).check()
    slot = BurstClientMessage.FromString(request).execute.slots[1]
    for size, status in ((8, ErrorStatus.INVALID_ARGUMENT), (16, ErrorStatus.NONE)):
        burst.free_memory(slot)
        burst.memories[slot] = SharedPool(size)
        assert send(burst, request).status is status
    assert floats(burst.memories[slot]) == [0, 1, 2, 3]


def test_a_description_that_changes_under_the_device_is_run_whole_or_refused(burst):
    pool = SharedPool(48)
    good, bad = (burst.describe(at(0), at(0, offset), [pool])[0] for offset in (16, 44))
    send(burst, good).check()
    stop = threading.Event()

    def scribble():
        while not stop.is_set():
            for description in (bad, good):
                burst.queue.outbox[16 : 16 + len(description)] = description
                os.sched_yield()

    (scribbler := threading.Thread(target=scribble)).start()
    try:
        statuses = {send(burst, good).status for _ in range(300)}
    finally:
        stop.set()
        scribbler.join()
    assert statuses <= {ErrorStatus.NONE, ErrorStatus.INVALID_ARGUMENT}
    assert floats(pool) == [0, 0, 0, 0, 0, 1, 2, 3, 0, 0, 0, 0]


def test_bytes_that_are_no_message_end_the_burst_as_on_the_stream(server, burst):
    with pytest.raises(ProtocolError, match=r"INVALID_ARGUMENT.*not a request"):
        send(burst, b"\xff\xff\xff")
    with connect(server.address) as device:
        check_serves(device)


@pytest.mark.parametrize("blocking", [False, True])
def test_a_client_that_fills_its_eventfd_holds_no_thread(server, burst, blocking):
    bell = burst.queue._own_bell
    os.eventfd_write(bell, 2**64 - 2)
    os.set_blocking(bell, blocking)
    burst.queue.post(b"")
    eventually(lambda: bytes(burst.queue._inbox[:1]) == b"\1")
    burst.close()
    eventually(lambda: not {"bursts", "local_bursts"} & set(held(server)))


def test_a_stopping_device_refuses_the_next_execution_and_says_why(server):
    with connect(server.address) as device:
        check_adder(prepared := device.prepare(adder()), mode="local_burst")
        server._gate.activity.is_draining = True
        with pytest.raises(Unreachable, match="shutting down"):
            check_adder(prepared, mode="local_burst")


def test_only_a_writable_sealed_memfd_is_mapped(tmp_path):
    frozen = os.memfd_create("frozen", os.MFD_ALLOW_SEALING)
    os.ftruncate(frozen, 16)
    fcntl.fcntl(frozen, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE)
    good, unsealed = SharedPool(16), SharedPool(16, seal=False)
    with open(tmp_path / "file", "w+b") as file, open(frozen, "rb"):
        file.truncate(16)
        for descriptor, size, cause in [
            (file.fileno(), 16, "not a memfd|not sealed"),
            (unsealed.descriptor, 16, "not sealed"),
            (frozen, 16, "not writable"),
            (good.descriptor, 17, "from 1 to its memfd's 16"),
            (good.descriptor, 0, "from 1 to its memfd's 16"),
        ]:
            with pytest.raises(ValueError, match=cause):
                map_sealed(descriptor, size)
    with pytest.raises(PermissionError):
        os.ftruncate(good.descriptor, 0)
