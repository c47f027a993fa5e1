"""--quick: a few tests that between them reach every operation, type, property value and check."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nnhal.client.vts.harness.checks import ANY_ACCEPTED, Test
from nnhal.client.vts.harness.device import ask_support
from nnhal.client.vts.sweep import Row, model_of, row_of, space_of
from nnhal.client.vts.sweep.covering import Choice
from nnhal.client.vts.sweep.space import cached, typings_of
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.graph import Model
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.replies import Mode
from nnhal.common.operations.aliases import Q8
from nnhal.common.operations.op import Op
from nnhal.common.support.errors import NnhalError
from nnhal.hal_v1_0.proxy import Proxy

# So many of its rows must be declined before an operation counts as declined in that type.
_ROWS_OFFERED = 3
# A device that takes the first so many models lacks too little for more questions to pay.
_ENOUGH_TAKEN = 80
# These add about as much to a test's time as its calls take.
_COSTLY_OPERANDS, _COSTLY_EXTREMES = 30, 4
_LAST_RESORT = 1000
_EXTRA_WORTH = 0.3
_COST_OF_MODE: Mapping[str, float] = {Mode.ASYNC: 1.1, Mode.BURST: 1.2}


class _Candidate(NamedTuple):
    """A test, by its position, and the goals that it has to offer. The least is the best."""

    price: float  # Its cost for each goal.
    age: int  # Of two equal tests, the one through the newer interface has more to check.
    position: int
    goals: frozenset[Hashable]


class _Extra(NamedTuple):
    """A goal that is not worth a test to itself: a value that the sweep does not pair."""

    operation: str
    choice: Choice


class _Choices(NamedTuple):
    """The values that the sweep pairs, tries once, finds costly, and knows to be often declined."""

    paired: set[Choice]
    once: set[Choice]
    extreme: set[Choice]
    seldom: set[Choice]


def quick_tests(tests: Sequence[Test], proxy: Proxy) -> list[int]:
    """Returns the positions of the tests to run. It asks `proxy` which models the device takes.

    A check or an operation that only declined models reach is still tried, for the report's sake.
    """
    offers, reached, declined = _Offers(tests, proxy), set[Hashable](), []

    def is_taken(position: int) -> bool:
        if not (answer := offers.is_taken(tests[position])):
            declined.append(position)
        return answer

    chosen = _cover(tests, range(len(tests)), _goals, is_taken, reached)
    return sorted(chosen + _cover(tests, declined, _main_goals, lambda position: True, reached))


def _cover(
    tests: Sequence[Test],
    positions: Sequence[int],
    goals_of: Callable[[Test], Iterator[Hashable]],
    is_usable: Callable[[int], bool],
    reached: set[Hashable],
) -> list[int]:
    """Keeps choosing the usable test that adds to `reached` at the lowest price."""
    offered = {at: goals for at in positions if (goals := frozenset(goals_of(tests[at])))}
    # A goal that few tests reach counts for more: the others will come along with it.
    counts = Counter(itertools.chain(*offered.values()))
    worth = {g: (_EXTRA_WORTH if isinstance(g, _Extra) else 1) / n for g, n in counts.items()}

    def candidate(at: int, goals: frozenset[Hashable]) -> _Candidate:
        price = _cost(tests[at]) / math.fsum(map(worth.__getitem__, goals))
        return _Candidate(price, -tests[at].target.interface, at, goals)

    queue = sorted(itertools.starmap(candidate, offered.items()))
    chosen = []
    while queue:
        *_, at, goals = heapq.heappop(queue)
        if (new := goals - reached) and new != goals:
            heapq.heappush(queue, candidate(at, new))
        elif (len(new) > 1 or any(not isinstance(goal, _Extra) for goal in new)) and is_usable(at):
            chosen.append(at)
            reached |= new
    return chosen


def _main_goals(test: Test) -> Iterator[Hashable]:
    """Yields the test's check and its way, and each operation that it executes, with its type."""
    case, is_execution = test.case, test.suite == "execute"
    if case and case.expect_failure:
        yield from ["an execution that must fail"] * is_execution
        return
    # The cache's checks are slow, and their ways differ only in the model's type.
    way = "" if test.suite == "cache" else test.name.removeprefix(test.check)
    for aspect in (test.check, way, test.target):
        yield test.suite, aspect
    if row := row_of(test):
        typing = typings_of(row.op)[row.values["type"]]
        yield row.op.code, typing.variant.variables["T"], typing.relaxed
    elif case and is_execution:
        model = case.model
        for operation in model.operations:
            x = operation.inputs[operation.type is OperationType.PACK]  # Its axis comes first.
            yield operation.type, model.operands[x].type, model.relaxed


