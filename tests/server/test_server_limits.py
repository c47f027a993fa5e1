import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import Mode, ModelBuilder, connect
from nnhal.client.library.connection import Connection
from nnhal.common import (
    BadInput,
    DeviceUnavailable,
    ErrorStatus,
    GeneralFailure,
    InvalidArgument,
    OperandLifeTime,
    ResourceExhausted,
    Unreachable,
    Version,
    validate_model,
)
from nnhal.common.hosting.device import Device
from nnhal.common.hosting.host import Host
from nnhal.common.hosting.limits import flag_of
from nnhal.common.hosting.resources import Resources
from nnhal.common.runtime.footprint import peak_bytes
from nnhal.hal_v1_0.stubs.types_pb2 import Memory, Request
from nnhal.hal_v1_0.transport.link import Overloaded
from nnhal.hal_v1_0.transport.pools import register_pool, release
from nnhal.hal_v1_2.servicers import DeviceServicer
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstClientMessage
from nnhal.server import Limits, ReferenceDriver, Server
from tests.server.served import (
    MIB,
    NEWEST,
    HeldDriver,
    adder,
    check_adder,
    check_serves,
    eventually,
    hal_server,
    held,
)


@contextmanager
def limited(driver=None, threads=2, **limits):
    """A server and a client. Afterwards it must still serve, and then hold nothing."""
    with Server(driver, threads=threads, limits=Limits(**limits)) as server:
        with connect(server.address) as device:
            yield server, device
        eventually(lambda: not held(server))
        with connect(server.address) as device:
            check_serves(device)


def outer_sum(rows, columns):
    builder = ModelBuilder()
    return builder.finish(builder.add(builder.input((rows, 1)), builder.input((1, columns))))


def test_message_bytes():
    with limited(message_bytes=4 * MIB) as (server, device):
        check_adder(device.prepare(adder(2 * MIB)), 2 * MIB)  # The library stays below it.
        with closing(Connection(server.address)) as connection:
            runner = connection.proxy().runner("", "sync")
            with pytest.raises(Overloaded, match="--max-message-bytes"):
                runner.execute(Request(pools=[Memory(data=bytes(5 * MIB))]))
            wire, _ = connection.proxy().codec.write_model(adder())
            wire.pools.add(size=5 * MIB)
            assert "--max-message-bytes" in connection.proxy().prepare(wire).message


@pytest.mark.parametrize("size", [300, MIB])
def test_pool_bytes_inline_or_registered(size):
    refused = pytest.raises(GeneralFailure, match=rf"{4 * size} bytes.* 1000 \(--max-pool-bytes")
    with limited(pool_bytes=1000) as (_, device), refused:
        device.prepare(adder(size))


def test_operands():
    builder = ModelBuilder()
    model = builder.finish(
        builder.relu(builder.relu(builder.relu(builder.relu(builder.input((1,))))))
    )
    with limited(operands=4) as (_, device):
        for use in (device.prepare, device.declined):
            with pytest.raises(GeneralFailure, match=r"5 operands.*--max-operands"):
                use(model)


@pytest.mark.parametrize("limits", [{"operands": 1000}, {"memory_bytes": 100_000}])
def test_an_operand_counts_each_time_that_an_operation_lists_it(limits):
    builder = ModelBuilder()
    model = builder.finish(builder.concatenation([builder.input((1,))] * 2000, 0))
    flag = flag_of(*limits)
    with limited(**limits) as (_, device), pytest.raises(GeneralFailure, match=flag):
        device.declined(model)


def test_rank():
    builder = ModelBuilder()
    unranked = builder.finish(builder.neg(builder.input(None)))
    with limited(rank=1) as (_, device):
        assert "rank 2, over the limit of 1 (--max-rank)" in device.declined(outer_sum(2, 2))[0]
        with pytest.raises(InvalidArgument, match="--max-rank"):
            device.prepare(outer_sum(2, 2))
        with pytest.raises(GeneralFailure, match="--max-rank"):
            device.prepare(unranked).execute([np.ones((2, 2))])


def test_the_peak_counts_only_tensors_that_live_together():
    builder = ModelBuilder()
    x = builder.input((1000,))
    for _ in range(10):
        x = builder.relu(x)
    # An operation's input, its output, and the allowance for its kernel.
    assert peak_bytes(validate_model(builder.finish(x))) == 3 * 4000


