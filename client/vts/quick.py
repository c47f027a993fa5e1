"""--quick: a few tests that between them reach every operation, type, property value and check."""

import heapq
from collections.abc import Callable, Hashable, Iterator, Sequence

from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.sweep import Row, model_of, row_of, space_of
from nnhal.client.vts.sweep.space import typings_of
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.graph import Model
from nnhal.common.operations.aliases import Q8
from nnhal.common.support.errors import NnhalError
from nnhal.hal_v1_0.proxy import Proxy

# So many of its rows must be declined before an operation counts as declined in that type.
_ROWS_OFFERED = 3


def quick_tests(tests: Sequence[Test], proxy: Proxy) -> list[int]:
    """Returns the positions of the tests to run. It asks `proxy` which models the device takes.

    What only declined models reach is still tried once, so that the report shows it.
    """
    offers = _Offers(tests, proxy)
    reached: set[Hashable] = set()
    chosen = _cover(tests, _goals, offers.is_taken, reached)
    return sorted(chosen + _cover(tests, _main_goals, lambda test: True, reached))


def _cover(
    tests: Sequence[Test],
    goals_of: Callable[[Test], Iterator[Hashable]],
    is_usable: Callable[[Test], bool],
    reached: set[Hashable],
) -> list[int]:
    """Keeps choosing the usable test that adds the most to `reached` for its cost."""
    goals = [set(goals_of(test)) - reached for test in tests]
    # Of two equal tests, the one through the newer interface has more to check.
    queue = [
        (-len(new) / _cost(test), -test.target.interface, at, len(new))
        for at, (test, new) in enumerate(zip(tests, goals, strict=True))
        if new
    ]
    heapq.heapify(queue)
    chosen = []
    while queue:
        worth, age, at, count = heapq.heappop(queue)
        new = goals[at] = goals[at] - reached
        if 0 < len(new) < count:
            heapq.heappush(queue, (worth * len(new) / count, age, at, len(new)))
        elif new and is_usable(tests[at]):
            chosen.append(at)
            reached |= new
    return chosen


def _main_goals(test: Test) -> Iterator[Hashable]:
    """Yields the test's kind of check, and each operation that it executes, with its type."""
    case, is_execution = test.case, test.suite == "execute"
    if case and case.expect_failure:
        yield from ["an execution that must fail"] * is_execution
        return
    yield test.suite, test.check, test.name
    yield test.suite, test.target
    if row := row_of(test):
        typing = typings_of(row.op)[row.values["type"]]
        yield row.op.code, typing.variant.variables["T"], typing.relaxed
    elif case and is_execution:
        model = case.model
        for operation in model.operations:
            yield operation.type, model.operands[operation.inputs[0]].type, model.relaxed


def _goals(test: Test) -> Iterator[Hashable]:
    yield from _main_goals(test)
    if row := row_of(test):
        properties, is_plain = space_of(row.op).properties, _is_plain(row)
        for name, value in row.values.items():
            each = properties[name]
            # A row that many devices decline cannot vouch for the values that they take.
            if value in each.optional + each.rare or (is_plain and value not in each.more):
                yield row.op.code, name, value
    elif test.case and test.suite == "validation":
        model, interface = test.case.model, test.target.interface
        yield test.check, any(operand.type is Q8 for operand in model.operands)
        if test.case.version > interface:  # Either an operation is too new, or only its variant.
            yield test.check, interface, any(o.type.since > interface for o in model.operations)


def _is_plain(row: Row) -> bool:
    properties = space_of(row.op).properties
    return not any(v in properties[n].optional + properties[n].rare for n, v in row.values.items())


def _cost(test: Test) -> int:
    if not (row := row_of(test)):
        return 1
    properties = space_of(row.op).properties
    return 4 + sum(value in properties[name].extreme for name, value in row.values.items())


class _Offers:
    """Asks the device about each case, and about each operation of the sweep in each type."""

    def __init__(self, tests: Sequence[Test], proxy: Proxy) -> None:
        self._proxy, self._is_answering = proxy, True
        self._answers: dict[Hashable, bool] = {}
        self._rows: dict[Hashable, list[Row]] = {}
        for row in filter(None, map(row_of, tests)):
            # The first rows have only common values.
            self._rows.setdefault((row.op.code, row.values["type"]), []).append(row)

    def is_taken(self, test: Test) -> bool:
        row, case = row_of(test), test.case
        key = (row.op.code, row.values["type"]) if row else case
        if key not in self._answers:
            if row:
                rows = self._rows[key][:_ROWS_OFFERED]
                self._answers[key] = any(self._takes(model_of(each, 0)[0]) for each in rows)
            else:
                is_fit = case and not case.expect_failure and case.version <= self._proxy.version
                self._answers[key] = self._takes(case.model) if case and is_fit else True
        return self._answers[key]

    def _takes(self, model: Model) -> bool:
        """Returns False only for a proper refusal. The tests will report any other trouble."""
        if self._is_answering:
            try:
                with self._proxy.sent_model(model) as wire:
                    supported = self._proxy.supported_operations(wire)
                return supported.status is not ErrorStatus.NONE or all(supported.operations)
            except NnhalError:
                self._is_answering = False
        return True
