"""Sorting the failures of one symptom by fault.

The simplest failure that no suspect explains is tried again, cut down to the operations that it
needs, and studied. That gives a new suspect, or a better condition for an old one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from nnhal.client.vts.diagnosis.checks import check_finding, rate_of, untried_findings
from nnhal.client.vts.diagnosis.evidence import Evidence, Example, Passes, examples_of
from nnhal.client.vts.diagnosis.failures import Failure, check_of, plain_operation
from nnhal.client.vts.diagnosis.finding import Finding, Suspect
from nnhal.client.vts.diagnosis.kin import siblings_of, with_siblings
from nnhal.client.vts.diagnosis.merging import Widespread, faults_of, merged, widespread
from nnhal.client.vts.diagnosis.probe import Probe
from nnhal.client.vts.diagnosis.shrinking import Shrinker
from nnhal.client.vts.diagnosis.study import Study
from nnhal.client.vts.diagnosis.trials import Trials
from nnhal.client.vts.diagnosis.wiring import WiringFault, traits_of
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Result

_MOST_PASSES = 200
_MOST_INVESTIGATIONS, _ISOLATING_RESTARTS = 3, 6
# After so many of its cases have passed a plain execution, the check itself is what fails.
_MISSES = 3
# The runs that tell a steady failure, and those that give a flaky one's rate.
_STEADY_RUNS, _RATE_RUNS = 6, 24
# So many wiring faults that look alike are taken for one of any graph.
_MOST_WIRING_FAULTS = 4
# Models that were not tried are listed by operation if there are at most so many of those.
_MOST_UNTRIED = 4


class Grouping:
    """`failures` all have one symptom. `passes` are the run's."""

    def __init__(self, failures: Sequence[Failure], passes: Passes, trials: Trials) -> None:
        self._failures = sorted(failures, key=lambda f: (not f.is_flaky, f.complexity))
        self._passes, self._trials = passes, trials
        self._symptom = failures[0].symptom
        self._steady = Probe(trials, self._symptom)
        self._suspects: list[Suspect] = []
        self._owners: dict[Failure, Suspect] = {}
        self._misses = Counter[str]()
        self._of_checks: set[Failure] = set()
        self._rates: dict[object, tuple[float, Result | None]] = {}

    def findings(self) -> Iterator[Finding]:
        self._suspects += self._widespread()
        for failure in self._failures:
            if not self._is_explained(failure):
                self._pursue(failure)
        owned: dict[int, list[Failure]] = {id(each): [] for each in self._suspects}
        left = []
        for failure in self._failures:
            if owner := self._owners.get(failure) or self._likeliest(failure):
                owned[id(owner)].append(failure)
            else:
                left.append(failure)
        yield from self._concluded(owned)
        untried = {each for each in left if each.only_executes} - self._of_checks
        rough = list(untried_findings([each for each in left if each in untried]))
        if len(rough) > _MOST_UNTRIED:
            rough, untried = [], set()
        of_checks: dict[str, list[Failure]] = {}
        for failure in (each for each in left if each not in untried):
            part = failure.result.test.suite if self._steady.is_costly else ""
            of_checks.setdefault(part, []).append(failure)
        yield from rough
        yield from (check_finding(each, self._passes.tests) for each in of_checks.values())

    def _widespread(self) -> list[Widespread]:
        flaky, steady = (
            [f for f in self._failures if f.is_flaky is each] for each in (True, False)
        )
        probe = Probe(self._trials, self._symptom, rate_of(flaky))
        found = list(widespread(flaky, self._passes, probe))
        if found and len(steady) < 2 * len(flaky):  # Those failed each retry by chance.
            return found
        return [*found, *widespread(steady, self._passes, self._steady)]

    def _likeliest(self, failure: Failure) -> Suspect | None:
        """Returns a suspect that explains it or, if it was not tried, one of its operations."""
        if (suspect := self._suspect_for(failure)) or failure in self._of_checks:
            return suspect
        studies = (each for each in self._suspects if isinstance(each, Study))
        wide = (
            each for each in self._suspects if isinstance(each, Widespread) and failure.operations
        )
        return next(
            (each for each in studies if each.operations & failure.operations), next(wide, None)
        )

    def _concluded(self, owned: dict[int, list[Failure]]) -> Iterator[Finding]:
        suspects = [(each, owned[id(each)]) for each in self._suspects if owned[id(each)]]
        faults = merged(
            [f for s, own in suspects if isinstance(s, Study) for f in faults_of(s, own)]
        )
        for suspect, own in suspects:
            if isinstance(suspect, Widespread):
                suspect.fault.failures += own
                faults.append(suspect.fault)
            elif isinstance(suspect, WiringFault):
                yield suspect.finding(own, 0.3)
        for number, fault in enumerate(faults):
            yield fault.finding(1 / (len(faults) - number))

    def _suspect_for(self, failure: Failure) -> Suspect | None:
        ranked = sorted(self._suspects, key=lambda each: (each.rate < 1) != failure.is_flaky)
        return next((each for each in ranked if each.explains(failure)), None)

    def _is_explained(self, failure: Failure) -> bool:
        """Returns whether a suspect explains it. A flaky one takes no failure that is steady."""
        suspect = self._suspect_for(failure)
        if not suspect or (failure.is_flaky and suspect.rate == 1):
            return False
        if failure.is_flaky or suspect.rate == 1:
            if isinstance(suspect, Widespread):  # Its condition will not change.
                self._owners[failure] = suspect
            return True
        with self._trials.limited(1):
            return self._measure(failure)[0] < 1
        return True

    def _pursue(self, failure: Failure) -> None:
        test = failure.result.test
        check = plain_operation(test) or check_of(test)
        if not (self._trials.seconds_left or plain_operation(test)):
            return
        is_hopeless = self._misses[check] >= _MISSES and test.suite != "random"
        if is_hopeless or not (specimen := failure.specimen):
            self._of_checks.add(failure)
            return
        rate, shown = 1.0, failure.with_case if plain_operation(test) else None
        if failure.is_flaky:
            rate = rate_of([f for f in self._failures if f.operations == failure.operations])
        with self._trials.limited(1):
            if not (plain_operation(test) and (failure.is_flaky or self._steady.is_costly)):
                rate, shown = self._measure(failure)
                if not shown:
                    self._misses[check] += 1
                    self._of_checks.add(failure)
        if not shown:
            return
        probe = self._steady if rate == 1 else Probe(self._trials, self._symptom, rate)
        example: Example | None = Example(specimen, failure.way, failure.row, shown)
        if example and traits_of(specimen.model):
            example = self._isolated(probe, example)
        if example and traits_of(example.specimen.model):
            self._owners[failure] = self._add_wiring(WiringFault(probe, example))
        elif example:
            self._owners[failure] = self._study(probe, example)

    def _measure(self, failure: Failure) -> tuple[float, Result | None]:
        """Executes the case plainly. Returns the share of runs that failed, and one that did."""
        case, test = failure.case, failure.result.test
        if case and (case, failure.way) not in self._rates:
            is_expected = failure.is_flaky or bool(plain_operation(test))
            failed: list[Result] = []
            for runs in range(1, _RATE_RUNS + 1):
                result = self._trials.run(case, failure.way, self._symptom, as_it_is=True)
                failed += [result] if result and result.outcome is Outcome.FAILED else []
                if (
                    len(failed) == runs >= (1 if self._steady.is_costly else _STEADY_RUNS)
                    and not failure.is_flaky
                ):
                    break
                if not (result and (failed or is_expected)) or (failed and self._steady.is_costly):
                    break
            rate = rate_of([failure]) if failure.is_flaky else len(failed) / runs
            self._rates[case, failure.way] = rate, next(iter(failed), None)
        return self._rates.get((case, failure.way), (0, None))

    def _isolated(self, probe: Probe, example: Example) -> Example | None:
        """Returns the example with only what it needs, or None if the time ran out first."""
        finished = []

        def isolate(shrinker: Shrinker) -> None:
            shrinker.isolate()
            finished.append(True)

        smaller = probe.shrunk(example, isolate, 0.5, _ISOLATING_RESTARTS)
        return smaller if finished or not traits_of(smaller.specimen.model) else None

    def _add_wiring(self, new: WiringFault) -> WiringFault:
        others = [each for each in self._suspects if isinstance(each, WiringFault)]
        alike = [each for each in others if each.is_like(new)][:1]
        if not alike and len(others) + 1 >= _MOST_WIRING_FAULTS:
            alike = [
                each
                for each in others
                if each.traits & new.traits and not each.pattern.conflicts(new.pattern)
            ]
        if not alike:
            self._suspects.append(new)
            return new
        first, *rest = alike
        for each in (*rest, new):
            first.absorb(each)
        self._suspects = [each for each in self._suspects if each not in rest]
        self._owners = {f: first if owner in rest else owner for f, owner in self._owners.items()}
        return first

    def _study(self, probe: Probe, example: Example) -> Study:
        name, is_flaky = example.operation, probe.rate < 1
        studies = [s for s in self._suspects if isinstance(s, Study) and (s.rate < 1) == is_flaky]
        waiting = {plain_operation(each.result.test) or name for each in self._failures}
        waiting.difference_update(*(each.operations for each in studies))
        if study := next((each for each in studies if name in each.operations), None):
            is_news = study.add(example)
        else:
            others = (self._evidence(probe, each) for each in sorted(siblings_of(name) & waiting))
            study = Study(probe, with_siblings(self._evidence(probe, name, example), others))
            self._suspects.append(study)
            is_news = True
        if is_news and study.investigations < _MOST_INVESTIGATIONS:
            share = len(study.operations) / len(waiting | study.operations)
            with self._trials.limited(0.75 * share):
                study.investigate(example)
        return study

    def _evidence(self, probe: Probe, name: str, *known: Example) -> Evidence:
        """Returns the `known` examples of an operation, and the run's that nothing explains."""
        is_flaky = probe.rate < 1
        own = [
            each
            for each in self._failures
            if plain_operation(each.result.test) == name
            and each.is_flaky == is_flaky
            and each not in self._of_checks
            and not any(s.explains(each) for s in self._suspects if s.rate == probe.rate)
        ]
        failing = (
            each
            for each in examples_of(own)
            if not traits_of(each.specimen.model)
            and all(each.specimen is not other.specimen for other in known)
        )
        # A flaky operation's passes say little.
        passing = () if is_flaky else self._passes.examples(name, _MOST_PASSES)
        return Evidence([*known, *failing, *passing])
