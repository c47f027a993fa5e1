"""The gate that every call passes: the token, a place in its lane, and the record of its end.

A method's lane follows from the CallKind that it declares, so a new service needs nothing here. A
call holds a worker thread for as long as it is open. Each lane has workers of its own, and so none
can starve another.
"""

import hashlib
import hmac
import logging
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import Token
from dataclasses import dataclass
from typing import Any, Protocol, Self

import grpc
from google.protobuf.message import DecodeError

from nnhal.common.hosting.call_kind import CallKind
from nnhal.common.hosting.host import Host
from nnhal.common.hosting.limits import MESSAGE_COPIES, USUAL_MESSAGE_BYTES
from nnhal.common.model.budget import Budget, budgets
from nnhal.common.runtime.quota import OverLimit, Quota
from nnhal.server.gate.open_lane import PLACES, OpenLane
from nnhal.server.interception import Behaviour, Handler, behaviour_of

_log = logging.getLogger("nnhal.server")
_Code = grpc.StatusCode
_HEALTH, _REFLECTION = "/grpc.health.", "/grpc.reflection."
# For each kind: its lane, whether a stopping server waits for it, and whether it still admits it.
_RULES = {
    CallKind.WORK: ("calls", True, False),
    CallKind.COLLECT: ("calls", True, True),
    CallKind.WAIT: ("waits", True, True),
    CallKind.FREE: ("frees", True, True),
    CallKind.SESSION: ("sessions", False, False),
    CallKind.BURST: ("bursts", False, False),
}
_OPEN_LANES = ("frees", "health_checks", "health_watches", "reflection")
_REFUSING_WORKERS = 32
_DRAINING = "the device is shutting down"
_SMALL_MESSAGE_BYTES = 64 << 10
# So many calls may each have a message of the usual size, however low the memory limit is.
_UNCOUNTED_CALLS = 2


class Observer(Protocol):
    """Something that is told of every call, on the thread that serves it."""

    def replied(self, method: str, reply: Any) -> None: ...

    def ended(self, method: str, code: str, seconds: float, peer: str) -> None: ...


class _Refusal(Exception):
    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        self.code, self.details = code, details


@dataclass(frozen=True)
class _Method:
    name: str
    lane: Quota | OpenLane
    behaviour: Behaviour
    parse: Callable[[bytes], Any]
    takes_stream: bool
    needs_token: bool
    is_burst: bool
    is_work: bool
    while_draining: bool


