"""Brings the values that are left to an exhaustive run into the default one, with no more rows.

A covering array has many of its pairs several times. Where a row can spare a value, it gets one
that would otherwise not be tried at all.
"""

import functools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from nnhal.client.vts.sweep.covering import Choice
from nnhal.client.vts.sweep.space import Space
from nnhal.common.operations.properties import Value
from nnhal.common.operations.sweeps.basic import numbers

_AMOUNT = re.compile(r"[0-9]+(x[0-9]+)*")


def substitutions(
    space: Space, rows: Sequence[dict[str, Value]], stages: Sequence[range], with_triples: int
) -> Iterator[tuple[int, Choice]]:
    """Yields the position of a row and a value for it. A type gets each value at most once.

    Each of `stages` keeps all its pairs, and the first `with_triples` rows keep their classes.
    """
    having = defaultdict[Choice, int](int)  # A bit for each row.
    for at, row in enumerate(rows):
        for choice in row.items():
            having[choice] |= 1 << at
    properties = space.properties
    usual = [row for row in rows if all(v in properties[n].common for n, v in row.items())]
    most = max(map(_bulk, usual))
    unused = {
        (kind, each.name): [*each.more]
        for kind in properties["type"].values
        for each in properties.values()
    }
    uses = Counter[Choice]()
    for at, row in enumerate(rows):
        stage = next(stage for stage in stages if at in stage)
        others = (1 << stage.stop) - (1 << stage.start) - (1 << at)
        for name, old in [*row.items()]:
            each, offers = properties[name], unused[row["type"], name]
            if not offers or old not in each.common:
                continue
            # A value that has just come in has no bits, and no pairs to keep.
            elsewhere = having[name, old] & others
            if not all(elsewhere & having[choice] for choice in row.items() if having[choice]):
                continue
            # No row is to cost more than it did, or than the largest of the usual ones.
            room = max(bulk := _bulk(row), most) * _amount(old) // bulk
            for value in sorted(offers, key=lambda value: uses[name, value]):
                if (
                    _amount(value) <= room
                    and each.since.get(value) == each.since.get(old)
                    and (at >= with_triples or each.class_of(value) == each.class_of(old))
                    and space.allows({**row, name: value})
                ):
                    having[name, old] &= ~(1 << at)
                    row[name] = value
                    uses[name, value] += 1
                    offers.remove(value)
                    yield at, (name, value)
                    break


def _bulk(row: dict[str, Value]) -> int:
    return math.prod(map(_amount, row.values()))


@functools.cache
def _amount(value: Value) -> int:
    """Returns the product of the numbers in a value such as 17 or "3x3", and 1 for any other."""
    return max(1, math.prod(numbers(value))) if _AMOUNT.fullmatch(str(value)) else 1
