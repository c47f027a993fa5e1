"""What diagnosis has found out about one fault, and the words that all findings share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from nnhal.client.vts.diagnosis.errors import Errors
from nnhal.client.vts.diagnosis.evidence import Example
from nnhal.client.vts.diagnosis.failures import Failure, Symptom
from nnhal.client.vts.diagnosis.patterns import Pattern
from nnhal.client.vts.diagnosis.terms import Term, listed
from nnhal.client.vts.harness.results import Kind
from nnhal.common.model.enums import ErrorStatus

_MOST_NAMES = 6
# A map is most telling for an output of about this many values.
_MAPPED_SIZE = 1024


@dataclass
class Finding:
    """A cause before its case is saved. Its sentence is "`subject`: `statement`."."""

    failures: Sequence[Failure]
    operations: Sequence[str]
    subject: str
    statement: str
    condition: Sequence[Term | str] = ()
    pattern: str = ""
    details: list[str] = field(default_factory=list)
    smallest: Example | None = None
    shown: Errors | None = None
    rate: float = 1.0


class Suspect(Protocol):
    """A supposed fault, which takes the failures that it explains."""

    @property
    def rate(self) -> float:
        """The share of its runs in which a faulty case fails."""

    def explains(self, failure: Failure) -> bool: ...


def verb(symptom: Symptom) -> str:
    """Says what the device does, as in "crashes with SIGSEGV"."""
    match symptom:
        case Kind.WRONG, _:
            return "wrong"
        case Kind.CRASH, signal:
            return f"the device crashes with {signal}" if signal else "the device crashes"
        case Kind.HANG, _:
            return "the device hangs"
    is_status = symptom.detail in ErrorStatus.__members__
    return f"the device gives {symptom.detail}" if is_status else "a reply breaks a rule"


def how_often(rate: float) -> str:
    """Returns words to follow a verb if the fault is flaky, or else ""."""
    if rate == 1:
        return ""
    return f" in about 1 run of {round(1 / rate)}" if rate < 0.6 else f" in {rate:.0%} of the runs"


def named(names: Collection[str], plural: str, conjunction: str = "and") -> str:
    """Lists a few names, or counts many."""
    if len(names) > _MOST_NAMES:
        return f"{len(names)} {plural}"
    return listed(sorted(names), conjunction)


def most_telling(pattern: Pattern) -> Errors | None:
    """Returns the wrong output of which a map shows the most."""

    def worth(errors: Errors) -> tuple[bool, float]:
        size = errors.wrong.size
        is_flat = sum(extent > 2 for extent in errors.wrong.shape) < 2
        return not is_flat, min(size / _MAPPED_SIZE, _MAPPED_SIZE / size)

    return max(pattern.samples, key=worth, default=None)
