"""Prometheus metrics. This needs the `metrics` extra, and is imported only when asked for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    start_http_server,
)
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nnhal.common.support.address import Address
from nnhal.common.support.errors import BadInput

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics(Collector):
    """An observer of calls, which also reports `usage()` whenever it is scraped."""

    def __init__(self, usage: Callable[[], Mapping[str, int]]) -> None:
        self._usage = usage
        self._registry = registry = CollectorRegistry(auto_describe=False)
        registry.register(self)
        ProcessCollector(registry=registry)
        self._calls = Counter(
            "nnhal_calls", "Calls that ended, by gRPC code.", ["method", "code"], registry=registry
        )
        self._replies = Counter(
            "nnhal_replies", "Replies, by ErrorStatus.", ["method", "status"], registry=registry
        )
        self._seconds = Histogram(
            "nnhal_call_seconds", "Time open.", ["method"], registry=registry, buckets=_BUCKETS
        )

    def serve(self, address: Address, resources: ExitStack) -> Address:
        """Answers HTTP until `resources` closes. Returns the address with its real port."""
        if address.path:
            raise BadInput(f"metrics are served on HOST:PORT, not on {address}")
        try:
            http, _ = start_http_server(address.port, address.host, self._registry)
        except (OSError, UnicodeError) as error:
            raise BadInput(f"cannot serve metrics on {address}: {error}") from None
        resources.callback(http.server_close)
        resources.callback(http.shutdown)
        return replace(address, port=http.server_port)

    def collect(self) -> Iterator[Metric]:
        gauge = GaugeMetricFamily("nnhal_in_use", "What clients hold now.", labels=["resource"])
        for name, amount in self._usage().items():
            gauge.add_metric([name], amount)
        yield gauge

    def replied(self, method: str, reply: Any) -> None:
        if status := _status_of(reply):
            self._replies.labels(method, status).inc()

    def ended(self, method: str, code: str, seconds: float, peer: str) -> None:
        self._calls.labels(method, code).inc()
        self._seconds.labels(method).observe(seconds)


def _status_of(reply: Any) -> str | None:
    """Returns the ErrorStatus name of a reply, or of the reply that a stream's message wraps."""
    if field := reply.DESCRIPTOR.fields_by_name.get("status"):
        value = field.enum_type.values_by_number.get(reply.status)
        return str(value.name if value else reply.status)
    for oneof in reply.DESCRIPTOR.oneofs:
        # A callback's notification repeats or overrules its launch.
        if (kind := reply.WhichOneof(oneof.name)) not in (None, "launch"):
            inner = getattr(reply, kind)
            return _status_of(inner) if hasattr(inner, "DESCRIPTOR") else None
    return None
