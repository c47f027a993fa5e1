"""Judges a partition, and finds the fewest of its operations that are wrong together.

Later layers magnify one legal rounding without limit, so a partition's distance from the oracle
proves nothing. It is reported as drift, and only a bound on the same inputs can fail it.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnhal.client.delegate.difference import Difference, difference
from nnhal.client.delegate.graph import SourceOperator, Values
from nnhal.client.delegate.judge import DEVICE_FAILURES, Judge
from nnhal.client.delegate.parity_report import Check
from nnhal.common.support.errors import BadInput

_Group = Sequence[SourceOperator]
# The longest run of operations that is judged as one fusion. Bounds widen with each layer.
_LONGEST_FUSION = 4
# Float sums may change order from one model to the next, by this many times the device's drift.
_DRIFTS = 16
# A tensor with fewer different values than this may be right by chance.
_TELLING_VALUES = 16


def judge_partition(judge: Judge, operations: Sequence[Check]) -> Check:
    """Judges the partition whose `operations` have just been checked alone."""
    operators = [check.operators[0] for check in operations]
    whole = judge.cut(operators)
    is_sound = all(check.outcome != "failed" for check in operations)
    try:
        results = judge.run(whole.converted)
    except DEVICE_FAILURES as error:
        culprit = _smallest(judge, [*_fusions(operators), operators]) if is_sound else None
        return Check(operators, error=str(error), culprit=culprit)
    outputs = whole.against(results, judge.oracle.values)
    if not is_sound:
        return Check(operators, outputs)
    if culprit := _culprit(judge, operators, results):
        return Check(operators, outputs, culprit=culprit)
    return Check(operators, [replace(each, wrong=0) for each in outputs], is_drift=True)


def _culprit(judge: Judge, operators: _Group, results: Values) -> Check | None:
    """Finds a wrong group in a partition whose operations are right alone, or returns None."""
    prefixes, telling = _Prefixes(judge, operators, results), _telling_count(judge, operators)
    ends = (len(operators), telling)
    if all(map(prefixes.equals_chain, ends)):
        hidden = operators[telling:]
        return _smallest(judge, (group for group in _fusions(operators) if group[-1] in hidden))
    wrong_prefixes = filter(None, map(prefixes.unexplained, dict.fromkeys(ends)))
    return _smallest(judge, _fusions(operators)) or next(wrong_prefixes, None)


def _telling_count(judge: Judge, operators: _Group) -> int:
    """Counts the most leading operations whose results would change with any error in them.

    The rest may hide one, as a SOFTMAX does that gives only ones and zeros.
    """
    for count in range(len(operators), 0, -1):
        results = (judge.chained.get(i) for i in judge.source.graph.given_by(operators[:count]))
        if all(each is None or np.unique(each).size >= _TELLING_VALUES for each in results):
            return count
    return 0


def _fusions(operators: _Group) -> Iterator[_Group]:
    """Yields each operation with those that feed it, then with those that feed them, and so on."""
    producers = {index: op for op in operators for index in op.outputs}
    groups = [frozenset([op]) for op in operators]
    seen = set(groups)
    for _ in range(_LONGEST_FUSION - 1):
        groups = [
            g | {producers[i] for op in g for i in op.reads if i in producers} for g in groups
        ]
        for group in groups:
            if group not in seen:
                seen.add(group)
                yield sorted(group, key=lambda op: op.index)


def _smallest(judge: Judge, groups: Iterable[_Group]) -> Check | None:
    """Finds the first of `groups` that is wrong, and drops operations while it stays so."""
    wrong = next((check for check in map(judge.group, groups) if check.is_wrong), None)
    if wrong is None:
        return None
    size = len(wrong.operators) // 2
    while size:
        kept = wrong.operators
        fewer = ([*kept[:at], *kept[at + size :]] for at in range(0, len(kept), size))
        # Each operation has passed alone.
        checks = (judge.group(group) for group in fewer if len(group) > 1)
        if smaller := next((check for check in checks if check.is_wrong), None):
            wrong = smaller
        else:
            size //= 2
    return wrong


class _Prefixes:
    """Finds a fault that needs a larger model than a fusion, such as memory reused too early.

    The device runs the first k operations as one model. Its results are explained if they follow
    from those of a slightly shorter model, within the bound of the operations between.
    """

    def __init__(self, judge: Judge, operators: _Group, results: Values) -> None:
        self._judge, self._operators = judge, operators
        self._results: dict[int, Values | None] = {0: {}, len(operators): results}

    def equals_chain(self, count: int) -> bool:
        """Whether `count` operations give the same together as they do one by one."""
        results, chained = self._run(count), self._judge.chained
        return results is not None and all(
            np.array_equal(each, chained[index], equal_nan=True) for index, each in results.items()
        )

    def unexplained(self, end: int) -> Check | None:
        """Works back from `end` operations, and returns the check of a wrong part, or None."""
        end = next(count for count in range(end, -1, -1) if self._run(count) is not None)
        while end and not self._is_near_a_right_run(end):
            starts = (at for at in reversed(range(end)) if self._run(at) is not None)
            nearest_wrong = None
            for start in itertools.islice(starts, _LONGEST_FUSION):
                if (wrong := self._wrong_outputs(start, end)) == []:
                    break
                nearest_wrong = nearest_wrong or wrong
            else:
                if nearest_wrong:
                    prefix = self._operators[:end]
                    tails = (prefix[-(2**n) :] for n in range(1, (end - 1).bit_length() + 1))
                    in_place = Check(prefix, nearest_wrong, needs_context=True)
                    return _smallest(self._judge, tails) or in_place
            end = start
        return None

    def _run(self, count: int) -> Values | None:
        """Returns the results of the first `count` operations, if the device runs them."""
        if count not in self._results:
            self._results[count] = None
            with suppress(*DEVICE_FAILURES):
                converted = self._judge.cut(self._operators[:count]).converted
                self._results[count] = self._judge.run(converted)
        return self._results[count]

    def _is_near_a_right_run(self, count: int) -> bool:
        judge, results = self._judge, self._run(count) or {}
        part = judge.cut(self._operators[:count])
        runs = (part.against(results, each) for each in (judge.chained, judge.oracle.values))
        return any(not any(each.wrong for each in differences) for differences in runs)

    def _wrong_outputs(self, start: int, end: int) -> list[Difference] | None:
        """Judges the results of `end` operations by those of `start`. None says it cannot."""
        judge, between, results = self._judge, self._operators[start:end], self._run(end) or {}
        values = {**judge.oracle.values, **(self._run(start) or {})}
        try:
            for op in between:
                values |= judge.oracle.run(op, values)
        except BadInput:  # The oracle may choke on a wrong index, which an earlier step then shows.
            return None
        if (found := judge.cut(between, values).judge(results)) is None:
            return None
        written = {index for op in between for index in op.outputs}
        # Results that were there before must still be.
        kept = judge.cut(self._operators[:end]).against(results, values)
        found += [each for each in kept if each.tensor.index not in written]
        return [each for each in found if each.is_wrong and each.error > self._slack(each)]

    def _slack(self, found: Difference) -> float:
        tensor, judge = found.tensor, self._judge
        if tensor.dtype.kind != "f":
            return 0.0
        index = tensor.index
        drift = difference(tensor, judge.chained[index], judge.oracle.values[index]).error
        return _DRIFTS * drift if np.isfinite(drift) else 0.0
