"""The same-host burst: the checks of every execution mode, and those of its socket and memfds."""

import os
import select
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace
from typing import Any

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks, each_name, each_of, few, spots
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import expect_correct, expect_insufficient
from nnhal.client.vts.harness.outcomes import Basis, Failed, expect, expecting_invalid
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.harness.trial import Layout
from nnhal.client.vts.v1_0 import request_mutations, robustness
from nnhal.client.vts.v1_2 import dynamic_shape
from nnhal.client.vts.v1_2.burst import INPUTS, BurstSession, expect_error
from nnhal.client.vts.v1_2.proxy import proxy_of
from nnhal.common.model.replies import Mode
from nnhal.common.support.errors import CallTimeout, NoLocalBurst, TransportError
from nnhal.common.support.shared_memory import SharedPool, close_all, receive_packet
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.stubs.types_pb2 import Memory
from nnhal.hal_v1_2.burst.client import Burst, BurstCall, require_configured
from nnhal.hal_v1_2.burst.local_client import LocalBurst, connect_to, take_up
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstClientMessage

checks = Checks("burst")
_MODE = Mode.LOCAL_BURST


@checks.per_case("local/execute", Basis.PROTOCOL, spots, is_sample=True)
def case_gives_its_outputs(device: DeviceUnderTest, case: Case) -> None:
    """Checks outputs and stray writes. Shared pools can all be read back, the inputs' too."""
    prepared = device.prepared(case)
    first = prepared.verify(case)
    robustness.expect_same(case, first, prepared.verify(case, _MODE), "in a same-host burst")
    for layout in (Layout(mixed=True), Layout(spare=12, stated=True)):
        expect_correct(prepared.run(case, _MODE, 1, layout))
    expect_correct(prepared.run(case, _MODE, register=True))
    if case.outputs[0].values.nbytes > 1:
        expect_insufficient(prepared.run(case, _MODE, 1, Layout(short=True, mixed=True)))


@checks.per_case("local/request", Basis.PROTOCOL, few, is_sample=True)
def broken_requests_are_refused(device: DeviceUnderTest, case: Case) -> None:
    for mutation in request_mutations.MUTATIONS:
        mutation(device.prepared(case), case, _MODE)


@checks.per_case("local/dynamic-shape", Basis.PROTOCOL, few, is_sample=True)
def shapes_are_reported(device: DeviceUnderTest, case: Case) -> None:
    dynamic_shape.shapes_are_reported(device, case, _MODE, 0)


_local = each_of({"": _MODE})


checks.once("local/fresh-inputs", Basis.PROTOCOL, _local)(
    robustness.each_execution_reads_its_inputs
)
checks.once("local/concurrent", Basis.PROTOCOL, _local)(robustness.executions_of_one_model_overlap)
checks.once("local/large-pools", Basis.PROTOCOL, _local)(robustness.pools_of_several_chunks)


def _stand_in(descriptor: int, size: int, keep: object = None) -> SimpleNamespace:
    return SimpleNamespace(descriptor=descriptor, memory=bytes(size), keep=keep)


def _unsealed(good: SharedPool, cleanup: ExitStack) -> SharedPool:
    pool = SharedPool(len(good.memory), seal=False)
    pool.memory[:] = good.memory
    return pool


def _pipe(good: SharedPool, cleanup: ExitStack) -> SimpleNamespace:
    cleanup.callback(close_all, ends := os.pipe())
    return _stand_in(ends[0], len(good.memory))


_BAD_POOLS: dict[str, Callable[[SharedPool, ExitStack], Any]] = {
    "no-seal": _unsealed,
    "a-pipe": _pipe,
    "a-size-past-its-end": lambda good, _: _stand_in(good.descriptor, len(good.memory) + 1, good),
    "no-descriptor": lambda good, _: Memory(size=len(good.memory)),
    "inline-data": lambda good, _: Memory(data=bytes(good.memory)),
}


@checks.once("local/pool", Basis.PROTOCOL, each_name(_BAD_POOLS))
def bad_pool_fails_one_execution(device: DeviceUnderTest, name: str) -> None:
    """Checks that unsafe pools are refused. A mapped pool that is truncated causes SIGBUS."""
    session = BurstSession(device, local=True)
    message, memories = session.message(0), session.burst.memories
    memories[INPUTS] = _BAD_POOLS[name](memories[INPUTS], device.cleanup)
    expect_error(f"a pool with {name.replace('-', ' ')}", session.burst.exchange(message))
    session.verify(1, write=False)


