"""The objects that a device holds for its clients, and how long they live."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from nnhal.common.errors import InvalidArgument

_T = TypeVar("_T")
_CAUSES = "it was released, expired, belongs to another session, or is from before a restart"


@dataclass
class _Entry:
    value: object
    session: str | None
    used: float


class Objects:
    """Objects by unguessable id. One dies with its session or, without one, when left idle."""

    def __init__(self, idle_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._idle_seconds = idle_seconds
        self._clock = clock
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}
        self._owned: dict[str | None, set[str]] = {None: set()}

    def __len__(self) -> int:
        return len(self._entries)

    def open_session(self) -> str:
        session = secrets.token_hex(16)
        with self._lock:
            self._owned[session] = set()
        return session

    def close_session(self, session: str) -> None:
        with self._lock:
            for object_id in self._owned.pop(session, ()):
                del self._entries[object_id]

    def add(self, value: object, session: str | None) -> str:
        object_id = secrets.token_hex(16)
        with self._lock:
            if session not in self._owned:
                raise InvalidArgument("the session has ended, or is from before a restart")
            self._owned[session].add(object_id)
            self._entries[object_id] = _Entry(value, session, self._clock())
        return object_id

    def get(self, object_id: str, session: str | None, kind: type[_T], noun: str) -> _T:
        """Raises InvalidArgument, which calls the object a `noun`."""
        entry = self._entries.get(object_id)
        if not entry or entry.session not in (None, session) or not isinstance(entry.value, kind):
            raise InvalidArgument(f"no {noun} has this id: {_CAUSES}")
        entry.used = self._clock()
        return entry.value

    def release(self, object_id: str, session: str | None) -> None:
        with self._lock:
            self.get(object_id, session, object, "object")
            self._owned[self._entries.pop(object_id).session].remove(object_id)

    def expire(self) -> None:
        """Frees the idle objects that belong to no session."""
        oldest = self._clock() - self._idle_seconds
        with self._lock:
            for object_id in [i for i in self._owned[None] if self._entries[i].used < oldest]:
                self._owned[None].remove(object_id)
                del self._entries[object_id]
