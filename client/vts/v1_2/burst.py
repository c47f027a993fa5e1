"""A burst's slots, and its answers to broken messages: on the stream and in shared memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nnhal.client.vts.harness.checks import Checks, Ways, each_name, one_way
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import Observation, expect_bare_error, expect_correct
from nnhal.client.vts.harness.outcomes import (
    REFUSALS,
    Basis,
    expect,
    expect_status,
    expecting_invalid,
)
from nnhal.client.vts.harness.probes import Probe, probe
from nnhal.client.vts.harness.trial import Layout, Trial
from nnhal.client.vts.v1_2.proxy import proxy_of
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.support.shared_memory import SharedPool
from nnhal.hal_v1_0.convert import Wire, write_arguments
from nnhal.hal_v1_0.stubs.types_pb2 import Memory
from nnhal.hal_v1_2.burst.client import Burst, execute_message
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstClientMessage

checks = Checks("burst")
INPUTS, _OUTPUTS, _INT32_MAX = 7, -3, 2**31 - 1


class BurstSession:
    """A burst on a probe model, whose slots the check controls. Opens both unless given them."""

    def __init__(
        self,
        device: DeviceUnderTest,
        local: bool = False,
        made: Probe | None = None,
        burst: Burst | None = None,
    ) -> None:
        self.probe, proxy = made or probe(device), proxy_of(device)
        self.burst = burst or (proxy.local_burst if local else proxy.burst)(self.probe.prepared.id)
        device.cleanup.callback(self.burst.close)
        self.trial = Trial(self.probe.case(), Layout(), reports_shapes=True)

    def message(self, seed: int, write: bool = True) -> Wire:
        """Returns a request for new inputs. Without `write`, only getMemories delivers them."""
        self.trial = trial = Trial(self.probe.case(seed), Layout(), reports_shapes=True)
        message = execute_message(write_arguments(trial.inputs), write_arguments(trial.outputs), 0)
        request, memories = message.execute, self.burst.memories
        request.slots.extend((INPUTS, _OUTPUTS))
        for index, (slot, pool) in enumerate(zip(request.slots, trial.pools, strict=True)):
            if self.burst.is_local:
                if not write or slot not in memories:
                    memories[slot] = SharedPool(len(pool))
                memories[slot].memory[:] = pool
                continue
            memories[slot] = Memory(data=bytes(pool))
            if write:
                request.writes.add(pool_index=index, data=bytes(pool))
        return message

    def verify(self, seed: int, write: bool = True) -> None:
        self.judge(self.burst.exchange(self.message(seed, write)))

    def judge(self, result: ExecutionResult) -> None:
        index, pools = self.trial.output_pool, result.pools
        if self.burst.is_local:
            pools = {index: self.burst.memories[_OUTPUTS].memory}
        returned = len(pools.get(index, b"")) == len(self.trial.pools[index])
        expect(returned or result.status, "the pool with the output did not come back whole")
        seen = {index: pools[index]} if returned else {}
        model, version = self.probe.model, self.probe.prepared.proxy.version
        expect_correct(Observation(model, self.trial, result, seen, False, True, version))


def expect_error(text: str, result: ExecutionResult) -> None:
    what = f"with {text}, the burst"
    expect_status(what, result, *REFUSALS)
    expect_bare_error(what, result)


_BROKEN: dict[str, Callable[[Wire], object]] = {
    "empty-message": lambda m: m.Clear(),
    "empty-request": lambda m: m.execute.Clear(),
    "second-configure": lambda m: setattr(m.configure, "prepared_model_id", "?"),
    "stray-attach": lambda m: setattr(m, "attach", True),
    "stray-memories": lambda m: m.memories.memories.add(size=4),
    "missing-slot": lambda m: m.execute.slots.pop(),
    "unknown-slot": lambda m: m.execute.slots.__setitem__(0, _INT32_MAX),
    "extra-unknown-slot": lambda m: m.execute.slots.append(_INT32_MAX),
    "write-to-no-pool": lambda m: m.execute.writes.add(pool_index=2, data=b"\0"),
    "write-past-the-end": lambda m: m.execute.writes.add(offset=2**32 - 1, data=b"\0\0"),
}
_BAD_ANSWERS: dict[str, dict[str, Any]] = {
    "error": {"memories": {"status": ErrorStatus.INVALID_ARGUMENT}},
    "none": {"memories": {}},
    "too-many": {"memories": {"memories": [{"size": 4096}] * 3}},
    "no-kind": {"memories": {"memories": [{}, {}]}},
    "another-message": {"execute": {}},
}


def _on_both(
    name: str, basis: Basis, ways: Ways = one_way
) -> Callable[[Callable[..., None]], None]:
    """Declares a check for the stream, and as local/NAME for the same-host burst."""

    def declare(check: Callable[..., None]) -> None:
        checks.once(name, basis, ways)(partial(check, local=False))
        checks.once(f"local/{name}", basis, ways)(partial(check, local=True))

    return declare


@_on_both("broken", Basis.PROTOCOL, each_name(_BROKEN))
def broken_message_leaves_it_usable(device: DeviceUnderTest, name: str, local: bool) -> None:
    session = BurstSession(device, local)
    for seed in range(2):  # Before the device knows the slots, and after.
        message = session.message(seed)
        message.execute.measure = 1
        _BROKEN[name](message)
        expect_error(name.replace("-", " "), session.burst.exchange(message))
        session.verify(seed)


@_on_both("get-memories", Basis.PROTOCOL, each_name(_BAD_ANSWERS))
def bad_answer_fails_one_execution(device: DeviceUnderTest, name: str, local: bool) -> None:
    session = BurstSession(device, local)
    answer = BurstClientMessage(**_BAD_ANSWERS[name])
    result = session.burst.exchange(session.message(0), answer)
    expect_error(f"getMemories answered with {name.replace('-', ' ')}", result)
    session.verify(1, write=False)


@_on_both("slots-kept", Basis.PROTOCOL)
def known_slots_are_not_asked_for(device: DeviceUnderTest, local: bool) -> None:
    session = BurstSession(device, local)
    session.verify(0, write=False)
    for seed in range(1, 20):
        session.verify(seed)
        expect(not session.burst.asked, f"the device asked again for slots {session.burst.asked}")


@_on_both("freed-slot", Basis.PROTOCOL)
def freed_slot_is_dropped(device: DeviceUnderTest, local: bool) -> None:
    session = BurstSession(device, local)
    session.verify(0, write=False)
    session.burst.free_memory(INPUTS)
    session.burst.free_memory(_OUTPUTS)
    result = session.burst.exchange(session.message(1, write=False))
    asked = sorted(session.burst.asked)
    expect(asked == [_OUTPUTS, INPUTS], f"after freeMemory of two slots, it asked for {asked}")
    session.judge(result)


@_on_both("free-memory", Basis.VTS)
def odd_frees_are_harmless(device: DeviceUnderTest, local: bool) -> None:
    """Frees an unknown slot, and the same slot twice."""
    session = BurstSession(device, local)
    for seed, slots in enumerate([(_INT32_MAX,), (INPUTS,), (INPUTS, INPUTS), (_INT32_MAX,)]):
        for slot in slots:
            session.burst.free_memory(slot)
        session.verify(seed)


@_on_both("private-slots", Basis.HAL)
def slots_belong_to_one_burst(device: DeviceUnderTest, local: bool) -> None:
    first = BurstSession(device, local)
    first.verify(0, write=False)
    BurstSession(device, local, first.probe).verify(1, write=False)
    first.verify(0, write=local)


@_on_both("unknown-model", Basis.PROTOCOL)
def burst_needs_a_model(device: DeviceUnderTest, local: bool) -> None:
    with expecting_invalid("configuring a burst for a model that does not exist"):
        proxy_of(device).burst("no such model", try_local=local).close()
    BurstSession(device, local).verify(0)
