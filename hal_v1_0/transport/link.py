"""A client's connection: deadlines, the session, and gRPC failures as typed errors."""

import itertools
import re
import threading
import time
from collections.abc import Callable, Generator
from typing import Any

import grpc

from nnhal.common.hosting.limits import flag_of
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.replies import Reply
from nnhal.common.support.errors import CallTimeout, ProtocolError, TransportError, Unreachable
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.stubs import host_pb2, host_pb2_grpc, types_pb2

SESSION_KEY = "nnhal-session"
CHUNK_BYTES = 1 << 20
NO_ARGUMENTS = types_pb2.NoArguments()
_HOST = "/nnhal.v1_0.IHost/"
_FAILURES = (grpc.RpcError, ValueError)
_Metadata = tuple[tuple[str, str], ...]


class Unimplemented(ProtocolError):
    """The device does not serve a method."""


class Unauthenticated(Unreachable):
    """The device wants a token, or a different one."""


class Overloaded(TransportError):
    """The device has no room for the call, or for a message of its size."""


def read_reply(wire: Wire) -> dict[str, Any]:
    """Returns a reply's status and message, as fields of a Reply."""
    if not wire.status:
        return {"status": ErrorStatus.NONE, "message": wire.message}
    # By the message's own enum, since each version has its own statuses.
    if wire.status not in wire.DESCRIPTOR.fields_by_name["status"].enum_type.values_by_number:
        raise ProtocolError(f"the device answered with {wire.status}, which is no ErrorStatus")
    return {"status": ErrorStatus(wire.status), "message": wire.message}


def _serialized(message: Wire) -> bytes:
    return bytes(message.SerializeToString())


def checked(wire: Wire) -> Wire:
    """Returns a reply whose status is NONE, or else raises the HalError for it."""
    if wire.status:
        Reply(**read_reply(wire)).check()
    return wire


