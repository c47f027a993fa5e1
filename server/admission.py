"""The gate that every call passes: the token, a place in its lane, and the record of its end.

It goes by a method's shape, so a new service needs nothing here. A call holds a worker thread for
as long as it is open. Each lane has workers of its own, and so none can starve another.
"""

import hashlib
import hmac
import logging
import time
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import grpc
from google.protobuf.message import DecodeError

from nnhal.common.budget import Budget, within
from nnhal.common.limits import Claim, OverLimit, Quota
from nnhal.common.resources import Resources
from nnhal.server.activity import Activity
from nnhal.server.interception import Behaviour, Handler, behaviour_of

_log = logging.getLogger("nnhal.server")
_Code = grpc.StatusCode
_HEALTH, _REFLECTION = "/grpc.health.", "/grpc.reflection."
_SIDE_LANES = ("health_checks", "health_watches", "reflection")
_SIDE_PLACES = 32
_REFUSING_WORKERS = 32
# A client needs these to collect the result of an execution that was running.
_WHILE_DRAINING = ("/readPool", "/release", "/waitFence", "/getExecutionInfo", "/copyTo")
_COUNTED_MESSAGE_BYTES = 4 << 20


class Observer(Protocol):
    """Is told of every call, on the thread that serves it."""

    def replied(self, method: str, reply: Any) -> None: ...

    def ended(self, method: str, code: str, seconds: float, peer: str) -> None: ...


class _Refusal(Exception):
    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        self.code, self.details = code, details


@dataclass(frozen=True)
class _Method:
    name: str
    lane: str
    behaviour: Behaviour
    parse: Callable[[bytes], Any]
    takes_stream: bool


class Gate:
    """`guarded` is the layer. `workers` is how many threads its server needs."""

    def __init__(
        self, resources: Resources, token: str | None, observers: Sequence[Observer] = ()
    ) -> None:
        limits = resources.limits
        self.activity = Activity()
        self.lanes = {name: Quota.of(limits, name) for name in ("calls", "sessions", "bursts")}
        self.workers = sum(getattr(limits, name) for name in self.lanes)
        for name in _SIDE_LANES:
            self.lanes[name] = Quota(_SIDE_PLACES, f"the fixed limit of {_SIDE_PLACES}")
        self.workers += _SIDE_PLACES * len(_SIDE_LANES) + _REFUSING_WORKERS
        self._memory = resources.memory
        self._token = _digest(token) if token else None
        self._observers = observers

    def guarded(self, name: str, handler: Handler) -> Handler:
        """Each method is served as if it took a stream, to be admitted before it is read."""
        method = _Method(
            name,
            _lane_of(name, handler),
            behaviour_of(handler),
            handler.request_deserializer,
            handler.request_streaming,
        )

        def one(messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            with self._admitted(method, messages, context) as request:
                return self._seen(name, method.behaviour(request, context))

        def many(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Any]:
            with self._admitted(method, messages, context) as request:
                for reply in method.behaviour(request, context):
                    yield self._seen(name, reply)

        if handler.response_streaming:
            return grpc.stream_stream_rpc_method_handler(many, None, handler.response_serializer)
        return grpc.stream_unary_rpc_method_handler(one, None, handler.response_serializer)

    @contextmanager
    def _admitted(
        self, method: _Method, messages: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[Any]:
        """Gives the call's request, or the stream of them."""
        started, code, details = time.perf_counter(), _Code.CANCELLED, ""
        peer = context.peer() if self._observers else ""
        try:
            self._check(method, context)
            with (
                self.lanes[method.lane].claim(1, "another call"),
                Claim(self._memory) as memory,
                within(Budget(is_wanted=context.is_active, client=context.peer)),
            ):
                if method.lane == "calls":
                    self.activity.begin()
                    # Not at the end of this block: the reply is still to be sent then.
                    if not context.add_callback(self.activity.end):
                        self.activity.end()
                if method.lane == "bursts":
                    with closing(self._as_work(messages)) as work:
                        yield (_parsed(method, message) for message in work)
                elif method.takes_stream:
                    yield (_parsed(method, message) for message in messages)
                else:
                    yield _only_request(method, messages, memory)
            code = _Code.OK
        except grpc.RpcError as error:  # The client has gone, or gRPC has refused a message.
            # gRPC keeps the error, whose frames would keep the call's pools.
            traceback.clear_frames(error.__traceback__)
            raise
        except _Refusal as refusal:
            code, details = refusal.code, refusal.details
        except OverLimit as error:
            code, details = _Code.RESOURCE_EXHAUSTED, str(error)
        except Exception as error:
            _log.exception("%s failed unexpectedly", method.name)
            code, details = _Code.INTERNAL, f"the server failed with {type(error).__name__}"
        finally:
            for observer in self._observers:
                observer.ended(method.name, code.name, time.perf_counter() - started, peer)
        if details:
            if code in (_Code.UNAUTHENTICATED, _Code.RESOURCE_EXHAUSTED):
                _log.warning("refused %s from %s: %s", method.name, context.peer(), details)
            context.abort(code, details)

    def _check(self, method: _Method, context: grpc.ServicerContext) -> None:
        if method.name.startswith(_HEALTH):
            return
        if self._token:
            header = next((v for k, v in context.invocation_metadata() if k == "authorization"), "")
            scheme, _, token = str(header).partition(" ")
            if scheme.lower() != "bearer":
                raise _Refusal(_Code.UNAUTHENTICATED, "a bearer token is required")
            if not hmac.compare_digest(_digest(token.strip()), self._token):
                raise _Refusal(_Code.UNAUTHENTICATED, "the bearer token is wrong")
        if not method.name.endswith(_WHILE_DRAINING):
            self._require_open()

    def _require_open(self) -> None:
        if self.activity.is_draining:
            raise _Refusal(_Code.UNAVAILABLE, "the device is shutting down")

    def _as_work(self, messages: Iterator[bytes]) -> Generator[bytes, None, None]:
        """A burst is at work from when it gets a message until it asks for the next."""
        for message in messages:
            self.activity.begin()
            try:
                self._require_open()
                yield message
            finally:
                self.activity.end()

    def _seen(self, name: str, reply: Any) -> Any:
        for observer in self._observers:
            observer.replied(name, reply)
        return reply


def _lane_of(name: str, handler: Handler) -> str:
    if name.startswith(_HEALTH):
        return "health_watches" if handler.response_streaming else "health_checks"
    if name.startswith(_REFLECTION):
        return "reflection"
    if handler.request_streaming and handler.response_streaming:
        return "bursts"
    return "sessions" if name.endswith("/openSession") else "calls"


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not give the token's away."""
    return hashlib.sha256(token.encode(errors="backslashreplace")).digest()


def _only_request(method: _Method, messages: Iterator[bytes], memory: Claim) -> Any:
    if (message := next(messages, None)) is None:
        raise _Refusal(_Code.INVALID_ARGUMENT, f"{method.name} needs a request message")
    if len(message) > _COUNTED_MESSAGE_BYTES:
        memory.grow_to(2 * len(message), "a message")  # Parsed, and its inline pools copied out.
    return _parsed(method, message)


def _parsed(method: _Method, message: bytes) -> Any:
    try:
        return method.parse(message)
    except (DecodeError, UnicodeError):
        raise _Refusal(
            _Code.INVALID_ARGUMENT, f"the bytes sent are not a request of {method.name}"
        ) from None
