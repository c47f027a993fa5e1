"""Finding the condition under which one operation fails, by trying variants on the device."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator

from nnhal.client.vts.diagnosis.conditions import has_use, meets
from nnhal.client.vts.diagnosis.evidence import Evidence, Example, spread
from nnhal.client.vts.diagnosis.failures import Failure, Way
from nnhal.client.vts.diagnosis.features import INTERFACE, Source
from nnhal.client.vts.diagnosis.fitting import Rule, members, union
from nnhal.client.vts.diagnosis.probe import Probe
from nnhal.client.vts.diagnosis.shrinking import Shrinker
from nnhal.client.vts.diagnosis.specimen import Specimen
from nnhal.client.vts.diagnosis.terms import Term
from nnhal.client.vts.diagnosis.variants import (
    nearby_rows,
    operand_variants,
    scaled_by,
    scaled_variants,
    specimen_of_row,
)
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.sweep import Row, rows_of
from nnhal.common.operations.properties import Sweep, Value

# The sweep's rows to have tried, and the failures among them after which costly ones stop.
_SURVEY_ROWS, _SURVEY_RESTARTS = 60, 4
_ROUNDS, _PIVOTS, _CHALLENGE_RESTARTS = 8, 4, 16
# The share of its bits that a term must earn to be tested, and the passes that settle it.
_DOUBT, _SETTLED = 0.4, 12
# The most trials in a round: of a term itself, of its rivals, and of terms that might be missing.
_OWN, _RIVALS, _MISSING = 4, 12, 24
# The values in the output of an example that is cheap to vary, and on which an error shows.
_HANDY = 100
# A limit on a scale or a magnitude is halved until it is known within this factor.
_ROUGH, _HALVINGS = 2.5, 8


class Study:
    """The evidence on one symptom of an operation, or of siblings, and the best `rules` for it."""

    def __init__(self, probe: Probe, evidence: Evidence) -> None:
        self.probe, self.evidence = probe, evidence
        self.operations = evidence.operations
        self.investigations = 0
        self._table = evidence.table
        self._untried = self._varied = self._scaled = 0
        self._rows = {_key(each.row) for each in evidence.examples if each.row}
        self._dice = random.Random(0)
        self.rules = self._table.rules()

    @property
    def rate(self) -> float:
        return self.probe.rate

    def explains(self, failure: Failure) -> bool:
        return any(has_use(failure, rule.condition, self.operations) for rule in self.rules)

    def add(self, example: Example) -> bool:
        """Adds a failure, and returns whether the rules had to change for it."""
        self.evidence.add(example)
        is_news = not any(meets(rule.condition, example.features) for rule in self.rules)
        if is_news:
            self.rules = self._table.rules()
        return is_news

    def investigate(self, seed: Example) -> None:
        """Tries variants of a failure until no rival to the rules is left, or no time."""
        self.investigations += 1
        trials = self.probe.trials
        with self.probe.limited(0.25, _SURVEY_RESTARTS):
            self._survey(seed)
        if self.probe.is_costly and not self._table.passed:  # Nothing hints at a condition.
            self.rules = self._table.rules()
            return
        self.probe.shrunk(seed, Shrinker.shrink_shapes, 0.3, 2, on_failure=self.evidence.add)
        with self.probe.limited(0.9, _CHALLENGE_RESTARTS):
            for _ in range(_ROUNDS):
                trials.require_time()
                self.rules = self._table.rules(_DOUBT)
                if not sum(self._challenge(rule) for rule in self.rules):
                    break
        self.rules = self._table.rules()
        self._narrow_limits()

    def _narrow_limits(self) -> None:
        """Bisects each limit on a scale or a magnitude that is known only roughly."""
        with self.probe.limited(1, _SURVEY_RESTARTS):
            for _ in range(_HALVINGS):
                limits = [(r, t) for r in self.rules for t in r.condition if t.is_limit]
                if not any(self._halve(r, t) for r, t in limits if _is_about_scale(t)):
                    break
                self.rules = self._table.rules()

    def _halve(self, rule: Rule, limit: Term) -> bool:
        """Tries a value between the nearest failure and pass. Returns whether there was one."""
        bad, good = self._table.nearest(rule, limit) or (1, 1)
        if min(bad, good) <= 0 or 1 / _ROUGH <= good / bad <= _ROUGH:
            return False
        edge = (e for e in self.evidence.among(rule.failed) if e.features[limit.feature] == bad)
        pivot = min(edge, key=lambda each: each.specimen.size)
        rest = tuple(term for term in rule.condition if term != limit)
        for specimen in scaled_by(pivot.specimen, math.sqrt(good / bad)):
            example = Example(specimen, pivot.way)
            value = float(example.features.get(limit.feature, bad))
            if min(bad, good) < value < max(bad, good) and meets(rest, example.features):
                self._run(self.evidence.propose(example))
                return True
        return False

    def _survey(self, seed: Example) -> None:
        """Runs some of the sweep's rows, if the run had few."""
        op = seed.specimen.nodes[0].op
        if isinstance(op.sweep, Sweep) and len(self._rows) < _SURVEY_ROWS:
            newest = self.probe.trials.newest_cases
            rows = [row for row in rows_of(op).values() if row.version <= newest]
            # A type that has not been tried goes first, as costly failures end the survey early.
            turns = Counter(dict(key)["type"] for key in self._rows)

            def turn(row: Row) -> int:
                turns[row.values["type"]] += 1
                return turns[row.values["type"]]

            rows = sorted(spread(rows, _SURVEY_ROWS), key=turn)
            for position in list(self._propose_rows(rows, self._way(seed))):
                self._run(position)

    def _challenge(self, rule: Rule) -> int:
        """Runs the variants that could prove a rule wrong. Returns how many there were."""
        table = self._table
        elsewhere = union(table.meeting(*each.condition) for each in self.rules if each is not rule)
        count = self._vary(rule, elsewhere)
        failed = rule.failed | (table.failed & ~elsewhere)
        doubtful = table.rule_for(failed, _DOUBT).condition
        shared = table.shared_by(failed)
        open_rows = self._untried & ~elsewhere
        picked = 0

        def pick(rows: int, wanted: int = 1) -> None:
            nonlocal picked
            choices = members(rows & ~picked)
            missing = min(max(wanted - (rows & picked).bit_count(), 0), len(choices))
            picked |= union(1 << each for each in self._dice.sample(choices, missing))

        by_bits = sorted(shared, key=lambda term: term.bits)
        for term in doubtful:
            rest = table.meeting(*(each for each in doubtful if each != term))
            explained = table.passed & rest & ~shared[term]
            rivals = [
                each
                for each in by_bits
                if each != term
                and (explained & shared[each]).bit_count() <= explained.bit_count() // 5
            ]
            rows = open_rows & rest
            if not any(map(_is_about_scale, (term, *rivals[:_RIVALS]))):
                rows &= ~self._scaled
            if explained.bit_count() < _SETTLED:
                pick(rows & ~shared[term], _OWN)
            for rows_apart in [r for each in rivals if (r := rows & (shared[term] ^ shared[each]))][
                :_RIVALS
            ]:
                pick(rows_apart)
        inside = open_rows & table.meeting(*doubtful) & ~self._scaled
        for rows_apart in [r for each in by_bits if (r := inside & ~shared[each])][:_MISSING]:
            pick(rows_apart)
        # Those that are expected to pass go first, as a crash is what costs time.
        for position in (*members(picked & ~inside), *members(picked & inside)):
            self._run(position)
        return count + picked.bit_count()

    def _vary(self, rule: Rule, elsewhere: int) -> int:
        """Proposes the variants of one more of a rule's failures. Those of the first all run."""
        done = (self._varied & rule.failed).bit_count()
        if done >= _PIVOTS or not (choices := members(rule.failed & ~self._varied)):
            return 0
        examples, before = self.evidence.examples, self._untried
        earlier = self.evidence.among(self._varied & rule.failed)

        def distance(at: int) -> float:
            features = examples[at].features.items()
            return min(len(features - each.features.items()) for each in earlier)

        if done == 1:  # The smallest, which is nearest to any limit.
            position = min(choices, key=lambda at: examples[at].specimen.size)
        else:
            choices.sort(key=lambda at: _unhandiness(examples[at]))
            position = max(choices[:16], key=distance) if done else choices[0]
        self._varied |= 1 << position
        pivot, way = examples[position], self._way(examples[position])
        list(self._propose_rows(nearby_rows(pivot.row) if pivot.row else (), way))
        if not done:
            for other in self.probe.trials.ways:
                self._propose([pivot.specimen], other)
        for each in (
            members(self._untried & ~before & ~elsewhere)
            if not (done or self.probe.is_costly)
            else ()
        ):
            self._run(each)
        self._propose(operand_variants(pivot.specimen), way)
        if any(map(_is_about_scale, self._table.rule_for(rule.failed, _DOUBT).condition)):
            self._scaled |= self._propose(scaled_variants(pivot.specimen), way)
        return 1

    def _way(self, example: Example) -> Way:
        """Returns the newest interface, unless the fault may depend on an older one."""
        depends = any(term.feature == INTERFACE for rule in self.rules for term in rule.condition)
        return example.way if depends else self.probe.trials.newest(example.way)

    def _propose(self, specimens: Iterable[Specimen], way: Way, row: Row | None = None) -> int:
        added = 0
        for specimen in specimens:
            self.probe.trials.require_time()
            bit = 1 << self.evidence.propose(Example(specimen, way, row))
            self._untried, added = self._untried | bit, added | bit
        return added

    def _propose_rows(self, rows: Iterable[Row], way: Way) -> Iterator[int]:
        for row in rows:
            if _key(row) not in self._rows and row.version <= way.interface:
                self._rows.add(_key(row))
                if specimen := specimen_of_row(row, 0):
                    yield from members(self._propose([specimen], way, row))

    def _run(self, position: int) -> None:
        example = self.evidence.examples[position]
        result = self.probe.run(example.specimen, example.way)
        self._untried &= ~(1 << position)
        if result:
            self.evidence.mark(position, result if result.outcome is Outcome.FAILED else None)


def _key(row: Row) -> frozenset[tuple[str, Value]]:
    return frozenset(row.values.items())


def _is_about_scale(term: Term) -> bool:
    return term.feature.source is Source.DATA or term.feature.name.startswith("the scale")


def _unhandiness(example: Example) -> float:
    """Prefers a small row of the sweep, with enough wrong values that variants show them too."""
    specimen = example.specimen
    size = specimen.tensors[specimen.model.output_indexes[0]].size
    is_faint = bool(example.errors and example.errors.count < 4)
    return (
        abs(math.log2(max(size, 1) / _HANDY))
        + math.log2(1 + specimen.size)
        + 2 * is_faint
        + 9 * (not example.row)
    )
