"""Serving a device on grpcio's threaded server."""

import logging
import os
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from nnhal.common.hosting.call_kind import CallKind
from nnhal.common.hosting.device import Device
from nnhal.common.hosting.host import Host
from nnhal.common.hosting.limits import Limits, receivable_bytes
from nnhal.common.hosting.resources import Resources
from nnhal.common.model.enums import Version
from nnhal.common.runtime.driver import Driver
from nnhal.common.support.address import Address
from nnhal.common.support.credentials import Credentials, FilePath
from nnhal.common.support.errors import BadInput
from nnhal.server.alterations import Parts
from nnhal.server.drivers import load_driver
from nnhal.server.faults import FAULTS
from nnhal.server.gate.admission import Gate, Observer
from nnhal.server.gate.listening import listen_on
from nnhal.server.gate.watchdog import await_hang
from nnhal.server.interception import Behaviour, Handler, Layer, Layers, behaviour_of, layer_of
from nnhal.server.process.housekeeping import keep_house
from nnhal.server.process.logs import CallLog
from nnhal.server.process.state import load_cache_key
from nnhal.server.quirks import install_quirks
from nnhal.server.versions import default_version, require_version, served_versions, version_module

DEFAULT_THREADS = os.cpu_count() or 1
# After a hang, so that probes see NOT_SERVING and other work can finish.
_HUNG_GRACE_SECONDS = 2.0
_PING_INTERVAL_MS = 500  # Half of what docs/protocol.md allows, since pings arrive unevenly.
_log = logging.getLogger("nnhal.server")


