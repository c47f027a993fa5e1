"""All work enters by one gate. These tests walk every method of every installed version.

What a method must do follows from its name here, and not from what its servicer declares.
"""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import grpc
import pytest

from nnhal.client import Mode, ModelBuilder, connect
from nnhal.common import DeviceUnavailable, GeneralFailure, Version, validate_model
from nnhal.common.hosting.device import Device
from nnhal.common.model.budget import Budget, within
from nnhal.server import Credentials, Limits, ReferenceDriver, Server
from nnhal.server.gate.open_lane import PLACES
from nnhal.server.versions import served_versions
from tests.server.served import (
    NEWEST,
    HeldDriver,
    adder,
    check_adder,
    eventually,
    hal_methods,
    held,
)

FREES = re.compile(r"/(release|signal|free)\w*$")
COLLECTS = re.compile(r"/(waitFence|getExecutionInfo|copyTo|readPool|registerPool)$")
# These neither validate a model nor run a driver's code. `tour` must reach every other method.
LIGHT = re.compile(
    r"/(get(?!SupportedOperations)|release|signal|waitFence|openSession|\w+Pool$|copy|allocate"
    r"|createFence|createReusableExecution|configureExecutionBurst)"
)
PROBES = [
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]
Code = grpc.StatusCode
each_device = pytest.mark.parametrize("version", NEWEST, ids=str)


def own_channel(server, *options):
    return grpc.insecure_channel(server.address, [("grpc.use_local_subchannel_pool", 1), *options])


@contextmanager
def silent_calls(channel, method, count=1, metadata=()):
    """Calls that never send their message."""
    over = threading.Event()
    call = channel.stream_stream(method)
    calls = [call(iter(over.wait, True), metadata=metadata) for _ in range(count)]
    try:
        yield calls
    finally:
        for each in calls:
            each.cancel()
        over.set()


def outcome(channel, method, metadata=()):
    """The gRPC code and details for an empty message: OK as soon as there is a reply."""
    replies = channel.stream_stream(method)(iter([b""]), 30, metadata)
    try:
        next(replies, None)
    except grpc.RpcError as error:
        return error.code(), error.details()
    replies.cancel()
    return Code.OK, ""


@each_device
def test_every_method_is_counted_and_limited_unless_it_frees(version):
    limits = Limits(calls=1, sessions=1, bursts=1)
    with Server(version=version, limits=limits) as server, own_channel(server) as channel:
        for method in hal_methods(version):
            with silent_calls(channel, method):
                eventually(lambda: held(server))
                ((lane, count),) = held(server).items()
                code, details = outcome(channel, method)
            assert (count, lane == "frees") == (1, bool(FREES.search(method))), method
            if lane == "frees":
                assert code is Code.OK, method
            else:
                assert (code, "(--max-" in details) == (Code.RESOURCE_EXHAUSTED, True), method
            eventually(lambda: not held(server))


@each_device
def test_a_call_that_frees_gets_through_a_server_that_is_full(version):
    limits = Limits(calls=1, sessions=1, bursts=1)
    frees = [method for method in hal_methods(version) if FREES.search(method)]
    with Server(version=version, limits=limits) as server, own_channel(server) as channel:
        with ExitStack() as calls:
            for method in hal_methods(version):
                count = PLACES + 40 if method == frees[0] else 1
                calls.enter_context(silent_calls(channel, method, count))
            full = {"calls": 1, "sessions": 1, "bursts": 1, "frees": PLACES}
            eventually(lambda: held(server).items() >= full.items())
            assert {outcome(channel, method)[0] for method in frees} == {Code.OK}
        eventually(lambda: not held(server))


@each_device
def test_a_stopping_server_admits_only_calls_that_free_or_collect(version):
    methods = hal_methods(version)
    work = next(method for method in methods if "/getCapabilities" in method)
    with (
        ThreadPoolExecutor() as threads,
        Server(version=version) as server,
        own_channel(server) as channel,
        silent_calls(channel, work),
    ):
        eventually(lambda: held(server))
        threads.submit(server.stop, 600)
        eventually(lambda: outcome(channel, work)[0] is Code.UNAVAILABLE)
        codes = {method: outcome(channel, method)[0] for method in [*methods, *PROBES]}
    for method, code in codes.items():
        is_admitted = FREES.search(method) or COLLECTS.search(method) or method in PROBES
        assert code is (Code.OK if is_admitted else Code.UNAVAILABLE), method


class Methods(set):
    """An observer that collects the methods that have been called."""

    def replied(self, method, reply):
        self.add(method)

    def ended(self, method, code, seconds, peer):
        pass


