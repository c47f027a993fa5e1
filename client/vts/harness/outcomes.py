"""The outcomes of a check, and the assertions that raise them. A check that returns has passed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import ClassVar

from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.errors import InvalidArgument
from nnhal.common.model.replies import Reply

# The statuses with which a device may refuse, where the HAL does not say which.
REFUSALS = (ErrorStatus.INVALID_ARGUMENT, ErrorStatus.GENERAL_FAILURE)


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"


class Verdict(Exception):
    """Ends a check with an outcome other than passed, and the reason."""

    outcome: ClassVar[Outcome]


class Failed(Verdict):
    """The device broke a promise of the HAL."""

    outcome = Outcome.FAILED


class Unsupported(Verdict):
    """The device declined, as the HAL allows."""

    outcome = Outcome.UNSUPPORTED


class Skipped(Verdict):
    """The check cannot be made on this case, or from this host, whatever the device."""

    outcome = Outcome.SKIPPED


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
