"""The objects that a device holds for its clients, and how long they live."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from nnhal.common.hosting.fence import Fence
from nnhal.common.model.enums import FenceState
from nnhal.common.model.errors import InvalidArgument

_T = TypeVar("_T")
_SECRET_DIGITS = 32


class Closable(Protocol):
    def close(self) -> object: ...


class Owner(NamedTuple):
    """Who owns an object: a session and a client certificate's identity, either optional."""

    session: str | None = None
    identity: str | None = None


@dataclass
class _Entry:
    value: object
    kind: str
    owner: Owner
    used: float
    claim: Closable | None


@dataclass
class _Session:
    ids: set[str] = field(default_factory=set)
    end: Fence = field(default_factory=Fence)


class Objects:
    """Clients' objects, by unguessable id. Each is freed with its session, or else when idle."""

    def __init__(self, idle_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._idle_seconds = idle_seconds
        self._clock = clock
        self._lock = threading.Lock()
        # Every id starts with this, which is how one from before a restart is told apart.
        self._run = secrets.token_hex(4)
        self._entries: dict[str, _Entry] = {}
        self._sessions: dict[Owner, _Session] = {}
        self._loose = _Session()

    def __len__(self) -> int:
        return len(self._entries)

    def counts(self) -> Counter[str]:
        """Returns the number of objects of each kind."""
        with self._lock:
            return Counter(entry.kind for entry in self._entries.values())

    def open_session(self, identity: str | None = None) -> Owner:
        owner = Owner(self._new_id(), identity)
        with self._lock:
            self._sessions[owner] = _Session()
        return owner

    def close_session(self, owner: Owner) -> list[object]:
        """Removes a session's objects and returns them, for a thread that may block to drop."""
        with self._lock:
            if not (session := self._sessions.get(owner)):
                return []
            session.end.settle(FenceState.ERROR)
            removed = [self._remove(object_id) for object_id in list(session.ids)]
            del self._sessions[owner]
        return removed

    def session_end(self, owner: Owner) -> Fence:
        """Returns a fence that fails when the session of `owner` ends; without one, never."""
        return self._session_of(owner).end

    def add(self, value: object, owner: Owner, kind: str, claim: Closable | None = None) -> str:
        """Stores an object and returns its id. Its `claim` is closed when the object is removed."""
        object_id = self._new_id()
        with self._lock:
            self._session_of(owner).ids.add(object_id)
            self._entries[object_id] = _Entry(value, kind, owner, self._clock(), claim)
        return object_id

    def get(self, object_id: str, owner: Owner, kind: type[_T], noun: str) -> _T:
        """Raises InvalidArgument, which calls the object a `noun`."""
        entry = self._entries.get(object_id)
        if (
            not entry
            or entry.owner not in (owner, (None, owner.identity))
            or not isinstance(entry.value, kind)
        ):
            # The same words for another's object as for none, so that they give nothing away.
            cause = self._restarted(object_id) or (
                "it was released, expired, ended with its session, or belongs to another client"
            )
            raise InvalidArgument(f"no {noun} has this id: {cause}")
        entry.used = self._clock()
        return entry.value

    def release(self, object_id: str, owner: Owner) -> None:
        with self._lock:
            self.get(object_id, owner, object, "object")
            removed = self._remove(object_id)
        del removed

    def expire(self) -> None:
        """Frees the idle objects that belong to no session."""
        oldest = self._clock() - self._idle_seconds
        with self._lock:
            idle = [i for i in self._loose.ids if self._entries[i].used < oldest]
            removed = [self._remove(object_id) for object_id in idle]
        del removed

    def _new_id(self) -> str:
        return self._run + secrets.token_hex(_SECRET_DIGITS // 2)

    def _restarted(self, some_id: str) -> str | None:
        if len(some_id) == len(self._run) + _SECRET_DIGITS and not some_id.startswith(self._run):
            return "it is from before the device restarted, or from another device"
        return None

    def _session_of(self, owner: Owner) -> _Session:
        if not owner.session:
            return self._loose
        if not (session := self._sessions.get(owner)):
            cause = self._restarted(owner.session) or "it has ended"
            raise InvalidArgument(f"the call's session is unknown: {cause}; connect again")
        return session

    def _remove(self, object_id: str) -> object:
        """Returns the object. Drop it outside the lock, since that runs its driver's code."""
        entry = self._entries.pop(object_id)
        self._session_of(entry.owner).ids.remove(object_id)
        if entry.claim:
            entry.claim.close()
        return entry.value
