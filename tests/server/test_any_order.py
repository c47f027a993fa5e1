"""Clients use a server in any order. Every answer is right, and nothing is left alive."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from nnhal.client import FenceState, ModelBuilder, connect
from nnhal.common import GeneralFailure, InvalidArgument
from nnhal.server import Server
from tests.sampling import sized
from tests.server.served import NEWEST, eventually, held, no_collector

ACTIVE, SIGNALED, ERROR = FenceState.ACTIVE, FenceState.SIGNALED, FenceState.ERROR
SIZE = 3
picks = st.integers(0, 11)
values = st.integers(-99, 99)


def pick(items, number):
    return items[-1 - number % len(items)]


def row(value):
    return [value + step for step in range(SIZE)]


@dataclass(eq=False)
class Known:
    """An object on the device, and what the test expects of it."""

    client: "Client"
    handle: object
    value: object = None  # What a model adds, a buffer holds or an execution gives.
    model: "Known" = None
    awaited: list = field(default_factory=list)
    signalled: FenceState = SIGNALED  # A client's fence has its own state here.
    is_released: bool = False

    @property
    def state(self):
        states = {self.signalled, *(each.state for each in self.awaited)}
        return next(state for state in (ERROR, ACTIVE, SIGNALED) if state in states)


@dataclass(eq=False)
class Client:
    device: object


def having(kind):
    return precondition(lambda machine: machine.known[kind])


class Clients(RuleBasedStateMachine):
    def __init__(self, server):
        super().__init__()
        self.server, self.clients = server, []
        self.known = {kind: [] for kind in ("models", "bursts", "buffers", "fences", "executions")}

    def teardown(self):
        for client in self.clients:
            client.device.close()
        eventually(lambda: not held(self.server))
        eventually(lambda: not self.server._gate.activity._open)

    @initialize()
    def start(self):
        self.connect()

    @precondition(lambda machine: len(machine.clients) < 3)
    @rule()
    def connect(self):
        self.clients.append(Client(connect(self.server.address)))
        self.prepare(0, 1, False)

    @precondition(lambda machine: len(machine.clients) > 1)
    @rule(which=picks)
    def disconnect(self, which):
        self.clients.remove(client := pick(self.clients, which))
        client.device._connection.link.channel.close()  # As if killed: it releases nothing.
        for kind, objects in self.known.items():
            self.known[kind] = [each for each in objects if each.client is not client]

    @rule(which=picks, amount=values, is_open=st.booleans())
    def prepare(self, which, amount, is_open):
        client, builder = pick(self.clients, which), ModelBuilder()
        x = builder.input((None if is_open else SIZE,))
        prepared = client.device.prepare(builder.finish(builder.add(x, float(amount))))
        self.known["models"].append(Known(client, prepared, amount))

    @rule(
        which=picks,
        x=values,
        mode=st.sampled_from([None, "fenced", "burst", "stream_burst", "async", "reusable"]),
    )
    def execute(self, which, x, mode):
        model = pick(self.known["models"], which)
        if mode == "async" and mode not in model.client.device._proxy.modes:
            mode = None
        if not model.is_released:
            assert model.handle.execute([row(x)], mode)[0].tolist() == row(x + model.value)
            return
        with pytest.raises(InvalidArgument):
            model.handle.execute([row(x)])

    @rule(which=picks, mode=st.sampled_from(["burst", "stream_burst"]))
    def open_burst(self, which, mode):
        if not (model := pick(self.known["models"], which)).is_released:
            burst = model.handle.open_burst([row(0)], mode)
            self.known["bursts"].append(Known(model.client, burst, model=model))

    @having("bursts")
    @rule(which=picks, x=values)
    def run_burst(self, which, x):
        burst = pick(self.known["bursts"], which)
        if not (burst.is_released or burst.model.is_released):
            burst.handle.inputs[0][...] = row(x)
            assert burst.handle.run()[0].tolist() == row(x + burst.model.value)

    @rule(which=picks, x=values)
    def allocate(self, which, x):
        if not (model := pick(self.known["models"], which)).is_released:
            role = [(model.handle, 0)]
            (buffer := model.client.device.allocate(role, role, (SIZE,))).copy_from(row(x))
            self.known["buffers"].append(Known(model.client, buffer, x, model))

    @having("buffers")
    @rule(which=picks, x=values, mode=st.sampled_from([None, "fenced"]), writes=st.booleans())
    def use_buffer(self, which, x, mode, writes):
        buffer = pick(self.known["buffers"], which)
        model, handle = buffer.model, buffer.handle
        if buffer.is_released or model.is_released:
            with pytest.raises(InvalidArgument):
                model.handle.execute([handle], mode)
        elif writes:
            model.handle.execute([row(x)], mode, outputs=[handle])
            buffer.value = x + model.value
        else:
            output = model.handle.execute([handle], mode)[0]
            assert output.tolist() == row(buffer.value + model.value)
        if not buffer.is_released:
            assert handle.copy_to().tolist() == row(buffer.value)

    @rule(which=picks)
    def create_fence(self, which):
        client = pick(self.clients, which)
        self.known["fences"].append(Known(client, client.device.fence(), signalled=ACTIVE))

    @having("fences")
    @rule(which=picks, fails=st.booleans())
    def signal(self, which, fails):
        fence = pick(self.known["fences"], which)
        settle = fence.handle.fail if fails else fence.handle.signal
        if fence.state is ACTIVE:
            settle()
            fence.signalled = ERROR if fails else SIGNALED
            return
        with pytest.raises(InvalidArgument):
            settle()

    @rule(which=picks, x=values, after=st.lists(picks, max_size=2))
    def launch(self, which, x, after):
        model = pick(self.known["models"], which)
        waitable = self.known["executions"] + self.known["fences"]
        own = [each for each in waitable if each.client is model.client and not each.is_released]
        awaited = [pick(own, number) for number in after if own]
        for each in awaited:
            self.check_state(each)

        def launch():
            return model.handle.execute_fenced([row(x)], [each.handle for each in awaited])

        if model.is_released or any(each.state is ERROR for each in awaited):
            with pytest.raises(InvalidArgument):
                launch()
            return
        execution = Known(model.client, launch(), x + model.value, model, awaited)
        self.known["executions"].append(execution)

    @having("executions")
    @rule(which=picks)
    def collect(self, which):
        execution = pick(self.known["executions"], which)
        if execution.is_released:
            with pytest.raises(InvalidArgument):
                execution.handle.wait(0)
            return
        self.check_state(execution)
        if execution.state is SIGNALED:
            np.testing.assert_array_equal(execution.handle.result()[0], row(execution.value))
        elif execution.state is ERROR:
            with pytest.raises(GeneralFailure, match="has failed"):
                execution.handle.result()

    @rule(which=picks, kind=picks)
    def release(self, which, kind):
        known = pick(pick([objects for objects in self.known.values() if objects], kind), which)
        known.handle.close()
        known.is_released = True
        if known.signalled is ACTIVE:
            known.signalled = ERROR

    def check_state(self, known):
        assert known.handle.wait(0 if known.state is ACTIVE else 30) is known.state


@pytest.mark.parametrize("version", NEWEST, ids=str)
def test_any_order_of_calls(version):
    search = settings(
        max_examples=sized(10, 150),
        stateful_step_count=40,
        phases=[Phase.generate],  # Shrinking takes minutes over real sockets.
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    with Server(version=version, threads=2) as server, no_collector():
        run_state_machine_as_test(lambda: Clients(server), settings=search)