def tour(server, stack):
    """Yields a function for each way to make a server's device work. It checks its result."""
    for version in served_versions(server.version):
        for options in ways_to_call(version):
            device = stack.enter_context(connect(server.address, version))
            if options:
                device._proxy = device._proxy.with_options(**options)
            yield partial(device.prepare, adder())
            yield partial(device.declined, adder())
            modes = {*device._proxy.modes}
            modes |= {Mode.STREAM_BURST} if Mode.BURST in modes else set()
            modes |= {Mode.FENCED} if version >= Version.V1_3 else set()
            for mode in sorted(modes):
                yield partial(check_adder, device.prepare(adder()), 4, mode)
            if version >= Version.V1_2:
                cache = device.prepare(adder(), cache_token=bytes(32)).cache
                yield partial(device.prepare_from_cache, adder(), cache)


def ways_to_call(version):
    return [{}, {"with_config": True}, {"reusable": True}] if version >= Version.AIDL4 else [{}]


@contextmanager
def every_way_queued(version):
    """Gives a server whose one thread is held, with every way of `tour` waiting in its queue."""
    driver, clients = HeldDriver(), ExitStack()
    with Server(driver, version, threads=1) as server, connect(server.address) as holder:
        ways = list(tour(server, clients))
        with ThreadPoolExecutor(len(ways) + 1) as threads, clients:
            try:
                threads.submit(check_adder, holder.prepare(adder()))
                assert driver.started.wait(30)
                waiting = [threads.submit(way) for way in ways]
                eventually(lambda: server.usage()["queued_calls"] == len(ways))
                yield server, driver, clients, waiting
            finally:
                driver.go.set()


@each_device
def test_all_work_is_refused_when_the_queue_is_full(version):
    driver, reached = HeldDriver(), Methods()
    with (
        Server(driver, version, threads=1, limits=Limits(queued_calls=0)) as server,
        ThreadPoolExecutor() as threads,
        ExitStack() as clients,
    ):
        server._gate.observers.append(reached)
        ways = list(tour(server, clients))
        threads.submit(check_adder, clients.enter_context(connect(server.address)).prepare(adder()))
        clients.callback(driver.go.set)
        assert driver.started.wait(30)
        reached.clear()
        for way in ways:
            with pytest.raises(DeviceUnavailable, match="--max-queued-calls"):
                way()
    missed = {method for method in hal_methods(version) if not LIGHT.search(method)} - reached
    assert not missed, "add a way to reach each to `tour`"


@each_device
def test_all_work_leaves_the_queue_with_its_client(version):
    with every_way_queued(version) as (server, _, clients, _):
        clients.close()
        eventually(lambda: not server.usage()["queued_calls"])
        assert server.usage()["running_calls"] == 1


@each_device
def test_all_work_is_drained(version):
    with every_way_queued(version) as (server, driver, _, waiting), ThreadPoolExecutor() as threads:
        stopping = threads.submit(server.stop, 600)
        eventually(lambda: server._gate.activity.is_draining)
        driver.go.set()
        for each in waiting:
            each.result()
        stopping.result(30)


@pytest.mark.parametrize("stage", ["validate", "declined", "prepare"])
def test_work_on_a_long_model_can_be_stopped_all_along(stage):
    def checks_for(length, stop_at=None):
        builder, checks = ModelBuilder(), []
        x = builder.input((1,))
        for _ in range(length):
            x = builder.relu(x)
        model, device = builder.finish(x), Device(ReferenceDriver())
        given = (model, Version.V1_0) if stage == "validate" else (validate_model(model),)
        with within(Budget(is_wanted=lambda: checks.append(1) or len(checks) != stop_at)):
            getattr(device, stage)(*given)
        return len(checks)

    checks = checks_for(600)
    assert checks > 2 * checks_for(10)
    with pytest.raises(GeneralFailure, match="client has gone"):
        checks_for(600, checks // 2)


@pytest.mark.parametrize("method", PROBES)
def test_a_probe_is_answered_among_any_number_of_silent_ones(method):
    token = [("authorization", "Bearer a-long-random-word")]
    with (
        Server(credentials=Credentials(token="a-long-random-word")) as server,
        own_channel(server) as flooder,
        own_channel(server) as prober,
        silent_calls(prober, method, 1, token) as (slow,),
    ):
        eventually(lambda: held(server))
        with silent_calls(flooder, method, PLACES + 60, token) as calls:
            eventually(lambda: sum(call.done() for call in calls) == 61)
            assert not slow.done()  # Though it is the oldest.
            assert {outcome(each, method, token)[0] for each in (prober, flooder)} == {Code.OK}


def test_a_client_may_ping_every_second():
    pings = [("grpc.keepalive_time_ms", 1000), ("grpc.http2.max_pings_without_data", 0)]
    with Server() as server, own_channel(server, *pings) as channel:
        session = channel.unary_stream("/nnhal.v1_0.IHost/openSession")(b"", timeout=6)
        with pytest.raises(grpc.RpcError) as raised:  # gRPC's default hangs up at the fourth.
            list(session)
    assert raised.value.code() is Code.DEADLINE_EXCEEDED
