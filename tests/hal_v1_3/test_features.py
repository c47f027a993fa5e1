"""Deadlines, priorities, fences and device buffers, through the library."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import Fence, FenceState, ModelBuilder, connect
from nnhal.client.library.connection import Connection
from nnhal.common import (
    BadInput,
    ErrorStatus,
    GeneralFailure,
    InvalidArgument,
    MissedDeadlinePersistent,
    MissedDeadlineTransient,
    Priority,
    ResourceExhaustedPersistent,
    TransportError,
)
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.common.validation.subgraphs import references, subgraph_operand
from nnhal.server import Limits, ReferenceDriver, Server
from nnhal.server.wrappers import Runs
from tests.server.served import eventually


@pytest.fixture
def server():
    with Server(version="1.3", threads=1) as running:
        yield running


@pytest.fixture
def device(server):
    with connect(server.address) as connected:
        yield connected


def plus(amount=1.0, shape=(2,)):
    builder = ModelBuilder()
    return builder.finish(builder.add(builder.input(shape), amount))


def count_to_ten():
    """Adds input 1 to input 0 until that is 10."""

    def graph(result):
        builder = ModelBuilder()
        builder.finish(result(builder, builder.input((1,)), builder.input((1,))))
        return builder

    main = ModelBuilder()
    condition, body = graph(lambda b, x, _: b.less(x, 10.0)), graph(lambda b, x, y: b.add(x, y))
    return main.finish(*main.while_(condition, body, [main.input((1,)), main.input((1,))]))


@pytest.mark.parametrize("mode", ["async", "sync", "fenced"])
def test_an_endless_loop_ends_and_frees_the_only_thread(device, mode):
    loop = device.prepare(count_to_ten())
    with pytest.raises(MissedDeadlineTransient, match="WHILE"):
        loop.execute([[0], [0]], mode, loop_timeout=0.01)
    with pytest.raises(MissedDeadlineTransient, match="deadline"):
        loop.execute([[0], [0]], mode, deadline=0.5, loop_timeout=15)
    with pytest.raises(MissedDeadlinePersistent):
        loop.execute([[0], [1]], mode, deadline=0)
    assert loop.execute([[0], [1]], mode, deadline=float("inf"))[0].tolist() == [10]


def test_new_statuses_are_mapped_down_for_older_calls():
    limits = Limits(operands=2)
    with Server(version="1.3", limits=limits) as server:
        with connect(server.address) as device, pytest.raises(ResourceExhaustedPersistent):
            device.prepare(plus())
        with connect(server.address, "1.2") as device, pytest.raises(GeneralFailure):
            device.prepare(plus())


def test_older_interfaces_say_what_needs_1_3(server):
    with connect(server.address, "1.2") as device:
        prepared = device.prepare(plus())
        for call in (
            device.fence,
            lambda: device.allocate([(prepared, 0)]),
            lambda: device.prepare(plus(), priority=Priority.LOW),
            lambda: prepared.execute([[1, 2]], deadline=1),
            lambda: prepared.execute_fenced([[1, 2]]),
        ):
            with pytest.raises(BadInput, match=r"needs HAL 1\.3"):
                call()


class Gated(ReferenceDriver):
    """Records the first value of each result, and holds executions until it is opened."""

    def __init__(self):
        self.opened, self.started, self.order = threading.Event(), threading.Event(), []

    def prepare(self, model):
        executable = super().prepare(model)

        def run(inputs):
            self.started.set()
            self.opened.wait()
            outputs = executable.run(inputs)
            self.order.append(int(outputs[0][0]))
            return outputs

        return Runs(run)


def test_priority_ranks_one_clients_work_and_not_anothers():
    driver = Gated()
    with (
        Server(driver, "1.3", threads=1) as server,
        connect(server.address) as ours,
        connect(server.address) as theirs,
        ThreadPoolExecutor(6) as threads,
    ):
        queue = [
            (ours, Priority.LOW),
            (ours, Priority.LOW),
            (theirs, Priority.LOW),
            (ours, Priority.MEDIUM),
            (ours, Priority.HIGH),
        ]
        models = [each.prepare(plus(float(n)), priority=p) for n, (each, p) in enumerate(queue)]
        try:
            for number, model in enumerate(models):
                threads.submit(model.execute, [[0, 0]])
                driver.started.wait()
                eventually(lambda number=number: server.usage()["queued_calls"] == number)
            with pytest.raises(MissedDeadlineTransient):
                models[0].execute([[0, 0]], deadline=0.3)
        finally:
            driver.opened.set()
    assert driver.order == [0, 4, 2, 3, 1]


def test_a_chain_of_fenced_executions_passes_a_value_through_device_buffers(device):
    step = device.prepare(plus(shape=(None,)))
    buffers = [device.allocate([(step, 0)], [(step, 0)]) for _ in range(2)]
    buffers[0].copy_from([0, 10, 20])
    last = go = device.fence()
    for number in range(9):
        source, target = buffers[number % 2], buffers[1 - number % 2]
        last = step.execute_fenced([source], [last], outputs=[target])
    assert last.wait(0.05) is FenceState.ACTIVE
    go.signal()
    assert last.result() == [buffers[1]]
    assert buffers[1].copy_to().tolist() == [9, 19, 29]
    with pytest.raises(InvalidArgument, match="already SIGNALED"):
        go.signal()


def test_a_failure_runs_down_a_long_chain_and_spoils_its_outputs(device):
    step = device.prepare(plus())
    buffer = device.allocate(outputs=[(step, 0)])
    buffer.copy_from([1, 2])
    last = go = device.fence()
    for _ in range(1200):  # More than Python's recursion limit.
        last = step.execute_fenced([[0, 0]], [last], outputs=[buffer])
    go.close()
    assert last.wait() is FenceState.ERROR
    with pytest.raises(GeneralFailure, match="has failed"):
        last.result()
    with pytest.raises(GeneralFailure, match="uninitialized"):
        buffer.copy_to()


def test_a_fence_that_is_never_signalled_holds_nothing_after_its_client_has_gone(server):
    with ThreadPoolExecutor(1) as thread:
        with connect(server.address) as device:
            step, never = device.prepare(plus()), device.fence()
            held = [step.execute_fenced([[0, 0]], [never], deadline=1e6) for _ in range(50)]
            assert step.execute([[1, 2]])[0].tolist() == [2, 3]  # The one thread is still free.
            waiting = thread.submit(held[-1].wait)
            eventually(lambda: server.usage()["waits"] == 1)
        assert waiting.exception() is None or isinstance(waiting.exception(), TransportError)
    eventually(lambda: not any(server.usage().values()))


def test_an_execution_that_waits_for_a_fence_of_no_session_goes_with_its_own(server):
    with closing(Connection(server.address)) as other:
        loose = type(other.proxy())(other.link.sibling())
        with connect(server.address) as device:
            device.prepare(plus()).execute_fenced([[0, 0]], [Fence(loose, loose.create_fence())])
        eventually(lambda: server.usage()["memory_bytes"] == BOOKKEEPING_BYTES)  # The fence's.


def test_a_fenced_execution_that_is_released_still_runs(device):
    step = device.prepare(plus())
    go, buffer = device.fence(), device.allocate(outputs=[(step, 0)])
    first = step.execute_fenced([[1, 2]], [go], outputs=[buffer])
    second = step.execute_fenced([[0, 0]], [first])
    first.close()
    go.signal()
    assert second.wait() is FenceState.SIGNALED
    assert buffer.copy_to().tolist() == [2, 3]


def test_a_running_fenced_execution_stops_when_its_client_goes(server):
    with connect(server.address) as device:
        loop = device.prepare(count_to_ten())
        for _ in range(20):
            loop.execute_fenced([[0], [0]], loop_timeout=15)
        eventually(lambda: server.usage()["queued_calls"] == 19)
    eventually(lambda: not any(server.usage().values()), 14)


def test_a_stopping_server_waits_for_a_fence_and_for_the_result_to_be_collected(server, device):
    go = device.fence()
    execution = device.prepare(plus()).execute_fenced([[1, 2]], [go])
    with ThreadPoolExecutor(1) as thread:
        stopping = thread.submit(server.stop, 600)
        time.sleep(1)  # Each is longer than the server lingers after a call.
        go.signal()
        time.sleep(1)
        assert execution.result()[0].tolist() == [2, 3]
        stopping.result(30)


def test_one_client_cannot_use_anothers_fence_or_buffer(server, device):
    step = device.prepare(plus())
    fence, buffer = device.fence(), device.allocate([(step, 0)])
    buffer.copy_from([1, 2])
    with connect(server.address) as other:
        theirs = other.prepare(plus())
        with pytest.raises(InvalidArgument, match="no fence has this id"):
            theirs.execute_fenced([[1, 2]], [fence])
        with pytest.raises(InvalidArgument, match="no device buffer"):
            theirs.execute([buffer])


def test_a_large_buffer_of_unknown_shape_takes_each_results(device):
    builder = ModelBuilder()
    tile = device.prepare(
        builder.finish(builder.tile(builder.input((2,)), builder.input((1,), "i4")))
    )
    with device.allocate(outputs=[(tile, 0)]) as buffer:
        for times in (3, 500_000, 1):
            tile.execute([[1, 2], [times]], outputs=[buffer])
            assert np.array_equal(buffer.copy_to(), np.tile(np.float32([1, 2]), times))


def nested(depth, cyclic):
    """A loop whose body is a loop, and so on down."""
    model = count_to_ten()
    (_, body_operand), graphs = sorted(references(model)), list(model.referenced)
    body = references(model)[body_operand]
    for _ in range(depth):
        operands = list(model.operands)
        operands[body_operand] = subgraph_operand(len(graphs) if cyclic else body)
        graphs.append(replace(model, operands=tuple(operands), referenced=()))
        body = len(graphs) - 1
    operands[body_operand] = subgraph_operand(body)
    return replace(model, operands=tuple(operands), referenced=tuple(graphs))


@pytest.mark.parametrize(
    ("depth", "cyclic", "words"),
    [(3, False, None), (1, True, "refers to itself"), (3000, False, "deep")],
)
def test_cyclic_or_too_deep_subgraphs_are_invalid(server, depth, cyclic, words):
    with closing(Connection(server.address)) as connection:
        proxy = connection.proxy()
        with proxy.sent_model(nested(depth, cyclic)) as wire:
            reply = proxy.prepare(wire)
    assert reply.status is (ErrorStatus.INVALID_ARGUMENT if words else ErrorStatus.NONE)
    assert (words or "") in reply.message