@checks.once("local/length", Basis.PROTOCOL)
def length_must_fit_the_mailbox(device: DeviceUnderTest) -> None:
    session = BurstSession(device, local=True)
    burst: Any = session.burst
    session.verify(0)
    for length in (burst.queue.capacity + 1, 2**64 - 1):
        burst.queue.post(session.message(1).SerializeToString(), length)
        expect_error(f"a message of length {length}", burst.result_of(BurstClientMessage()))
        session.verify(2)


def _offered(device: DeviceUnderTest, model_id: str) -> tuple[BurstCall, Wire]:
    proxy = proxy_of(device)
    proxy.local_burst(model_id).close()  # Ends the check, if there is none to be had.
    call = BurstCall(proxy.link, proxy.configure_burst, prepared_model_id=model_id, local=True)
    device.cleanup.callback(call.close)
    first = call.receive()
    expect(first.HasField("offer"), "the device offered a same-host burst once, but not again")
    return call, first.offer


def _wrong(key: bytes) -> bytes:
    return key[:-1] + bytes([key[-1] ^ 1])


def _expect_no_queue(stranger: socket.socket) -> None:
    with suppress(OSError):
        descriptors = receive_packet(stranger)[1]
        close_all(descriptors)
        expect(not descriptors, "the device gave the queue to a connection with the wrong key")


@checks.once("local/wrong-key", Basis.PROTOCOL)
def wrong_key_gets_nothing(device: DeviceUnderTest) -> None:
    call, offer = _offered(device, probe(device).prepared.id)
    with connect_to(offer, _wrong(offer.key)) as stranger:
        call.send(BurstClientMessage(attach=True))
        reply = call.receive()
        _expect_no_queue(stranger)
    with expecting_invalid("attaching with the wrong key"):
        require_configured(reply)


@checks.once("local/stranger", Basis.PROTOCOL)
def stranger_cannot_take_the_clients_place(device: DeviceUnderTest) -> None:
    made = probe(device)
    call, offer = _offered(device, made.prepared.id)
    with connect_to(offer, offer.key[:-1]) as stranger:
        burst = take_up(call, offer)
        device.cleanup.callback(burst.close)
        _expect_no_queue(stranger)
    expect(burst.is_local, f"after a stranger had connected, {burst.why_not_local}")
    BurstSession(device, made=made, burst=burst).verify(0)


@checks.once("local/declined-offer", Basis.PROTOCOL)
def declined_offer_leaves_the_stream(device: DeviceUnderTest) -> None:
    made = probe(device)
    call, offer = _offered(device, made.prepared.id)
    call.send(BurstClientMessage(attach=False))
    require_configured(call.receive())
    BurstSession(device, made=made, burst=Burst(call)).verify(0)
    with suppress(NoLocalBurst), connect_to(offer, offer.key):
        raise Failed("the device still listens on the socket of an offer that was declined")


def _attached(device: DeviceUnderTest) -> tuple[BurstCall, LocalBurst]:
    made = probe(device)
    call, offer = _offered(device, made.prepared.id)
    burst = take_up(call, offer)
    if not isinstance(burst, LocalBurst):
        raise Failed(f"a second same-host burst could not be had: {burst.why_not_local}")
    BurstSession(device, made=made, burst=burst).verify(0)
    return call, burst


@checks.once("local/ends-with-stream", Basis.PROTOCOL)
def socket_closes_with_the_call(device: DeviceUnderTest) -> None:
    """Checks that a burst does not outlive its gRPC call, which a failed keepalive may end."""
    call, burst = _attached(device)
    with closing(burst):
        call.close()
        poll = select.poll()
        poll.register(burst.queue.connection, select.POLLIN)
        is_closed = poll.poll(1000 * min(call.link.timeout, 3600))
        expect(is_closed, "the burst's call has ended, but the device keeps its socket open")


@checks.once("local/ends-with-socket", Basis.PROTOCOL)
def call_ends_with_the_socket(device: DeviceUnderTest) -> None:
    call, burst = _attached(device)
    burst.queue.hang_up()
    try:
        call.receive()
    except CallTimeout:
        raise Failed("the burst's socket is closed, but the device keeps its call open") from None
    except TransportError:
        device.proxy.status()  # It was the call that ended, and not the device.
    else:
        raise Failed("the device sent a message on the stream of a same-host burst")
