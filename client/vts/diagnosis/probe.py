"""Trying specimens for one symptom, and shrinking those that show it."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from nnhal.client.vts.diagnosis.evidence import Example
from nnhal.client.vts.diagnosis.failures import Symptom, Way
from nnhal.client.vts.diagnosis.shrinking import Shrinker
from nnhal.client.vts.diagnosis.specimen import Specimen
from nnhal.client.vts.diagnosis.trials import Trials
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Kind, Result

# A flaky fault's case is run until it would have failed with all but this chance.
_MISSED, _MOST_RUNS = 0.01, 60


@dataclass
class Probe:
    """`rate` is the share of its runs in which a faulty case fails, which is 1 unless flaky."""

    trials: Trials
    symptom: Symptom
    rate: float = 1.0
    _known: dict[Hashable, Result | None] = field(default_factory=dict)

    @property
    def is_costly(self) -> bool:
        """Whether each failure costs a restart."""
        return self.symptom.kind in (Kind.CRASH, Kind.HANG)

    @property
    def runs(self) -> int:
        if self.rate == 1:
            return 1
        return min(math.ceil(math.log(_MISSED) / math.log1p(-self.rate)), _MOST_RUNS)

    def run(self, specimen: Specimen, way: Way) -> Result | None:
        """Returns the failure or the pass, or None if the specimen tells nothing."""
        data = (None if each is None else each.tobytes() for each in specimen.inputs)
        if (key := hash((specimen.model, way, *data))) not in self._known:
            self.trials.require_time()
            case = specimen.case("trial", judges_values=self.symptom.kind is Kind.WRONG)
            self._known[key] = self.trials.run(case, way, self.symptom, self.runs) if case else None
        return self._known[key]

    def shrunk(
        self,
        example: Example,
        step: Callable[[Shrinker], None],
        share: float,
        admits: Callable[[Example], bool] = lambda example: True,
        on_failure: Callable[[Example], object] = lambda example: None,
    ) -> Example:
        """Returns the smallest failing example that `step` finds in this share of the time."""
        found = [example]

        def fails(specimen: Specimen) -> bool:
            smaller = Example(specimen, example.way)
            result = self.run(specimen, example.way) if admits(smaller) else None
            if not (result and result.outcome is Outcome.FAILED):
                return False
            smaller.failure = result
            found.append(smaller)
            on_failure(smaller)
            return True

        with self.trials.limited(share):
            self.trials.require_time()
            step(Shrinker(example.specimen, fails))
        return found[-1]
