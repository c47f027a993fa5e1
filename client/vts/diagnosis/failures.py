"""A failed test as diagnosis sees it: its symptom, its model, and the way that it ran."""

import functools
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nnhal.client.cases import Case
from nnhal.client.vts.diagnosis.errors import Errors, errors_of
from nnhal.client.vts.diagnosis.features import INTERFACE, MODE, Features, features_of
from nnhal.client.vts.diagnosis.specimen import Specimen, specimen_of
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.contents import case_of, contents_of
from nnhal.client.vts.harness.results import Kind, Result
from nnhal.client.vts.sweep import Row, row_of
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.replies import Mode

_MODES = {mode.value: mode for mode in Mode}
_VALUES = re.compile(r"values differ\)|shares differ\)|has a mean (squared )?error")
_STATUS = re.compile(rf"\bgave ({'|'.join(ErrorStatus.__members__)})\b|succeeded, expected")
_SIGNAL = re.compile(r"hal-server crashed with (SIG\w+)")


class Way(NamedTuple):
    """How a case is executed. Without a `mode`, that is not known, or is the interface's first."""

    interface: Version
    mode: Mode | None

    @property
    def features(self) -> Features:
        return {INTERFACE: str(self.interface)} | ({MODE: self.mode.value} if self.mode else {})


class Symptom(NamedTuple):
    """What the failures of one fault share, whichever tests they are in.

    `detail` is a crash's signal, an error status, or else names the assertion that failed.
    """

    kind: Kind
    detail: str = ""


def way_of(test: Test) -> Way:
    parts = (part.removesuffix("-timed") for part in test.name.split("/"))
    return Way(test.target.interface, next(filter(None, map(_MODES.get, parts)), None))


def check_of(test: Test) -> str:
    """Names a test's check, without the mode, as in "validation/model/preference"."""
    parts = [part for part in test.name.split("/") if part.removesuffix("-timed") not in _MODES]
    return "/".join(filter(None, (test.suite, *parts)))


def plain_operation(test: Test) -> str | None:
    """Returns the only operation of a test that does nothing but execute it once, or else None."""
    if row := row_of(test):
        return row.op.name
    case = test.case
    if test.suite != "execute" or test.name not in _MODES or not case or case.expect_failure:
        return None
    return case.model.operations[0].type.name if len(case.model.operations) == 1 else None


def symptom_of(result: Result) -> Symptom:
    kind, message = result.rate.kind if result.rate else result.kind, result.message
    if kind is Kind.CRASH:
        return Symptom(kind, found[1] if (found := _SIGNAL.search(message)) else "")
    if kind is Kind.HANG:
        return Symptom(kind)
    if kind is Kind.WRONG or _VALUES.search(message):
        return Symptom(Kind.WRONG)
    if kind is None:  # A rule list or --strict made it a failure.
        rule = check_of(result.test) if result.warnings else message.partition(" ")[0]
        return Symptom(Kind.STATUS, rule)
    status = _STATUS.search(message)
    if status and status[1] not in (None, "NONE"):
        return Symptom(Kind.STATUS, status[1])
    # Accepting what is invalid is a fault of its own for each rule.
    rule = check_of(result.test) if status else ""
    return Symptom(Kind.STATUS, rule or result.site or check_of(result.test))


@functools.lru_cache(maxsize=64)
def _specimen(case: Case) -> Specimen | None:
    return None if case.expect_failure else specimen_of(case.model, case.inputs)


@functools.lru_cache(maxsize=4096)
def _uses(case: Case) -> Sequence[tuple[str, Features]]:
    if not (specimen := _specimen(case)):
        return []
    relaxed = case.model.relaxed
    uses = [(n.op.name, features_of(n, specimen.tensors, relaxed)) for n in specimen.nodes]
    # What a subgraph's operations get is not known.
    return uses + [(n.op.name, {}) for graph in specimen.valid.referenced for n in graph.nodes]


@dataclass(frozen=True, eq=False)
class Failure:
    result: Result

    @functools.cached_property
    def symptom(self) -> Symptom:
        return symptom_of(self.result)

    @property
    def way(self) -> Way:
        return way_of(self.result.test)

    @property
    def row(self) -> Row | None:
        return row_of(self.result.test)

    @property
    def only_executes(self) -> bool:
        """Whether the test's check is about nothing but the results of its model."""
        test = self.result.test
        return test.suite in ("execute", "sweep", "random") and test.name in _MODES

    @property
    def is_flaky(self) -> bool:
        return self.result.rate is not None

    @functools.cached_property
    def case(self) -> Case | None:
        return self.result.case or case_of(self.result.test)

    @property
    def with_case(self) -> Result:
        return replace(self.result, case=self.case)

    @functools.cached_property
    def operations(self) -> frozenset[str]:
        return frozenset([self.row.op.name]) if self.row else contents_of(self.case).operations

    @property
    def specimen(self) -> Specimen | None:
        return _specimen(self.case) if self.case else None

    @property
    def uses(self) -> Sequence[tuple[str, Features]]:
        """The name and the features of each of the model's operations."""
        return _uses(self.case) if self.case else []

    @property
    def errors(self) -> Errors | None:
        outputs = self.result.outputs
        return errors_of(self.case, outputs, self.specimen) if self.case and outputs else None

    @functools.cached_property
    def complexity(self) -> tuple[int, int, int]:
        """Sorts the failures that are easiest to understand first."""
        if self.row and not self.result.case:  # Not worth generating.
            return 1, False, sys.maxsize
        if not (case := self.case):
            return sys.maxsize, 0, 0
        graphs = (case.model, *case.model.referenced)
        size = sum(each.size for each in case.inputs if each is not None)
        size += sum(len(operand.value or b"") for operand in case.model.operands)
        count = sum(len(graph.operations) for graph in graphs)
        return count, not plain_operation(self.result.test), size
