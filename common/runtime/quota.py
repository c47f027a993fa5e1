"""Counts how much of each of a server's limits is in use."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.errors import GeneralFailure
from nnhal.common.support.closing import Closing


class OverLimit(GeneralFailure):
    """A call would exceed one of the server's limits. If `is_transient`, it may succeed later."""

    def __init__(self, message: str, is_transient: bool = False) -> None:
        super().__init__(message)
        self.is_transient = is_transient

    @property
    def status(self) -> ErrorStatus:  # type: ignore[override]  # Here it depends on the instance.
        """RESOURCE_EXHAUSTED of either kind, which is GENERAL_FAILURE before HAL 1.3."""
        if self.is_transient:
            return ErrorStatus.RESOURCE_EXHAUSTED_TRANSIENT
        return ErrorStatus.RESOURCE_EXHAUSTED_PERSISTENT


class Quota:
    """How much of one limit is in use, by all clients together."""

    def __init__(self, limit: int, described: str) -> None:
        self.used = 0
        self._limit = limit
        self._described = described
        self._lock = threading.RLock()  # A finalizer may give while this thread takes.

    def take(self, amount: int, what: str) -> None:
        """Adds `amount` to what is in use, or raises an OverLimit that names `what`."""
        with self._lock:
            if self.used + amount > self._limit:
                raise OverLimit(
                    f"no room for {what}: {amount} more, with {self.used} in use, "
                    f"is over {self._described}",
                    is_transient=amount <= self._limit,
                )
            self.used += amount

    def give(self, amount: int) -> None:
        with self._lock:
            self.used -= amount

    def hold_for(self, holder: object, amount: int, what: str) -> None:
        """Takes `amount`, and gives it back when `holder` is freed. Raises OverLimit."""
        self.take(amount, what)
        weakref.finalize(holder, self.give, amount).atexit = False

    def claim(self, amount: int, what: str) -> "Claim":
        claim = Claim(self)
        claim.grow_to(amount, what)
        return claim


class Claim(Closing):
    """A share of a quota, held until it is closed. `most` limits the share, and describes that."""

    def __init__(self, quota: Quota, most: tuple[int, str] | None = None) -> None:
        self.amount = 0
        self.held = 0  # How much of it an execution's live temporaries fill.
        self._quota, self._most = quota, most

    def grow_to(self, amount: int, what: str) -> None:
        if amount > self.amount:
            if self._most and amount > self._most[0]:
                raise OverLimit(f"{what} needs {amount} bytes, over {self._most[1]}")
            self._quota.take(amount - self.amount, what)
            self.amount = amount

    def shrink_to(self, amount: int) -> None:
        if amount < self.amount:
            self._quota.give(self.amount - amount)
            self.amount = amount

    def close(self) -> None:
        if self.amount:
            self._quota.give(self.amount)
            self.amount = 0

    def pass_to(self, holder: object) -> None:
        """Keeps what is claimed so far for as long as `holder` exists."""
        amount, self.amount = self.amount, 0
        weakref.finalize(holder, self._quota.give, amount).atexit = False


# The claim of the preparation or execution that this thread is running on a server. A GraphRunner
# grows it as it learns shapes, so a driver need not pass limits along.
current_claim: ContextVar[Claim | None] = ContextVar("current_claim", default=None)


def claim_memory(amount: int, what: str, holder: object = None) -> None:
    """Counts `amount` bytes against a server's limits, or raises a HalError that names `what`.

    They count for as long as `holder` exists. Without one they last as long as the model that is
    being prepared, or the execution that is running. Outside a server this does nothing.
    """
    if not (claim := current_claim.get()):
        return
    before = claim.amount
    if holder is None:
        claim.grow_to(before + amount, what)
    else:
        claim.shrink_to(0)
        claim.grow_to(amount, what)
        claim.pass_to(holder)
        claim.grow_to(before, what)


@contextmanager
def working_memory(amount: int, what: str) -> Iterator[None]:
    """Counts `amount` more bytes against a server's limits until the `with` block ends.

    Raises a HalError that names `what` if there is no room. Outside a server this does nothing.
    """
    if not (claim := current_claim.get()):
        yield
        return
    claim.grow_to(claim.amount + amount, what)
    claim.held += amount
    try:
        yield
    finally:
        claim.held -= amount
        claim.shrink_to(claim.amount - amount)
