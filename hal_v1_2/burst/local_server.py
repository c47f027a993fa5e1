"""The device's side of a same-host burst.

It is only another way for a burst's messages to travel. It lies outside all else that serves the
call, so the token, the limits, validation and metrics treat them as they do the stream's.
"""

import hmac
import os
import secrets
import socket
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any
from weakref import WeakValueDictionary

import grpc
from google.protobuf.message import DecodeError

from nnhal.common.hosting.host import Caller, Host
from nnhal.common.model.errors import GeneralFailure, InvalidArgument
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.common.runtime.quota import OverLimit
from nnhal.common.support.shared_memory import (
    SHARE_FOR_BURSTS,
    SHARE_FOR_POOLS,
    SharedPool,
    boot_id,
    close_all,
    map_sealed,
    receive_packet,
    require_spare_descriptors,
)
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.serving import failure
from nnhal.hal_v1_2.burst.queue import Queue, new_socket, socket_address
from nnhal.hal_v1_2.burst.server import shared_pools
from nnhal.hal_v1_2.stubs.burst_pb2 import BurstClientMessage, BurstDeviceMessage

_QUEUE_BYTES = 512 << 10
_BACKLOG = 16
_LONGEST_TEXT = 4096

Serve = Callable[[Iterator[bytes], grpc.ServicerContext], Generator[Wire, None, None]]


def carry_burst(
    host: Host, serve: Serve, stream: Iterator[bytes], context: grpc.ServicerContext
) -> Iterator[Wire]:
    """Serves a burst with `serve`, through shared memory if the client asks for that and can."""
    messages = _Messages(stream)
    with closing(serve(iter(messages), context)) as replies, ExitStack() as resources:
        configured = next(replies)
        if not configured.configured.status and _parsed(messages.first).configure.local:
            messages.queue = yield from _negotiate(host, stream, configured, resources)
        queue = messages.queue
        if queue and not context.add_callback(queue.hang_up):
            return
        yield configured
        if configured.configured.status:
            return
        if queue is None:
            yield from replies
            return
        shared_pools.set(messages.map_pool)
        # gRPC keeps a call's context in a reference cycle, which would keep the descriptors open.
        resources.callback(shared_pools.set, None)
        with suppress(BlockingIOError):  # The client has filled its eventfd.
            for reply in replies:
                data = reply.SerializeToString()
                queue.post(data if len(data) <= queue.capacity else _shortened(reply, queue))


def _negotiate(
    host: Host, stream: Iterator[bytes], configured: Wire, resources: ExitStack
) -> Generator[Wire, None, Queue | None]:
    """Offers a same-host burst and returns its queue, or None. A failure goes in `configured`."""
    name, key = secrets.token_hex(16), secrets.token_bytes(32)
    with ExitStack() as claims, ExitStack() as meeting:
        try:
            if not boot_id():
                raise OSError("it needs Linux")
            claims.enter_context(host.local_bursts.claim(1, "a same-host burst"))
            claims.enter_context(host.memory.claim(_QUEUE_BYTES, "a burst's queue"))
            require_spare_descriptors(SHARE_FOR_BURSTS)
            listener = meeting.enter_context(new_socket())
            listener.bind(socket_address(name))
            listener.listen(_BACKLOG)
        except (OSError, OverLimit) as error:
            configured.configured.message = str(error)
            return None
        yield BurstDeviceMessage(offer={"boot_id": boot_id(), "name": name, "key": key})
        answer = _parsed(next(stream, b""))
        try:
            if not answer.HasField("attach"):
                raise InvalidArgument("the answer to an offer must be attach")
            if not answer.attach:
                return None
            queue = _new_queue(_accept(listener, key))
        except (InvalidArgument, GeneralFailure) as error:
            configured.configured.MergeFrom(type(configured.configured)(**failure(error)))
            return None
        resources.push(claims.pop_all())
        resources.callback(queue.hang_up)
        return queue


