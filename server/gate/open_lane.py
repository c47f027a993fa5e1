"""A lane for calls that must never be refused: probes, and those that free or signal."""

import threading
from collections import Counter

import grpc

PLACES = 128


class OpenLane:
    """Admits every call. When it is full, it cancels an older call to make room.

    An open call holds a thread even if it never sends its message, so their number has a bound.
    The one that goes is the oldest of the connection that has the most.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._peers: dict[grpc.ServicerContext, str] = {}

    @property
    def used(self) -> int:
        return len(self._peers)

    def enter(self, call: grpc.ServicerContext) -> None:
        peer = call.peer()
        with self._lock:
            self._peers[call] = peer
            if len(self._peers) <= PLACES:
                return
            ((greediest, _),) = Counter(self._peers.values()).most_common(1)
            oldest = next(each for each, its in self._peers.items() if its == greediest)
            del self._peers[oldest]
        oldest.cancel()

    def leave(self, call: grpc.ServicerContext) -> None:
        with self._lock:
            self._peers.pop(call, None)
