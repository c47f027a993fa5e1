"""One fault of a device, with the failed tests that it explains. See docs/diagnosis.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class MapAxis(NamedTuple):
    """An axis of an output. Its `extent` can be more than the map's cells along it."""

    name: str
    extent: int


@dataclass(frozen=True)
class ErrorMap:
    """Where one failing case's output is wrong, along two of its axes.

    `cells` has at most 64 rows of at most 64 numbers. Each is the percentage, rounded up, of the
    values behind the cell that are wrong. `shape` is that of the whole output.
    """

    shape: Sequence[int]
    rows: MapAxis
    columns: MapAxis
    cells: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Cause:
    """A fault, and the ids of its `tests`. It is `known` if --known-failures lists them.

    kind       wrong, status, crash, hang or flaky.
    summary    The whole finding in one line: the operations, the condition and the `pattern`.
    condition  The clauses that all hold where the device fails, such as "stride is 2".
    details    Further sentences: what makes no difference, and how much was tried.
    message    What the simplest failure said. It can hold the device's own text, on many lines.
    case       The file of the smallest failing case.
    """

    kind: str
    operations: Sequence[str]
    summary: str
    tests: Sequence[str]
    rerun: str
    message: str
    condition: Sequence[str] = ()
    pattern: str = ""
    details: Sequence[str] = ()
    case: Path | None = None
    error_map: ErrorMap | None = None
    known: bool = False

    def lines(self) -> list[str]:
        """Returns the cause as text: the summary with the number of tests, and then the rest."""
        count = f"{len(self.tests)} {'known failure' if self.known else 'test'}"
        saved = f"; smallest case: {self.case}" if self.case else ""
        first = f"{self.summary} {count}{'s' * (len(self.tests) > 1)}{saved}"
        is_fatal = self.kind in ("crash", "hang")
        return [first, *self.details, *[self.message] * is_fatal, f"rerun: {self.rerun}"]