def _accept(listener: socket.socket, key: bytes) -> socket.socket:
    """Returns the connection that has sent `key`. It came before attach, so nothing waits."""
    with suppress(OSError):
        for _ in range(2 * _BACKLOG):
            connection = listener.accept()[0]
            connection.setblocking(False)
            with suppress(OSError):
                if hmac.compare_digest(connection.recv(len(key) + 1), key):
                    return connection
            connection.close()
    raise InvalidArgument("no connection to the offer's socket has sent its key")


def _new_queue(connection: socket.socket) -> Queue:
    eventfds: list[int] = []
    try:
        with ExitStack() as undo:
            undo.callback(connection.close)
            undo.callback(close_all, eventfds)
            memory = SharedPool(_QUEUE_BYTES)
            eventfds.extend(os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK) for _ in range(2))
            socket.send_fds(connection, [b"\0"], [memory.descriptor, *eventfds])
            undo.pop_all()
        return Queue(connection, memory.descriptor, eventfds, is_device=True)
    except OSError as error:
        raise GeneralFailure(f"the burst's queue could not be set up: {error}") from None


def _parsed(message: bytes) -> Wire:
    try:
        return BurstClientMessage.FromString(message)
    except (DecodeError, UnicodeError):
        return BurstClientMessage()


def _shortened(reply: Wire, queue: Queue) -> bytes:
    reply.result.message = reply.result.message[:_LONGEST_TEXT]
    if reply.ByteSize() > queue.capacity or not reply.result.status:
        refusal = GeneralFailure(f"the reply does not fit the queue's {queue.capacity} bytes")
        reply = BurstDeviceMessage(result=failure(refusal))
    return bytes(reply.SerializeToString())


class _Messages:
    """A burst's messages: from the stream, and from `queue` once there is one."""

    def __init__(self, stream: Iterator[bytes]) -> None:
        self.first = b""
        self.queue: Queue | None = None
        self._stream = stream
        self._descriptors: Sequence[int] = ()
        self._mapped: WeakValueDictionary[Any, memoryview] = WeakValueDictionary()

    def __iter__(self) -> Iterator[bytes]:
        for self.first in self._stream:  # noqa: B020 - nothing is read before the call is admitted
            yield self.first
            break
        if (queue := self.queue) is None:
            yield from self._stream
            return
        while True:
            message, has_packet = queue.wait()
            if has_packet and not (yield from self._packets(queue)):
                return
            if message is not None:
                yield message

    def _packets(self, queue: Queue) -> Generator[bytes, None, bool]:
        """Yields the packets that are waiting, and returns whether the socket is still open."""
        while True:
            try:
                packet, self._descriptors = receive_packet(queue.connection)
            except OSError as error:
                return isinstance(error, BlockingIOError)
            try:
                if not packet:
                    return False
                yield packet
            finally:
                descriptors, self._descriptors = self._descriptors, ()
                close_all(descriptors)

    def map_pool(self, caller: Caller, position: int, size: int) -> memoryview:
        """Maps one of the latest packet's descriptors as a pool. Raises ValueError."""
        if position >= len(self._descriptors):
            raise ValueError("has no descriptor in its packet")
        descriptor, host = self._descriptors[position], caller.host
        host.limits.require("pool_bytes", size, "a pool has {} bytes")
        # A memfd that is in several slots is mapped and counted once.
        facts = os.fstat(descriptor)
        if (pool := self._mapped.get(key := (facts.st_dev, facts.st_ino, size))) is not None:
            return pool
        with host.memory.claim(size + BOOKKEEPING_BYTES, "a pool") as claim:
            try:
                require_spare_descriptors(SHARE_FOR_POOLS)
                mapping = map_sealed(descriptor, size)
            except OSError as error:
                raise OverLimit(f"no room to map a pool: {error}", is_transient=True) from None
            claim.pass_to(mapping)
        pool = self._mapped[key] = memoryview(mapping)
        return pool
