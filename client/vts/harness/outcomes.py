"""The outcomes of a check, their bases, and the assertions. A check that returns has passed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import StrEnum
from typing import ClassVar

from nnhal.client.cases import Case
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.errors import InvalidArgument
from nnhal.common.model.graph import Array
from nnhal.common.model.replies import Reply

# The statuses with which a device may refuse, where the HAL does not say which.
REFUSALS = (ErrorStatus.INVALID_ARGUMENT, ErrorStatus.GENERAL_FAILURE)
_WARNINGS: ContextVar[list[str]] = ContextVar("warnings")


class Basis(StrEnum):
    """What entitles a check to object. docs/checks.md has the file and clause of each."""

    HAL = "hal"
    VTS = "vts"
    ARITHMETIC = "arithmetic"
    PROTOCOL = "protocol"
    ADVICE = "advice"


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"


class Verdict(Exception):
    """Ends a check with an outcome other than passed, and the reason."""

    outcome: ClassVar[Outcome]


class Failed(Verdict):
    """The device broke a rule. Without a `basis`, it is that of the nearest `held_to` block."""

    outcome = Outcome.FAILED

    def __init__(self, message: str, basis: Basis | None = None) -> None:
        super().__init__(message)
        self.basis = basis


class WrongValues(Failed):
    """An execution of `case` succeeded, and gave `outputs` that are not the expected ones."""

    def __init__(self, message: str, basis: Basis, case: Case, outputs: Sequence[Array]) -> None:
        super().__init__(message, basis)
        self.case, self.outputs = case, outputs


class Unsupported(Verdict):
    """The device declined, as the HAL allows."""

    outcome = Outcome.UNSUPPORTED


class Skipped(Verdict):
    """The check cannot be made on this case, or from this host, whatever the device."""

    outcome = Outcome.SKIPPED


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Yields a list, to which `held_to` adds the warnings that are given inside the block."""
    warnings: list[str] = []
    token = _WARNINGS.set(warnings)
    try:
        yield warnings
    finally:
        _WARNINGS.reset(token)


@contextmanager
def held_to(basis: Basis) -> Iterator[None]:
    """Gives `basis` to a failure in the block that has none yet.

    If that is advice, the failure becomes a warning and the check goes on after the block. Where
    nothing collects warnings it stays a failure, so that none is lost.
    """
    try:
        yield
    except Failed as failure:
        failure.basis = failure.basis or basis
        warnings = _WARNINGS.get(None)
        if failure.basis is not Basis.ADVICE or warnings is None:
            raise
        warnings.append(str(failure))


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)


def expect_status(what: str, reply: Reply, *allowed: ErrorStatus) -> None:
    """Fails unless the reply has an allowed status. `what` names the call in the message."""
    if reply.status not in allowed:
        raise Failed(f"{what} gave {reply}, expected {' or '.join(s.name for s in allowed)}")


def expect_refusal(what: str, reply: Reply) -> None:
    """Fails unless the call gave INVALID_ARGUMENT, at launch and not only in the callback."""
    expect_status(what, reply, ErrorStatus.INVALID_ARGUMENT)
    if reply.launch is ErrorStatus.NONE:
        raise Failed(f"{what} launched with NONE; INVALID_ARGUMENT belongs in the launch too")


@contextmanager
def expecting_invalid(what: str) -> Iterator[None]:
    """Fails unless the block raises InvalidArgument."""
    with suppress(InvalidArgument):
        yield
        raise Failed(f"{what} succeeded, expected INVALID_ARGUMENT")
