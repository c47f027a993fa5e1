"""How a servicer tells the server's gate what one of its methods does."""

from collections.abc import Callable
from enum import Enum, auto
from typing import TypeVar

_F = TypeVar("_F", bound=Callable[..., object])


class CallKind(Enum):
    """Decides which limit a call counts against, and whether a server that is stopping takes it.

    A member is also the decorator that declares it. A method without one is WORK.
    """

    WORK = auto()
    COLLECT = auto()  # Like WORK, but needed to fetch the result of an execution that has run.
    WAIT = auto()  # Blocks until other work is over.
    FREE = auto()  # Frees or signals, and returns at once. It is never refused.
    SESSION = auto()  # Stays open for as long as its client is there.
    BURST = auto()  # Stays open, and each of its messages is work.

    def __call__(self, method: _F) -> _F:
        method.__dict__["call_kind"] = self
        return method

    @classmethod
    def of(cls, method: object) -> "CallKind":
        return getattr(method, "call_kind", cls.WORK)
