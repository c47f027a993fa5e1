"""One side of a same-host burst's socket, mailboxes and eventfds. burst.proto has the layout."""

import os
import select
import socket
import struct
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress

from nnhal.common.support.shared_memory import close_all, map_sealed

_POLL_SECONDS = 400e-6
_LONGEST_REST = 256
_HEADER = struct.Struct("<QQ")
_START = _HEADER.size


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)


def socket_address(name: str) -> str:
    return f"\0nnhal-burst-{name}"


class Queue:
    """One side's mailboxes. It owns `connection` and `eventfds`, of which the device's is first.

    They are closed when the queue is collected, so that no thread can use a number that is free.
    """

    def __init__(
        self, connection: socket.socket, memfd: int, eventfds: Sequence[int], is_device: bool
    ) -> None:
        self.connection = connection
        weakref.finalize(self, connection.close)
        weakref.finalize(self, close_all, eventfds)
        half = os.fstat(memfd).st_size // 2
        if half <= _START:
            raise ValueError("has no room for a message")
        memory = memoryview(map_sealed(memfd, 2 * half))
        order = 1 if is_device else -1
        self._inbox, self.outbox = (memory[:half], memory[half:])[::order]
        self._own_bell, self._other_bell = eventfds[::order]
        self.capacity = half - _START
        self._posted = self._taken = 0
        self._rest, self._next_rest = 0, 1
        self._poll = select.epoll()
        self._poll.register(connection, select.EPOLLIN)
        # By edges, the eventfd is never read: that saves a call, and one that a peer could block.
        self._poll.register(self._own_bell, select.EPOLLIN | select.EPOLLET)

    def post(self, message: bytes, length: int | None = None) -> None:
        """Sends a message of at most `capacity` bytes. A check may claim a false `length`."""
        self.outbox[_START : _START + len(message)] = message
        self._posted += 1
        _HEADER.pack_into(self.outbox, 0, self._posted, length or len(message))
        os.eventfd_write(self._other_bell, 1)

    def wait(self, seconds: float = -1) -> tuple[bytes | None, bool]:
        """Returns a copy of any new message, and whether the socket has a packet or was hung up."""
        message, has_packet = None, False
        for descriptor, _ in self._events(seconds):
            if descriptor != self._own_bell:
                has_packet = True
                continue
            count, length = _HEADER.unpack_from(self._inbox)
            if count != self._taken:
                self._taken = count
                fits = length <= self.capacity
                message = self._inbox[_START : _START + length].tobytes() if fits else b""
        return message, has_packet

    def _events(self, seconds: float) -> list[tuple[int, int]]:
        """Waits for events. A core that sleeps wakes with cold caches, and is half again as slow.

        So this polls for a moment first. Each time that is in vain, it does so less often.
        """
        poll = self._poll.poll
        if self._rest:
            self._rest -= 1
            return poll(seconds, 2)
        end = time.perf_counter() + _POLL_SECONDS
        while not (events := poll(0, 2)):
            if time.perf_counter() > end:
                self._rest = self._next_rest
                self._next_rest = min(2 * self._next_rest, _LONGEST_REST)
                return poll(seconds, 2)
        self._next_rest = 1
        return events

    def hang_up(self) -> None:
        """Wakes both sides for good. Any thread may call it."""
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        # A peer that has filled its eventfd would otherwise hold a thread in `post`.
        with suppress(OSError):
            os.preadv(self._other_bell, [bytearray(8)], -1, os.RWF_NOWAIT)
