"""Whatever bytes arrive, the answer is a status, and the server lives on."""

import functools
import logging
import os
from contextlib import closing
from dataclasses import replace
from random import Random

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nnhal.client import Mode, connect
from nnhal.client.library.connection import Connection
from nnhal.client.vts.harness.trial import Layout, Trial
from nnhal.common import ErrorStatus
from nnhal.hal_v1_0.proxy import write_request
from nnhal.hal_v1_0.transport.pools import SentPools, discard, register_pool
from nnhal.server import Limits, Server
from tests.sampling import sized
from tests.server.served import MIB, adder, check_serves, eventually, held
from tests.support import built_in_cases


def fuzz(examples):
    return settings(
        max_examples=sized(examples // 4, examples) * SCALE,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


SCALE = int(os.environ.get("NNHAL_FUZZ_SCALE", "1"))  # For a longer search.
BURST = "v1_2.IPreparedModel.configureExecutionBurst"
EDGES = [0, 1, 2, 3, 4, 5, 9, 255, 65536, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**64 - 1, -1]
FLOATS = [0.0, -1.0, 1e-38, 3e38, float("inf"), float("nan")]


def connected(version):
    limits = Limits(memory_bytes=256 * MIB, execution_bytes=16 * MIB)
    with Server(version=version, limits=limits) as server:
        with closing(Connection(server.address, 30)) as connection:
            yield connection
        eventually(lambda: not held(server))
        with connect(server.address) as device:
            check_serves(device)


@pytest.fixture(scope="module")
def connection():
    yield from connected("1.2")


@pytest.fixture(scope="module")
def aidl():
    yield from connected("aidl4")


@functools.cache
def cases():
    """One for each operation of HAL 1.2."""
    usable = [c for c in built_in_cases() if str(c.version) <= "1.2" and not c.expect_failure]
    return list({case.model.operations[0].type: case for case in reversed(usable)}.values())


def method_of(name):
    return descriptor_pool.Default().FindMethodByName(f"nnhal.{name}")


def request_of(name, **fields):
    return message_factory.GetMessageClass(method_of(name).input_type)(**fields)


def places(message):
    """Every (message, field) that is there to change."""
    for field in message.DESCRIPTOR.fields:
        yield message, field
        if field.message_type:
            value = getattr(message, field.name)
            for inner in [value] if hasattr(value, "DESCRIPTOR") else value:
                if inner is not value or message.HasField(field.name):
                    yield from places(inner)


def mutate_field(message, random):
    owner, field = random.choice(list(places(message)))
    old = getattr(owner, field.name)
    is_list = hasattr(old, "extend")
    if field.type == FieldDescriptor.TYPE_BYTES:
        new = mutate_bytes(old, random)
    elif field.type == FieldDescriptor.TYPE_STRING:
        text = "".join(old)  # It may be a list of them.
        new = random.choice(["", "x", text[::-1], text * 99])
    else:
        new = random.choice(FLOATS if field.type == FieldDescriptor.TYPE_FLOAT else EDGES)
    try:
        if is_list and old and random.random() < 0.3:
            del old[random.randrange(len(old))]
        elif is_list and field.message_type:
            old.append(random.choice(old)) if old else old.add()
        elif is_list:
            at = random.randrange(len(old) + 1)
            old[at : at + 1] = [new]
        elif field.message_type:
            owner.ClearField(field.name)
        else:
            setattr(owner, field.name, new)
    except (ValueError, OverflowError):  # Out of the field's range.
        owner.ClearField(field.name)


def mutate_bytes(data, random):
    data, at = bytearray(data), random.randrange(len(data) + 1)
    match random.randrange(4):
        case 0:
            del data[at : at + random.choice([1, 4, len(data)])]
        case 1:
            data[at:at] = random.randbytes(random.randint(1, 8))
        case 2:
            data[at : at + 1] = random.randbytes(1)
        case _:  # Where a constant or an input has an integer.
            data[at & -4 : (at & -4) + 4] = (random.choice(EDGES) % 2**32).to_bytes(4, "little")
    return bytes(data)


def mutated(message, random):
    for _ in range(random.choice([1, 1, 1, 2, 5])):
        mutate_field(message, random)
    data = message.SerializeToString()
    return mutate_bytes(data, random) if random.random() < 0.2 else data


def statuses(message):
    if "status" in message.DESCRIPTOR.fields_by_name:
        yield message
    for _, value in message.ListFields():
        if hasattr(value, "DESCRIPTOR"):
            yield from statuses(value)


def send(connection, name, *messages):
    """The replies, which must carry statuses; or none, for bytes that are not a message."""
    method, link = method_of(name), connection.link
    parse = message_factory.GetMessageClass(method.output_type).FromString
    call = link.channel.stream_stream(
        f"/{method.containing_service.full_name}/{method.name}", None, parse
    )
    try:
        replies = list(call(iter(messages), 30, link._metadata))
    except grpc.RpcError as error:
        refusal = error.code(), "are not a request" in error.details()
    else:
        found = [each for reply in replies for each in statuses(reply)]
        assert found or name.endswith("readPool")
        for each in found:
            assert each.status in list(ErrorStatus)
            is_short = not getattr(each, "output_sufficient_size", True)
            assert bool(each.status or is_short) == bool(each.message)
        return found
    assert refusal == (grpc.StatusCode.INVALID_ARGUMENT, True)
    return []


@pytest.fixture(scope="module", autouse=True)
def no_unexpected_exception():
    """Those become GENERAL_FAILURE too, but each is a check that is missing."""
    errors = []
    handler = logging.Handler(logging.ERROR)
    handler.emit = lambda record: errors.append(handler.format(record))
    logging.getLogger().addHandler(handler)
    yield
    logging.getLogger().removeHandler(handler)
    assert not errors


def request_for(connection, case):
    trial = Trial(case, Layout(), True)
    with SentPools(connection.link, trial.pools) as sent:
        return write_request(trial.inputs, trial.outputs, sent)


seeds = st.integers(0, 2**32).map(Random)
PREPARATIONS = {
    "1.0": ["v1_0.IDevice.prepareModel", "v1_0.IDevice.getSupportedOperations"],
    "1.1": ["v1_1.IDevice.prepareModel_1_1", "v1_1.IDevice.getSupportedOperations_1_1"],
    "1.2": ["v1_2.IDevice.prepareModel_1_2"] * 3 + ["v1_2.IDevice.getSupportedOperations_1_2"],
}
EXECUTIONS = [
    "v1_0.IPreparedModel.execute",
    "v1_2.IPreparedModel.execute_1_2",
    "v1_2.IPreparedModel.executeSynchronously",
]


@fuzz(500)
@given(random=seeds)
def test_mutated_models(connection, random):
    case = random.choice(cases())
    version = random.choice([str(case.version), "1.2"])
    name = random.choice(PREPARATIONS[version])
    with connection.proxy(version).sent_model(case.model) as wire:
        replies = send(connection, name, mutated(request_of(name, model=wire), random))
    for model_id in filter(None, (getattr(each, "prepared_model_id", "") for each in replies)):
        request = request_for(connection, case)
        call = request_of(EXECUTIONS[2], prepared_model_id=model_id, request=request)
        assert send(connection, EXECUTIONS[2], call.SerializeToString())
        discard(connection.link, model_id)


@fuzz(400)
@given(random=seeds, name=st.sampled_from([*EXECUTIONS, BURST]))
def test_mutated_executions(connection, random, name):
    case = random.choice(cases())
    with connection.proxy().sent_model(case.model) as wire:
        model_id = connection.proxy().prepare(wire).check().model_id
    request = request_for(connection, case)
    if name == BURST:
        slots = range(len(request.pools))
        execute = {"inputs": request.inputs, "outputs": request.outputs, "slots": slots}
        script = [
            request_of(name, configure={"prepared_model_id": model_id}),
            request_of(name, execute=execute),
            request_of(name, memories={"memories": request.pools}),
            request_of(name, execute=execute | {"writes": [{"data": b"\1"}]}),
            request_of(name, free_memory=0),
            request_of(name, execute=execute),
        ]
    else:
        script = [request_of(name, prepared_model_id=model_id, request=request)]
    messages = [message.SerializeToString() for message in script]
    at = random.randrange(len(script))
    messages[at] = mutated(script[at], random)
    send(connection, name, *messages)
    discard(connection.link, model_id)


@fuzz(100)
@given(random=seeds, name=st.sampled_from(["registerPool", "writePool", "readPool", "release"]))
def test_mutated_pool_calls(connection, random, name):
    pool = register_pool(connection.link, 64)
    fields = {
        "registerPool": {"size": 8},
        "writePool": {"pool_id": pool, "offset": 8, "data": bytes(8)},
        "readPool": {"pool_id": pool, "offset": 8, "length": 8},
        "release": {"id": pool},
    }[name]
    name = f"v1_0.IHost.{name}"
    send(connection, name, mutated(request_of(name, **fields), random))


@pytest.fixture(scope="module")
def cache(connection):
    with connection.proxy().sent_model(adder(64)) as wire:
        saved = connection.proxy().prepare_with_cache(wire, 0, bytes(range(32))).cache
    connection.proxy().prepare_from_cache(saved).check()
    return saved


@fuzz(200)
@given(random=seeds, part=st.sampled_from(["model_cache", "data_cache", "token"]))
def test_mutated_cache_files_never_load(connection, cache, random, part):
    old = getattr(cache, part)
    new = mutate_bytes(old, random) if part == "token" else [mutate_bytes(old[0], random)]
    reply = connection.proxy().prepare_from_cache(replace(cache, **{part: new}))
    refusals = (ErrorStatus.GENERAL_FAILURE, ErrorStatus.INVALID_ARGUMENT)
    assert reply.status in ([ErrorStatus.NONE] if new == old else refusals)


@fuzz(100)
@given(random=seeds)
def test_mutated_cache_calls(connection, cache, random):
    name = "v1_2.IDevice.prepareModelFromCache"
    files = {part: [{"data": getattr(cache, part)[0]}] for part in ("model_cache", "data_cache")}
    send(connection, name, mutated(request_of(name, token=cache.token, **files), random))


@fuzz(600)
@given(random=seeds)
def test_mutated_aidl_calls(aidl, random):
    case, proxy = random.choice(cases()), aidl.proxy()
    with proxy.sent_model(case.model) as model:
        model_id = proxy.prepare(model).check().model_id
    trial = Trial(case, Layout(padded=True), True)
    with SentPools(aidl.link, trial.pools) as sent:
        request = proxy.write_request(trial.inputs, trial.outputs, sent)
    burst, reusable = proxy.burst(model_id), proxy.runner(model_id, Mode.REUSABLE)
    reusable.execute(request).check()
    config = {"execution_hints": [{"token": 1 << 16}], "loop_timeout_duration_ns": 10**9}
    executed = {"prepared_model_id": model_id, "request": request, "config": config}
    in_burst = {"burst_id": burst.id, "request": request, "memory_identifier_tokens": [0, -1]}
    reused = {"execution_id": reusable.id, "pools": [{"data": bytes(trial.pools[0])}]}
    role = {"probability": 1}
    calls = {
        "IDevice.getSupportedOperations": {"model": model},
        "IDevice.prepareModel": {"model": model},
        "IDevice.prepareModelWithConfig": {"model": model, "config": {"deadline_ns": -1}},
        "IDevice.allocate": {"prepared_models": [model_id], "desc": {}, "output_roles": [role]},
        "IPreparedModel.executeSynchronouslyWithConfig": executed,
        "IPreparedModel.executeFencedWithConfig": executed,
        "IPreparedModel.createReusableExecution": executed,
        "IBurst.executeSynchronously": in_burst,
        "IBurst.releaseMemoryResource": {"burst_id": burst.id},
        "IExecution.executeSynchronously": reused,
        "IExecution.executeFenced": reused,
    }
    name, fields = random.choice(list(calls.items()))
    send(aidl, f"aidl.{name}", mutated(request_of(f"aidl.{name}", **fields), random))
    aidl.renew_session()
