"""How long the running preparation or execution may take, and how far it has got.

Both travel in context variables, so that drivers which cannot stop early need not know of them.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import NoneType
from typing import NamedTuple, TypeVar

from nnhal.common.model.errors import GeneralFailure, MissedDeadlineTransient

DEFAULT_LOOP_SECONDS = 2.0
MAX_LOOP_SECONDS = 15.0
LABEL_BYTES = 64
NO_LABEL = b" " * LABEL_BYTES
_ITEMS_BETWEEN_CHECKS = 256
_T = TypeVar("_T")


class Progress:
    """What the work on one thread last did, from which a server names a hang or a crash.

    Each check of the budget sets `has_moved`. `operation` has the label of the running one.
    """

    def __init__(self, operation: memoryview) -> None:
        self.has_moved = False
        self.operation = operation


_UNWATCHED = Progress(memoryview(bytearray(LABEL_BYTES)))
progress: ContextVar[Progress] = ContextVar("progress", default=_UNWATCHED)


def label_of(text: str, size: int = LABEL_BYTES) -> bytes:
    return text.encode("ascii", "backslashreplace")[:size].ljust(size)


class Budget(NamedTuple):
    """The limits on one call. `deadline` is a time.monotonic(); `loop_seconds` bounds each WHILE.

    `is_wanted` returns false once the client has gone. `client` returns who the work is for, since
    a priority counts only within one client's work.
    """

    deadline: float | None = None
    loop_seconds: float = DEFAULT_LOOP_SECONDS
    is_wanted: Callable[[], bool] | None = None
    client: Callable[[], object] = NoneType

    def seconds_left(self) -> float:
        return math.inf if self.deadline is None else max(0, self.deadline - time.monotonic())

    def check(self) -> None:
        """Raises a HalError if the work should stop. Call it between steps.

        It also shows a server that the work has not hung.
        """
        progress.get().has_moved = True
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise MissedDeadlineTransient("the deadline passed before the work was done")
        if self.is_wanted and not self.is_wanted():
            raise GeneralFailure("the client has gone")


_UNLIMITED = Budget()
budgets: ContextVar[Budget] = ContextVar("budget", default=_UNLIMITED)


def current_budget() -> Budget:
    """Returns the budget of the call that this thread is serving."""
    return budgets.get()


def stoppable(items: Sequence[_T]) -> Iterable[_T]:
    """Returns `items` for a loop of short steps, which checks the budget every so often."""
    check, step = budgets.get().check, _ITEMS_BETWEEN_CHECKS

    def part(start: int) -> Sequence[_T]:
        check()
        return items[start : start + step]

    if len(items) <= step:
        check()
        return items
    return itertools.chain.from_iterable(map(part, range(0, len(items), step)))


@contextmanager
def within(budget: Budget) -> Iterator[None]:
    token = budgets.set(budget)
    try:
        yield
    finally:
        budgets.reset(token)