def test_execution_bytes_when_the_model_fixes_shapes_and_when_the_request_does():
    builder = ModelBuilder()
    wide = builder.add(builder.input((None, 1)), builder.input((1, None)))
    mean = builder.finish(builder.mean(wide, [0, 1], keep_dims=True))
    with limited(execution_bytes=MIB) as (_, device):
        with pytest.raises(GeneralFailure, match=r"needs 8000000 bytes.*--max-execution-bytes"):
            device.prepare(outer_sum(1000, 1000))
        prepared = device.prepare(mean)
        with pytest.raises(GeneralFailure, match=r"\(ADD\) needs 8000000 .*--max-execution-bytes"):
            prepared.execute([np.ones((1000, 1)), np.ones((1, 1000))])
        assert prepared.execute([np.ones((100, 1)), np.ones((1, 100))]) == [2]


@pytest.mark.parametrize(("dtype", "needed"), [(np.int32, 8 * MIB), (np.bool_, 2 * MIB)])
def test_execution_bytes_counts_the_inputs_that_are_copied(dtype, needed):
    builder = ModelBuilder()
    negate = builder.neg if dtype is np.int32 else builder.logical_not
    model = builder.finish(negate(builder.input((MIB,), dtype)))
    refused = pytest.raises(GeneralFailure, match=rf"needs {needed} bytes.*--max-execution-bytes")
    with limited(execution_bytes=needed - 1) as (_, device), refused:
        device.prepare(model).execute([np.ones(MIB, dtype)])


def test_memory_counts_pools_until_they_are_released():
    with limited(memory_bytes=10 * MIB) as (server, _), closing(Connection(server.address)) as own:
        first = register_pool(own.link, 6 * MIB)
        with pytest.raises(GeneralFailure, match=r"a pool.*--max-memory-bytes"):
            register_pool(own.link, 6 * MIB)
        release(own.link, first)
        register_pool(own.link, 6 * MIB)


