"""How long objects live, and who may use them."""

import time

from nnhal.client.vts.harness.checks import Checks, each_mode
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.outcomes import Basis, expect, expect_refusal, expecting_invalid
from nnhal.client.vts.harness.probes import Probe, probe
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.errors import InvalidArgument
from nnhal.common.model.replies import Mode
from nnhal.hal_v1_0.transport.link import Link
from nnhal.hal_v1_0.transport.pools import (
    read_pool,
    register_pool,
    register_shared_pool,
    release,
    write_pool,
)

checks = Checks("robustness")
_SESSION_END_SECONDS = 5


def _expect_unusable(what: str, prepared: Prepared, made: Probe, mode: Mode) -> None:
    try:
        result = prepared.run(made.case(), mode).result
    except InvalidArgument:  # A burst is refused as it is configured.
        return
    finally:
        prepared.close_runners()
    expect_refusal(what, result)


@checks.once("released-model", Basis.PROTOCOL, each_mode)
def released_model_is_gone(device: DeviceUnderTest, mode: Mode) -> None:
    made = probe(device)
    made.prepared.verify(made.case(), mode)
    made.prepared.close_runners()
    release(device.proxy.link, made.prepared.id)
    _expect_unusable("executing a released model", made.prepared, made, mode)


@checks.once("registered-pool", Basis.PROTOCOL)
def pool_holds_its_bytes_until_released(device: DeviceUnderTest) -> None:
    link, data = device.proxy.link, bytes(range(1, 200))
    pool_id = register_pool(link, len(data) + 3)
    write_pool(link, pool_id, data)
    expect(read_pool(link, pool_id) == data + bytes(3), "a pool does not read back as written")
    with expecting_invalid("writing past a pool's end"):
        write_pool(link, pool_id, data * 2)
    release(link, pool_id)
    with expecting_invalid("reading a released pool"):
        read_pool(link, pool_id)
    _expect_shared_pool_is_the_pool(link, data)


def _expect_shared_pool_is_the_pool(link: Link, data: bytes) -> None:
    """Checks the memory that a device may choose to hand over, since the library then trusts it."""
    pool_id, memory = register_shared_pool(link, len(data))
    if memory:
        write_pool(link, pool_id, data)
        expect(memory == data, "the memory that registerPool shared lacks what writePool wrote")
        memory[:] = data[::-1]
        expect(read_pool(link, pool_id) == memory, "readPool lacks what the shared memory holds")
    release(link, pool_id)


@checks.once("sessions", Basis.PROTOCOL)
def objects_belong_to_their_session(device: DeviceUnderTest) -> None:
    """Checks that only its own session can use a model, and only until the session ends."""
    link = device.proxy.link.sibling()
    device.cleanup.callback(link.end_session)
    link.open_session()
    owner = DeviceUnderTest(type(device.proxy)(link))
    made = probe(owner)
    device.declined = owner.declined
    made.prepared.verify(made.case())
    foreign = Prepared(device.proxy, made.model, made.prepared.id)
    mode = device.proxy.modes[0]
    _expect_unusable("executing another session's model", foreign, made, mode)
    link.end_session()
    deadline = time.monotonic() + _SESSION_END_SECONDS
    while made.prepared.run(made.case(), mode).result.status is ErrorStatus.NONE:
        expect(time.monotonic() < deadline, "a model still executes after its session has ended")
        time.sleep(0.02)
