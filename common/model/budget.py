"""How long the running preparation or execution may take.

It travels in a context variable, so that drivers which cannot stop early need not know of it.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import NoneType
from typing import NamedTuple

from nnhal.common.model.errors import GeneralFailure, MissedDeadlineTransient

DEFAULT_LOOP_SECONDS = 2.0
MAX_LOOP_SECONDS = 15.0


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
        """Raises a HalError if the work should stop. Call it between steps."""
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise MissedDeadlineTransient("the deadline passed before the work was done")
        if self.is_wanted and not self.is_wanted():
            raise GeneralFailure("the client has gone")


_UNLIMITED = Budget()
budgets: ContextVar[Budget] = ContextVar("budget", default=_UNLIMITED)


def current_budget() -> Budget:
    """Returns the budget of the call that this thread is serving."""
    return budgets.get()


@contextmanager
def within(budget: Budget) -> Iterator[None]:
    token = budgets.set(budget)
    try:
        yield
    finally:
        budgets.reset(token)