class Gate:
    """Admits calls. `guarded` wraps a method, and its server needs `workers` threads.

    `kinds` has the CallKind of each of the HAL's methods, by the time that it is first called.
    """

    def __init__(
        self,
        host: Host,
        kinds: Mapping[str, CallKind],
        token: str | None,
        observers: Sequence[Observer] = (),
    ) -> None:
        limits = host.limits
        self.activity = host.resources.activity
        self.lanes: dict[str, Quota | OpenLane] = {
            "calls": limits.quota("calls"),
            "waits": limits.quota("calls"),
            "sessions": limits.quota("sessions"),
            "bursts": host.bursts,
            **{name: OpenLane() for name in _OPEN_LANES},
        }
        self.workers = 2 * limits.calls + limits.sessions + limits.bursts
        self.workers += PLACES * len(_OPEN_LANES) + _REFUSING_WORKERS
        self.memory = host.memory
        self._kinds = kinds
        self._token = _digest(token) if token else b""
        self.observers = observers

    def guarded(self, name: str, handler: Handler) -> Handler:
        """Wraps a method as if it took a stream, so that a call is admitted before it is read."""
        probe = _lane_of_probe(name, handler)
        lane, is_work, while_draining = (probe, False, True) if probe else _RULES[self._kinds[name]]
        method = _Method(
            name,
            self.lanes[lane],
            behaviour_of(handler),
            handler.request_deserializer,
            handler.request_streaming,
            needs_token=bool(self._token) and not name.startswith(_HEALTH),
            is_burst=lane == "bursts",
            is_work=is_work,
            while_draining=while_draining,
        )

        def one(messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            with _Call(self, method, context) as call:
                reply = method.behaviour(call.admit(messages), context)
                for observer in self.observers:
                    observer.replied(name, reply)
                return reply

        def many(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Any]:
            with _Call(self, method, context) as call:
                for reply in method.behaviour(call.admit(messages), context):
                    for observer in self.observers:
                        observer.replied(name, reply)
                    yield reply

        if handler.response_streaming:
            return grpc.stream_stream_rpc_method_handler(many, None, handler.response_serializer)
        return grpc.stream_unary_rpc_method_handler(one, None, handler.response_serializer)

    def require_token(self, context: grpc.ServicerContext) -> None:
        header = next((v for k, v in context.invocation_metadata() if k == "authorization"), "")
        scheme, _, token = str(header).partition(" ")
        if scheme.lower() != "bearer":
            raise _Refusal(_Code.UNAUTHENTICATED, "a bearer token is required")
        if not hmac.compare_digest(_digest(token.strip()), self._token):
            raise _Refusal(_Code.UNAUTHENTICATED, "the bearer token is wrong")


class _Call:
    """One call's way through the gate. Leaving the block gives back what it holds."""

    _held: Quota | OpenLane | None = None
    _budget: Token[Budget] | None = None
    _message_bytes = 0
    _is_working = _is_over = False

    def __init__(self, gate: Gate, method: _Method, context: grpc.ServicerContext) -> None:
        self._gate, self._method, self._context = gate, method, context
        if gate.observers:
            self._started, self._peer = time.perf_counter(), context.peer()

    def __enter__(self) -> Self:
        return self

    def admit(self, messages: Iterator[bytes]) -> Any:
        """Checks the token and takes a place. Returns the call's request, or the stream of them."""
        gate, method, context = self._gate, self._method, self._context
        if method.needs_token:
            gate.require_token(context)
        if gate.activity.is_draining and not method.while_draining:
            raise _Refusal(_Code.UNAVAILABLE, _DRAINING)
        if isinstance(lane := method.lane, Quota):
            lane.take(1, "another call")
        else:
            lane.enter(context)
        self._held = lane
        self._budget = budgets.set(Budget(is_wanted=self._is_wanted, client=context.peer))
        if method.is_work:
            gate.activity.begin(self)
        if not context.add_callback(self._ended):
            self._ended()
        if method.is_burst:
            return self._as_work(messages)
        if method.takes_stream:
            return map(self._parsed, messages)
        if (message := next(messages, None)) is None:
            raise _Refusal(_Code.INVALID_ARGUMENT, f"{method.name} needs a request message")
        return self._parsed(message)

    def __exit__(self, kind: object, error: BaseException | None, trace: Any) -> None:
        gate = self._gate
        if self._is_working:
            self._is_working = False
            gate.activity.end(self)
        if self._message_bytes:
            gate.memory.give(self._message_bytes)
        if isinstance(self._held, Quota):
            self._held.give(1)
        elif self._held:
            self._held.leave(self._context)
        if self._budget:
            budgets.reset(self._budget)
        code, details = (_Code.OK, "") if error is None else self._outcome(error)
        for observer in gate.observers:
            seconds = time.perf_counter() - self._started
            observer.ended(self._method.name, code.name, seconds, self._peer)
        if details:
            if code in (_Code.UNAUTHENTICATED, _Code.RESOURCE_EXHAUSTED):
                peer = self._context.peer()
                _log.warning("refused %s from %s: %s", self._method.name, peer, details)
            self._context.abort(code, details)

    def _parsed(self, message: bytes) -> Any:
        if len(message) > _SMALL_MESSAGE_BYTES or self._message_bytes:
            self._count(len(message))
        try:
            return self._method.parse(message)
        except (DecodeError, UnicodeError):
            raise _Refusal(
                _Code.INVALID_ARGUMENT, f"the bytes sent are not a request of {self._method.name}"
            ) from None

    def _count(self, size: int) -> None:
        """Counts the call's latest message against the memory limit, in place of the one before."""
        method, memory = self._method, self._gate.memory
        memory.give(self._message_bytes)
        self._message_bytes = 0
        # A stream's bytes go into pools that are counted, and those may have filled the memory.
        is_spared = method.takes_stream or method.lane.used <= _UNCOUNTED_CALLS
        if size > _SMALL_MESSAGE_BYTES + USUAL_MESSAGE_BYTES * is_spared:
            memory.take(MESSAGE_COPIES * size, "a message")
            self._message_bytes = MESSAGE_COPIES * size

    def _ended(self) -> None:
        """Notes that gRPC has sent the last reply, or that the call was cancelled."""
        self._is_over = True
        if self._method.is_work:
            self._gate.activity.end(self)

    def _is_wanted(self) -> bool:
        return not self._is_over

    def _outcome(self, error: BaseException) -> tuple[grpc.StatusCode, str]:
        # gRPC keeps the error, whose frames would keep the call's pools.
        traceback.clear_frames(error.__traceback__)
        if isinstance(error, _Refusal):
            return error.code, error.details
        if isinstance(error, OverLimit):
            return _Code.RESOURCE_EXHAUSTED, str(error)
        # The client has gone, or gRPC has refused a message.
        if isinstance(error, grpc.RpcError) or not isinstance(error, Exception):
            return _Code.CANCELLED, ""
        _log.error("%s failed unexpectedly", self._method.name, exc_info=error)
        return _Code.INTERNAL, f"the server failed with {type(error).__name__}"

    def _as_work(self, messages: Iterator[bytes]) -> Iterator[Any]:
        """Yields a burst's messages, and counts each as work until the next is asked for."""
        activity = self._gate.activity
        for message in messages:
            activity.begin(self)
            self._is_working = True
            if activity.is_draining:
                raise _Refusal(_Code.UNAVAILABLE, _DRAINING)
            yield self._parsed(message)
            self._is_working = False
            activity.end(self)


def _lane_of_probe(name: str, handler: Handler) -> str | None:
    if name.startswith(_HEALTH):
        return "health_watches" if handler.response_streaming else "health_checks"
    return "reflection" if name.startswith(_REFLECTION) else None


def _digest(token: str) -> bytes:
    """Hashes a token, so that comparing two does not give the length away."""
    return hashlib.sha256(token.encode(errors="backslashreplace")).digest()
