"""Which of each operation's property values, and pairs of them, a device ran or declined."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Result
from nnhal.client.vts.sweep.cases import row_of
from nnhal.client.vts.sweep.covering import Choice
from nnhal.client.vts.sweep.rows import Row
from nnhal.client.vts.sweep.space import space_of
from nnhal.common.operations.properties import Value


@dataclass(frozen=True)
class Coverage:
    """One operation's values by property, and its pairs of values.

    A value or a pair `ran` if some test that has it passed or failed, and is `declined` if every
    such test was unsupported. `gaps` are the declined pairs of which both values ran.
    """

    ran: Mapping[str, Sequence[Value]]
    declined: Mapping[str, Sequence[Value]]
    pairs_ran: int
    pairs_declined: int
    gaps: Sequence[tuple[Choice, Choice]]

    def as_json(self) -> dict[str, Any]:
        """Returns the operation's entry under the JSON report's key `coverage`."""
        gaps = defaultdict[str, list[str]](list)
        for pair in self.gaps:
            one, other = (f"{name}={value}" for name, value in pair)
            gaps[one].append(other)
        pairs = {"ran": self.pairs_ran, "declined": self.pairs_declined, "gaps": dict(gaps)}
        return {"ran": self.ran, "declined": self.declined, "pairs": pairs}


def coverage_of(results: Iterable[Result]) -> dict[str, Coverage]:
    """Returns the coverage of each operation that has a result in the sweep, by its HAL name."""
    rows = defaultdict[str, list[tuple[Row, bool]]](list)
    for result in results:
        if result.outcome is not Outcome.SKIPPED and (row := row_of(result.test)):
            rows[row.op.name].append((row, result.is_declined))
    return {name: _measure(rows[name]) for name in sorted(rows)}


def coverage_line(coverage: Mapping[str, Coverage]) -> str:
    """Says in one line how many operations, values and pairs ran, of those that were tried."""
    found = coverage.values()
    ran = [value for each in found for values in each.ran.values() for value in values]
    declined = [value for each in found for values in each.declined.values() for value in values]
    pairs = sum(each.pairs_ran for each in found)
    return (
        f"the sweep ran {sum(bool(each.ran) for each in found)} of {len(found)} operations, "
        f"{len(ran):,} of {len(ran) + len(declined):,} property values "
        f"and {pairs:,} of {pairs + sum(each.pairs_declined for each in found):,} pairs"
    )


def _measure(rows: Sequence[tuple[Row, bool]]) -> Coverage:
    """Measures one operation's rows, each with whether the device declined it."""
    having, running = defaultdict[Choice, int](int), 0  # Sets of rows, with a bit for each.
    for at, (row, is_declined) in enumerate(rows):
        running |= (not is_declined) << at
        for choice in row.values.items():
            having[choice] |= 1 << at
    tried = [
        (name, value)
        for name, each in space_of(rows[0][0].op).properties.items()
        for value in each.values
        if (name, value) in having
    ]
    ran, declined = defaultdict[str, list[Value]](list), defaultdict[str, list[Value]](list)
    for name, value in tried:
        (ran if having[name, value] & running else declined)[name].append(value)
    pairs = [
        (one, other, both & running)
        for one, other in itertools.combinations(tried, 2)
        if (both := having[one] & having[other])
    ]
    refused = [(one, other) for one, other, rows_run in pairs if not rows_run]
    gaps = [pair for pair in refused if all(having[choice] & running for choice in pair)]
    return Coverage(dict(ran), dict(declined), len(pairs) - len(refused), len(refused), gaps)