def test_memory_counts_constants_and_running_executions():
    driver, size = HeldDriver(), 64 * 1024
    with limited(driver, memory_bytes=9 * MIB, execution_bytes=9 * MIB) as (_, device):
        models = []
        with pytest.raises(GeneralFailure, match="--max-memory-bytes"):
            models += (device.prepare(adder(size)) for _ in range(9 * MIB // (4 * size)))
        assert len(models) > 30
        for prepared in models:
            prepared.close()
        builder = ModelBuilder()
        wide = builder.add(builder.input((800, 1)), builder.input((1, 800)))
        prepared = device.prepare(builder.finish(builder.mean(wide, [0, 1], keep_dims=True)))
        inputs = [np.ones((800, 1)), np.ones((1, 800))]
        with ThreadPoolExecutor() as threads:
            running = threads.submit(prepared.execute, inputs)
            assert driver.started.wait(30)
            with pytest.raises(GeneralFailure, match=r"the execution.*--max-memory-bytes"):
                prepared.execute(inputs)
            driver.go.set()
        assert running.result() == prepared.execute(inputs) == [2]


def test_memory_counts_each_operations_copy_of_shared_weights():
    builder = ModelBuilder()
    weights, x = (
        builder.constant(np.ones((512, 1, 1, 512), np.float16)),
        builder.input((1, 1, 1, 512), np.float16),
    )
    for _ in range(12):
        x = builder.conv_2d(x, weights, np.zeros(512))
    refused = pytest.raises(GeneralFailure, match=r"weights of operation.*--max-memory-bytes")
    with limited(memory_bytes=10 * MIB) as (_, device), refused:
        device.prepare(builder.finish(x))


def test_memory_counts_each_constant_that_lies_on_the_same_bytes():
    with limited(memory_bytes=10 * MIB) as (server, _), closing(Connection(server.address)) as own:
        wire, _ = own.proxy().codec.write_model(adder(MIB // 4))
        wire.pools.add(size=MIB)
        assert not own.proxy().supported_operations(wire).status
        pooled = next(o for o in wire.operands if o.lifetime == OperandLifeTime.CONSTANT_REFERENCE)
        wire.operands.extend([pooled] * 10)
        assert "--max-memory-bytes" in own.proxy().supported_operations(wire).message


@pytest.mark.parametrize("kind", ["booleans", "scales"])
def test_memory_counts_all_that_a_model_holds(kind):
    builder = ModelBuilder()
    if kind == "booleans":
        output = builder.logical_not(builder.constant(np.ones(MIB, bool), bool))
    else:
        scales = {"scale": [0.5] * 30_000, "channel_dim": 0}
        output = builder.dequantize(builder.constant(np.ones(30_000, np.int8), **scales))
    host = Host(Device(ReferenceDriver(), resources := Resources()), resources)
    servicer = DeviceServicer(host)
    wire, pools = servicer.codec.write_model(builder.finish(output))
    tracemalloc.start()
    try:
        valid = servicer.validated_with(wire, pools)
        allocated = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert valid.nodes
    assert MIB / 2 < allocated < host.memory.used + MIB / 16


def test_memory_counts_burst_slots_until_they_are_freed():
    with limited(memory_bytes=10 * MIB) as (server, _), closing(Connection(server.address)) as own:
        with own.proxy().sent_model(adder()) as wire:
            burst = own.proxy().burst(own.proxy().prepare(wire).model_id)

        def use(slot):
            burst.memories[slot] = Memory(data=bytes(4 * MIB))
            return burst.exchange(BurstClientMessage(execute={"slots": [slot]})).message

        assert ["--max-memory-bytes" in use(slot) for slot in range(3)] == [False, False, True]
        burst.free_memory(0)
        assert "--max-memory-bytes" not in use(2)


def inline_sum(own, rows, columns, room=None):
    """Executes an outer sum with every pool inline, as a client without the library may."""
    with own.proxy().sent_model(outer_sum(rows, columns)) as wire:
        runner = own.proxy().runner(own.proxy().prepare(wire).model_id, Mode.SYNC)
    inputs = [Memory(data=bytes(size)) for size in (4 * rows, room or 4 * columns)]
    places = [{"location": {"pool_index": index}} for index in range(3)]
    pools = [*inputs, Memory(size=4 * rows * columns)]
    return runner.execute(Request(inputs=places[:2], outputs=places[2:], pools=pools))


def test_memory_counts_the_copies_of_a_large_message_and_of_a_large_reply():
    limits = {"memory_bytes": 32 * MIB, "execution_bytes": 32 * MIB}
    with limited(**limits) as (server, _), closing(Connection(server.address)) as own:
        inline_sum(own, 1, 1, 7 * MIB).check()
        for size, cause in ((9, "a message"), (13, "larger than max.*--max-message-bytes")):
            with pytest.raises(Overloaded, match=f"{cause}.*--max-memory-bytes"):
                inline_sum(own, 1, 1, size * MIB)
        inline_sum(own, 1024, 1536).check()
        assert "--max-memory-bytes" in inline_sum(own, 1024, 1792).message


def test_memory_counts_the_messages_of_calls_that_queue():
    driver = HeldDriver()
    with (
        limited(driver, threads=1, memory_bytes=10 * MIB) as (server, _),
        closing(Connection(server.address)) as own,
        ThreadPoolExecutor(4) as threads,
    ):
        with own.proxy().sent_model(adder()) as wire:
            runner = own.proxy().runner(own.proxy().prepare(wire).model_id, Mode.SYNC)
        request = Request(
            inputs=[{"location": {"pool_index": 0}}],
            outputs=[{"location": {"pool_index": 1}}],
            pools=[Memory(data=bytes(MIB)), Memory(size=16)],
        )
        calls = []
        for queued in range(4):
            calls.append(threads.submit(runner.execute, request))
            assert driver.started.wait(30)
            eventually(lambda queued=queued: server.usage()["queued_calls"] == queued)
        with pytest.raises(Overloaded, match=r"a message.*--max-memory-bytes"):
            runner.execute(request)
        driver.go.set()
        for call in calls:
            call.result().check()


def test_memory_counts_results_while_they_are_copied_to_a_device_buffer():
    limits = Limits(memory_bytes=10 * MIB, execution_bytes=10 * MIB)
    with Server(version=NEWEST[-1], limits=limits) as server, connect(server.address) as device:
        if server.version < Version.V1_3:
            pytest.skip("device buffers need HAL 1.3")

        def fill(size):
            builder = ModelBuilder()
            model = builder.finish(builder.tile(builder.input((1,), np.int32), [size // 4]))
            with device.prepare(model) as prepared, device.allocate([], [(prepared, 0)]) as buffer:
                prepared.execute([[1]], outputs=[buffer])

        fill(4 * MIB)
        with pytest.raises(ResourceExhausted, match="--max-memory-bytes"):
            fill(6 * MIB)


def test_prepared_models():
    with limited(prepared_models=2) as (_, device):
        first, _ = device.prepare(adder()), device.prepare(adder())
        with pytest.raises(GeneralFailure, match=r"limit of 2 \(--max-prepared-models"):
            device.prepare(adder())
        first.close()
        check_serves(device)


def test_sessions():
    with limited(sessions=1) as (server, device):
        with pytest.raises(Unreachable, match="--max-sessions"):
            connect(server.address)
        check_serves(device)


def test_open_bursts_are_capped_and_starve_nothing():
    with limited(bursts=200, calls=2) as (server, device), ExitStack() as bursts:
        own = bursts.enter_context(closing(Connection(server.address)))
        with own.proxy().sent_model(adder()) as wire:
            model_id = own.proxy().prepare(wire).model_id
        opened = [bursts.enter_context(closing(own.proxy().burst(model_id))) for _ in range(200)]
        prepared = device.prepare(adder())
        with pytest.raises(Overloaded, match=r"limit of 200 \(--max-bursts"):
            check_adder(prepared, mode="burst")
        check_adder(prepared)
        opened[0].close()
        eventually(lambda: server.usage()["bursts"] < 200)
        check_adder(prepared, mode="burst")


@pytest.mark.parametrize(
    ("limits", "error", "flag"),
    [
        ({"queued_calls": 1}, DeviceUnavailable, "--max-queued-calls"),
        ({"calls": 2}, Overloaded, "--max-calls"),
    ],
)
def test_calls_past_the_queue_are_refused_and_the_rest_finish(limits, error, flag):
    driver = HeldDriver()
    with limited(driver, 1, **limits) as (server, device), ThreadPoolExecutor() as threads:
        prepared = device.prepare(adder())
        admitted = [threads.submit(check_adder, prepared) for _ in range(2)]
        eventually(lambda: server.usage()["queued_calls"] == 1)
        with pytest.raises(error, match=flag):
            check_adder(prepared)
        driver.go.set()
        for each in admitted:
            each.result()


def test_a_terabyte_tensor_is_refused_by_a_process_that_is_capped_at_2_gib():
    cap = ["sh", "-c", 'ulimit -d 2097152 && exec "$@"', "sh"]
    with (
        hal_server("--max-memory-bytes", "2GiB", before=cap, OPENBLAS_NUM_THREADS="1") as server,
        closing(Connection(server.address)) as own,
        connect(server.address) as device,
    ):
        model, side = outer_sum(2, 2), 1 << 19
        for output in ((side, side), (0, 0)):  # Declared, or only implied.
            shapes = dict(zip(model.input_indexes, [(side, 1), (1, side)], strict=True))
            shapes[model.output_indexes[0]] = output
            operands = [
                replace(operand, dimensions=shapes.get(index, operand.dimensions))
                for index, operand in enumerate(model.operands)
            ]
            with own.proxy().sent_model(replace(model, operands=operands)) as wire:
                reply = own.proxy().prepare(wire)
            assert (reply.launch, "32-bit" in reply.message) == (ErrorStatus.INVALID_ARGUMENT, True)
        with pytest.raises(GeneralFailure, match="--max-pool-bytes"):
            register_pool(own.link, 1 << 40)
        with pytest.raises(GeneralFailure, match="--max-memory-bytes"):
            register_pool(own.link, 3 << 30)
        with pytest.raises(GeneralFailure, match="--max-execution-bytes"):
            device.prepare(outer_sum(30_000, 30_000))
        check_serves(device)


@pytest.mark.parametrize(
    "limits", [{"bursts": 0}, {"rank": 33}, {"message_bytes": 1}, {"idle_seconds": float("nan")}]
)
def test_an_impossible_limit_names_its_flag(limits):
    with pytest.raises(BadInput, match=f"-{next(iter(limits)).replace('_', '-')} is"):
        Limits(**limits)