class Link:
    """A channel to one device. Every call through it ends within `timeout` seconds.

    `failures` counts the calls that gRPC has failed, even if their callers let that pass.
    """

    def __init__(
        self, channel: grpc.Channel, target: str, timeout: float, token: str | None = None
    ) -> None:
        self.channel = channel
        self.target = target
        self.timeout = timeout
        self.failures = 0
        self.host = host_pb2_grpc.IHostStub(channel)
        self._open_session = self._cancellable("openSession", host_pb2.OpenSessionReply.FromString)
        # These carry chunks as bytes, since protobuf would copy each three times more.
        self.write_pool: Callable[..., Any] = channel.stream_unary(
            _HOST + "writePool", None, types_pb2.Status.FromString
        )
        self.read_pool: Callable[..., Any] = channel.unary_stream(_HOST + "readPool", _serialized)
        self.read_part_of_pool = self._cancellable("readPool", None)
        self._session: Stream | None = None
        self._token = token
        self._access: _Metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._metadata: _Metadata = self._access

    def call(self, method: Callable[..., Wire], request: Any, timeout: float | None = None) -> Wire:
        """Makes a call that has one reply, and returns that."""
        try:
            return method(request, timeout=timeout or self.timeout, metadata=self._metadata)
        except _FAILURES as error:
            raise self.translated(error, timeout) from None

    def replies(self, method: Callable[..., Any], request: Wire) -> Generator[Wire, None, None]:
        """Yields the replies of a streaming call, all of which must come within one timeout."""
        try:
            call = method(request, timeout=self.timeout, metadata=self._metadata)
            try:
                yield from call
            finally:
                call.cancel()
        except _FAILURES as error:
            raise self.translated(error) from None

    def callback(self, method: Callable[..., Any], request: Wire) -> tuple[Wire, dict[str, Any]]:
        """Makes a call that has a callback. Returns its notification, and the fields of a Reply."""
        # A third event is already a fault, and a device might never stop sending.
        events = list(itertools.islice(self.replies(method, request), 3))
        kinds = [event.WhichOneof("event") or "empty" for event in events]
        if sorted(kinds) != ["launch", "notify"]:
            raise ProtocolError(
                "a callback's stream must have one launch and exactly one notify; "
                f"it had: {', '.join(kinds) or 'nothing'}"
            )
        notification = events[kinds.index("notify")].notify
        launch = read_reply(events[kinds.index("launch")].launch)["status"]
        fields = read_reply(notification)
        if launch not in (ErrorStatus.NONE, fields["status"]):
            raise ProtocolError(
                f"the launch failed with {launch.name}, but notify has {fields['status'].name}"
            )
        return notification, fields | {"launch": launch}

    def open_stream(self, method: Callable[..., Any], request: Any) -> "Stream":
        """Starts a call that stays open, with a timeout on each reply rather than on the whole."""
        try:
            return Stream(self, method(request, metadata=self._metadata))
        except _FAILURES as error:
            raise self.translated(error) from None

    def open_session(self) -> None:
        """Ties the objects made from now on to this link, in place of any earlier session."""
        self.end_session()
        self._metadata = self._access
        self._session = self.open_stream(self._open_session, NO_ARGUMENTS)
        session_id = checked(self._session.receive()).session_id
        if not (session_id.isascii() and session_id.isprintable() and session_id):
            raise ProtocolError("openSession must give an id of printable ASCII")
        self._metadata = (*self._access, (SESSION_KEY, session_id))

    @property
    def has_lost_session(self) -> bool:
        """Whether the connection broke under the session. gRPC may since have made a new one."""
        return self._session is not None and self._session.is_broken

    def close(self) -> None:
        self.end_session()
        self.channel.close()

    def end_session(self) -> None:
        """Frees the session's objects. Later calls still name the session, and find nothing."""
        if self._session:
            self._session.close()

    def sibling(self) -> "Link":
        """Returns a link on the same channel, outside this one's session."""
        return Link(self.channel, self.target, self.timeout, self._token)

    def translated(self, error: Exception, timeout: float | None = None) -> Exception:
        """Returns the TransportError for an error of gRPC's."""
        self.failures += 1
        if isinstance(error, grpc.RpcError):
            return self._typed(error, timeout or self.timeout)
        if "channel" in str(error).lower():
            return Unreachable(f"the connection to {self.target} is closed")
        return error

    def timed_out(self, timeout: float) -> CallTimeout:
        return CallTimeout(f"{self.target} did not answer within {timeout:g} s")

    def _cancellable(self, name: str, parse: Any) -> Callable[..., Any]:
        """Returns a streaming method of IHost whose calls can be cancelled without a leak.

        grpcio never frees such a call that it reads on the calling thread, nor its connection.
        """
        method = self.channel.stream_stream(_HOST + name, _serialized, parse)
        return lambda request, **options: method(iter([request]), **options)

    def _typed(self, error: Any, timeout: float) -> TransportError:
        code, details = error.code(), " ".join((error.details() or "").split())
        if self._token:  # A proxy or another maker's device may quote it.
            details = re.sub(rf"(?<!\w){re.escape(self._token)}(?!\w)", "[token]", details)
        if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
            return Unauthenticated(
                f"{self.target} refused the call: {details}; check HAL_TOKEN or --token-file"
            )
        if code is grpc.StatusCode.RESOURCE_EXHAUSTED:
            # gRPC itself refuses a long message, in words that know nothing of the server's flags.
            flags = f" ({flag_of('message_bytes')}, or a share of {flag_of('memory_bytes')})"
            hint = flags if "larger than max" in details else ""
            return Overloaded(f"{self.target} refused the call: {details}{hint}")
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return self.timed_out(timeout)
        if code is grpc.StatusCode.UNAVAILABLE:
            return Unreachable(
                f"cannot reach {self.target}: {details.rpartition('last error: ')[2]}"
            )
        kind = Unimplemented if code is grpc.StatusCode.UNIMPLEMENTED else ProtocolError
        return kind(f"{self.target} ended a call with gRPC status {code.name}: {details}")


class Stream:
    """The replies of an open call. gRPC has no timeout for one reply, so a thread keeps it."""

    def __init__(self, link: Link, call: Any) -> None:
        self._link = link
        self._call = call
        self._deadline: float | None = None
        self._expired = False
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="nnhal-deadline", daemon=True).start()

    def receive(self) -> Wire:
        """Returns the next reply. After a timeout the call is cancelled."""
        self._deadline = time.monotonic() + self._link.timeout
        try:
            return next(self._call)
        except StopIteration:
            raise ProtocolError("the device ended a stream that owed a message") from None
        except _FAILURES as error:
            if self._expired:
                raise self._link.timed_out(self._link.timeout) from None
            raise self._link.translated(error) from None
        finally:
            self._deadline = None

    def close(self) -> None:
        self._closed.set()
        self._call.cancel()

    @property
    def is_broken(self) -> bool:
        return bool(self._call.done() and self._call.code() is grpc.StatusCode.UNAVAILABLE)

    def when_done(self, action: Callable[[], object]) -> None:
        self._call.add_done_callback(lambda _: action())

    def _watch(self) -> None:
        while not self._closed.wait(min(self._link.timeout / 8, 1.0)) and not self._call.done():
            if (deadline := self._deadline) is not None and time.monotonic() > deadline:
                self._expired = True
                self.close()