def _goals(test: Test) -> Iterator[Hashable]:
    yield from _main_goals(test)
    if row := row_of(test):
        values, choices = row.values.items(), _choices_of(row.op)
        yield from ((row.op.code, each) for each in values & choices.paired)
        yield from (_Extra(row.op.name, each) for each in values & choices.once)
    elif test.case and test.suite == "validation":
        model, interface = test.case.model, test.target.interface
        yield test.check, any(operand.type is Q8 for operand in model.operands)
        if test.case.version > interface:  # Either an operation is too new, or only its variant.
            yield test.check, interface, any(o.type.since > interface for o in model.operations)


@cached
def _choices_of(op: type[Op]) -> _Choices:
    properties = space_of(op).properties.values()
    return _Choices(
        {(each.name, v) for each in properties for v in each.values if v not in each.more},
        {(each.name, value) for each in properties for value in each.more if each.once},
        {(each.name, value) for each in properties for value in each.extreme},
        {(each.name, value) for each in properties for value in each.optional + each.rare},
    )


def _cost(test: Test) -> float:
    if test.case_name == ANY_ACCEPTED:
        return _LAST_RESORT
    if row := row_of(test):
        extremes = len(row.values.items() & _choices_of(row.op).extreme)
        return _COST_OF_MODE.get(test.name, 1) + extremes / _COSTLY_EXTREMES
    return 1 + len(test.case.model.operands) / _COSTLY_OPERANDS if test.case else 1


class _Offers:
    """Asks the device whether it would run a test, as seldom as it can."""

    def __init__(self, tests: Sequence[Test], proxy: Proxy) -> None:
        self._proxy = proxy
        self._answers: dict[Hashable, bool] = {}
        self._is_asking = True
        self._rows: dict[Hashable, list[Row]] = {}
        for row in filter(None, map(row_of, tests)):  # The first ones have only common values.
            self._rows.setdefault((row.op.code, row.values["type"]), []).append(row)

    def is_taken(self, test: Test) -> bool:
        if row := row_of(test):
            kind = row.op.code, row.values["type"]
            seldom = frozenset(row.values.items() & _choices_of(row.op).seldom)
            return self._takes_any(kind, _models(self._rows[kind][:_ROWS_OFFERED])) and (
                not seldom or self._takes_any((kind, seldom), _models([row]))
            )
        case = test.case
        if not case or case.expect_failure or case.version > self._proxy.version:
            return True
        return self._takes_any(case, [case.model])

    def _takes_any(self, question: Hashable, models: Iterable[Model]) -> bool:
        if self._is_asking and question not in self._answers:
            try:
                self._answers[question] = any(map(self._takes, models))
            except NnhalError:  # The tests will report it.
                self._is_asking = False
            if len(self._answers) == _ENOUGH_TAKEN and all(self._answers.values()):
                self._is_asking = False
        return self._answers.get(question, True)

    def _takes(self, model: Model) -> bool:
        """Returns False only if the device declines the model in the proper way."""
        supported = ask_support(self._proxy, model)
        return supported.status is not ErrorStatus.NONE or all(supported.operations)


def _models(rows: Sequence[Row]) -> Iterator[Model]:
    return (model_of(row, 0)[0] for row in rows)
