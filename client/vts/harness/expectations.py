"""Applying --strict, --require and --known-failures to results."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.outcomes import Basis, Outcome
from nnhal.client.vts.harness.results import Result
from nnhal.client.vts.harness.rules import Rules
from nnhal.common.support.errors import BadFile


class Expectations:
    """The two rule lists. A rule's SDK level is compared with that of the test's interface."""

    def __init__(self, require: Path | None, known_failures: Path | None, strict: bool) -> None:
        self._strict = strict
        self._required = Rules(require) if require else None
        self._known = Rules(known_failures) if known_failures else None

    def check_against(self, tests: Sequence[Test], is_complete: bool) -> None:
        """Raises BadFile if no required rule matches, or a known failure matches no test.

        The latter is checked only if `tests` is complete, and only up to the device's level.
        """
        ids = [test.id for test in tests]
        if self._required and not any(map(self._required.first_match, ids)):
            raise BadFile(f"{self._required.path}: no rule matches any test, such as {ids[-1]}")
        level = max(test.target.interface for test in tests).feature_level
        for rule in self._known.rules if self._known and is_complete else ():
            if not rule.exempts and rule.level <= level and not any(map(rule.matches, ids)):
                raise BadFile(f"{rule.source}: {rule.text!r} matches no test; remove it")

    def apply(self, result: Result) -> Result:
        test_id, level = result.test.id, result.test.target.interface.feature_level
        declined = result.outcome is Outcome.UNSUPPORTED
        if declined and self._required and (rule := self._required.listing(test_id, level)):
            message = f"required by {rule.source}, but {result.message}"
            result = replace(_failed(result, message, Basis.PROTOCOL), was_required=True)
        if self._strict and result.warnings and result.outcome is not Outcome.FAILED:
            result = _failed(result, result.warnings[0], Basis.ADVICE)
        if self._known and (rule := self._known.listing(test_id, level)):
            # A listed test may pass with a warning, so one list serves with and without --strict.
            if result.outcome is Outcome.PASSED and not result.warnings:
                message = f"passed, but {rule.source} lists it as a known failure; remove it there"
                return _failed(result, message, Basis.PROTOCOL)
            return replace(result, known=result.outcome is Outcome.FAILED)
        return result


def _failed(result: Result, message: str, basis: Basis) -> Result:
    return replace(result, outcome=Outcome.FAILED, message=message, basis=basis)