class Server:
    """A running device that serves `version`, and up to 1.3 all older ones. Port 0 picks a port.

    The other arguments are hal-server's flags of the same names. `address`, `health_address` and
    `metrics_address` say where it listens; the last two are None unless they were asked for.
    A server whose driver hangs sets `has_hung`, and stops by itself.
    """

    def __init__(
        self,
        driver: Driver | None = None,
        version: Version | str | None = None,
        listen: str = "127.0.0.1:0",
        *,
        threads: int = DEFAULT_THREADS,
        faults: Sequence[str] = (),
        quirks: Sequence[str] = (),
        state_dir: FilePath | None = None,
        profile: FilePath | None = None,
        limits: Limits | None = None,
        credentials: Credentials | None = None,
        health_listen: str | None = None,
        metrics_listen: str | None = None,
        _board: memoryview | None = None,
    ) -> None:
        self.version = require_version(version or default_version())
        credentials = credentials or Credentials()
        resources = Resources(threads, limits, _board)
        device = Device(driver or load_driver("reference"), resources)
        self._host = Host(device, resources, mutual_tls=bool(credentials.tls_ca))
        self._host.version = self.version
        if state_dir:
            self._host.cache_key = load_cache_key(Path(state_dir))
        parts = Parts(self._host)
        install_quirks(quirks, self.version, parts)
        device.driver = _with_profile(device.driver, profile)
        for fault in FAULTS.choose(faults, self.version):
            fault.install(parts)
        self.name = self._host.device.driver.name
        self.has_hung = False
        self.health_address: str | None = None
        self.metrics_address: str | None = None
        self._health = health.HealthServicer(experimental_non_blocking=False)
        self._stopped = threading.Event()
        observers: list[Observer] = [CallLog()] if _log.isEnabledFor(logging.DEBUG) else []
        self._kinds: dict[str, CallKind] = {}
        self._gate = Gate(self._host, self._kinds, credentials.token, observers)
        with ExitStack() as self._running:
            if metrics_listen:
                observers.append(self._serve_metrics(Address.parse(metrics_listen)))
            server = self._new_server(parts.layers)
            self._add_services(server)
            address = self._start(server, listen, credentials)
            if health_listen:
                plain = self._start(self._new_server(), health_listen, Credentials())
                self.health_address = str(plain)
            running = self._running.pop_all()
        self._running = running
        self.address = str(address)
        if not (address.is_local or credentials.token or credentials.uses_tls):
            _log.warning(
                "%s is beyond loopback, with no TLS and no token: anyone who can reach it can use "
                "the device; see --tls-cert and --token-file",
                address,
            )
        chores = (self._host, self._stopped)
        threading.Thread(target=keep_house, args=chores, name="nnhal-expiry", daemon=True).start()
        threading.Thread(target=self._stop_if_hung, name="nnhal-watchdog", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self, grace: float = 0) -> None:
        """Admits no more calls, gives those running up to `grace` seconds, and ends the rest."""
        activity, deadline = self._gate.activity, time.monotonic() + grace
        activity.drain()
        self._health.enter_graceful_shutdown()
        while not activity.is_quiet and time.monotonic() < deadline:
            if self._stopped.wait(0.02):  # Another thread has stopped it with less grace.
                break
        self._stopped.set()
        self._host.resources.why_closed = "the device has stopped"
        self._running.close()

    def usage(self) -> dict[str, int]:
        """Returns what clients hold now: objects in all and by kind, open calls, and memory."""
        host = self._host
        kinds = {"prepared model": 0, "pool": 0, **host.objects.counts()}
        return {
            "objects": sum(kinds.values()),
            **{f"{kind.replace(' ', '_')}s": count for kind, count in kinds.items()},
            **{name: lane.used for name, lane in self._gate.lanes.items()},
            "local_bursts": host.local_bursts.used,
            "queued_calls": host.resources.queue.used,
            "running_calls": sum(turn.is_taken for turn in host.resources.turns),
            "memory_bytes": host.memory.used,
        }

    def _stop_if_hung(self) -> None:
        if await_hang(self._host.resources, self._stopped):
            self._gate.activity.begin(self)  # The hung work, even if its client has gone.
            self.has_hung = True
            self.stop(_HUNG_GRACE_SECONDS)

    def _new_server(self, layers: Sequence[Layer] = ()) -> grpc.Server:
        limits = self._host.limits
        patience = round(limits.keepalive_seconds * 1000)
        options = {
            # Otherwise a second server shares the port in silence, and gets half the calls.
            "grpc.so_reuseport": 0,
            "grpc.max_receive_message_length": receivable_bytes(limits),
            # It takes all of these to notice a frozen client, whose kernel still answers TCP.
            "grpc.keepalive_time_ms": patience,
            "grpc.keepalive_timeout_ms": patience,
            "grpc.http2.ping_timeout_ms": patience,
            "grpc.http2.max_pings_without_data": 0,
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.min_ping_interval_without_data_ms": _PING_INTERVAL_MS,
        }
        server = grpc.server(
            ThreadPoolExecutor(self._gate.workers, "nnhal-call"),
            interceptors=[Layers([layer_of(self._carried), self._gate.guarded, *layers])],
            options=list(options.items()),
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        return server

    def _carried(self, method: str, handler: Handler, behaviour: Behaviour) -> Behaviour:
        """Lets a version's CARRIERS move a method's messages off gRPC, outside the gate."""
        for served in served_versions(self.version):
            if carry := getattr(version_module(served, "servicers"), "CARRIERS", {}).get(method):
                return partial(carry, self._host, behaviour)
        return behaviour

    def _add_services(self, server: grpc.Server) -> None:
        recorder = _Recorder(server)
        for served in served_versions(self.version):
            version_module(served, "servicers").add_services(recorder, self._host)
        self._kinds |= recorder.kinds
        for name in recorder.names:
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        names = [*recorder.names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, server)

    def _start(self, server: grpc.Server, listen: str, credentials: Credentials) -> Address:
        address = listen_on(server, Address.parse(listen), credentials, self._running)
        server.start()
        self._running.callback(lambda: server.stop(0).wait())
        return address

    def _serve_metrics(self, address: Address) -> Observer:
        try:
            from nnhal.server.process.metrics import Metrics
        except ModuleNotFoundError:
            raise BadInput("metrics need an extra: install nnhal[metrics]") from None
        metrics = Metrics(self.usage)
        self.metrics_address = str(metrics.serve(address, self._running))
        return metrics


class _Recorder:
    """Stands in for a server while services are added, to learn their names and calls' kinds."""

    def __init__(self, server: grpc.Server) -> None:
        self.names: list[str] = []
        self.kinds: dict[str, CallKind] = {}
        self._server = server

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, Handler]) -> None:
        self.names.append(service)
        for name, handler in handlers.items():
            self.kinds[f"/{service}/{name}"] = CallKind.of(behaviour_of(handler))
        self._server.add_registered_method_handlers(service, handlers)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._server, name)


def _with_profile(driver: Driver, profile: FilePath | None) -> Driver:
    if profile is None:
        return driver
    from nnhal.server.profiles import load_profile

    return load_profile(os.fspath(profile)).apply(driver)
