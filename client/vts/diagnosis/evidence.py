"""The executions of single operations that failed or passed, from the run and from trials."""

import functools
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from nnhal.client.vts.diagnosis.errors import Errors, errors_of
from nnhal.client.vts.diagnosis.failures import Failure, Way, plain_operation, way_of
from nnhal.client.vts.diagnosis.features import Features, features_of
from nnhal.client.vts.diagnosis.fitting import Table, members
from nnhal.client.vts.diagnosis.patterns import Pattern, pattern_of
from nnhal.client.vts.diagnosis.specimen import Specimen, specimen_of
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Result
from nnhal.client.vts.sweep import Row, RowCheck, model_of, row_of

_T = TypeVar("_T")


@dataclass(eq=False)
class Example:
    """A specimen, run in one way. `failure` is its result if it failed, with the case."""

    specimen: Specimen
    way: Way
    row: Row | None = None
    failure: Result | None = None

    @property
    def operation(self) -> str:
        return self.specimen.nodes[0].op.name

    @functools.cached_property
    def features(self) -> Features:
        specimen = self.specimen
        own = features_of(specimen.nodes[0], specimen.tensors, specimen.model.relaxed)
        return {**own, **self.way.features}

    @functools.cached_property
    def errors(self) -> Errors | None:
        if not (self.failure and self.failure.case):
            return None
        return errors_of(self.failure.case, self.failure.outputs, self.specimen)


class Evidence:
    """Examples, and the table of their features in the same order."""

    def __init__(self, examples: Iterable[Example] = ()) -> None:
        self.examples: list[Example] = []
        self.table = Table()
        for example in examples:
            self.add(example)

    @property
    def operations(self) -> set[str]:
        return {each.operation for each in self.examples}

    def add(self, example: Example) -> int:
        """Adds an example that has run, and returns its position."""
        self.mark(position := self.propose(example), example.failure)
        return position

    def propose(self, example: Example) -> int:
        """Adds an example that may be run later, and returns its position."""
        self.examples.append(example)
        return self.table.add(example.features)

    def mark(self, position: int, failure: Result | None) -> None:
        self.examples[position].failure = failure
        if failure:
            self.table.failed |= 1 << position
        else:
            self.table.passed |= 1 << position

    def among(self, rows: int) -> list[Example]:
        return [self.examples[position] for position in members(rows)]

    def pattern(self, rows: int, exceptions: float = 0) -> Pattern:
        return pattern_of([each.errors for each in self.among(rows) if each.errors], exceptions)


class Passes:
    """The run's passed `tests`. Those of single operations become examples on demand."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._tests: dict[str, list[Test]] = {}
        self.tests = [result.test for result in results if result.outcome is Outcome.PASSED]
        for test in self.tests:
            if name := plain_operation(test):
                self._tests.setdefault(name, []).append(test)

    @property
    def operations(self) -> list[str]:
        return list(self._tests)

    def examples(self, operation: str, most: int) -> Iterator[Example]:
        tests = self._tests.get(operation, [])
        for at in spread(_one_for_each_case(tests), most):
            test = tests[at]
            if isinstance(test.run, RowCheck):
                specimen = specimen_of(*model_of(test.run.row, test.run.seed))
            else:
                specimen = specimen_of(test.case.model, test.case.inputs) if test.case else None
            if specimen:
                yield Example(specimen, way_of(test), row_of(test))


def examples_of(failures: Sequence[Failure], most: int | None = None) -> Iterator[Example]:
    """Yields an example for each case of these failures of single operations."""
    distinct = _one_for_each_case([failure.result.test for failure in failures])
    for at in spread(distinct, most or len(distinct)):
        if specimen := (failure := failures[at]).specimen:
            yield Example(specimen, failure.way, failure.row, failure.with_case)


def spread(items: Sequence[_T], most: int) -> Sequence[_T]:
    """Returns at most so many of the items, evenly spaced."""
    return items[:: math.ceil(len(items) / most)] if items else items


def _one_for_each_case(tests: Sequence[Test]) -> list[int]:
    """Returns the position of one test for each case, in a way that varies from case to case."""
    by_case: dict[str, list[int]] = {}
    for at, test in enumerate(tests):
        by_case.setdefault(f"{test.suite}/{test.case_name}", []).append(at)
    return [same[zlib.crc32(name.encode()) % len(same)] for name, same in by_case.items()]
