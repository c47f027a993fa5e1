"""A covering array that grows in stages, each over some of the values.

Sets are Python integers with a bit for each member, because every run builds the arrays anew.
"""

import itertools
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from nnhal.client.vts.sweep.constraints import Constraint, tied_groups
from nnhal.common.operations.properties import Property, Value

Choice: TypeAlias = tuple[str, Value]
Allowed: TypeAlias = Callable[[Property, Value], bool]
Classes: TypeAlias = Callable[[Property, Value | None], Hashable]
# For some properties, by position, the values from which a row must choose.
_Seed: TypeAlias = dict[int, list[int]]
# A new pair is worth this many new triples, since the pairs of long lists decide the size.
_PAIR_WORTH = 4


def _bits(members: Iterable[int]) -> int:
    return sum(1 << member for member in set(members))


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class CoveringArray:
    """Rows of property values that obey the rules. Each call to `cover` adds some.

    The legal combinations of properties that rules tie together are listed in full. So a row never
    reaches a dead end, and a combination is left out only if no legal row has it.
    """

    def __init__(self, properties: Sequence[Property], constraints: Sequence[Constraint]) -> None:
        self._properties = properties
        self._random = random.Random(0)
        # Values are numbered across all properties. None stands for "does not apply".
        self._values: list[Value | None] = []
        self._owner: list[int] = []
        self._domains: list[list[int]] = []
        for position, each in enumerate(properties):
            values = [*each.values, *[None] * bool(each.when)]
            self._domains.append([len(self._values) + at for at in range(len(values))])
            self._values += values
            self._owner += [position] * len(values)
        # Each value's group of tied properties, and the group's legal combinations that have it.
        self._group = [0] * len(self._values)
        self._legal = [0] * len(self._values)
        self._groups = 0
        for names, tying in tied_groups(properties, constraints):
            self._list_legal(names, tying)
        self._rows: list[list[int]] = []
        self._paired = [0] * len(self._values)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def rows(self) -> list[dict[str, Value]]:
        """The rows so far, without the properties that do not apply."""
        return [dict(filter(None, map(self._choice, row))) for row in self._rows]

    def cover(self, allowed: Allowed, classes: Classes | None = None, afresh: bool = False) -> None:
        """Adds rows of `allowed` values, until every pair that such a row can have is in a row.

        With `classes`, so is every triple of the classes into which it sorts the values. With
        `afresh`, the pairs of earlier rows do not count.
        """
        domains = self._narrowed(allowed)
        start = self._alive(dict(enumerate(domains)), [-1] * self._groups)
        real = [
            [
                v
                for v in domain
                if self._values[v] is not None and self._legal[v] & start[self._group[v]]
            ]
            for domain in domains
        ]
        everything = _bits(itertools.chain(*real))
        pairs = [0] * len(self._values)
        for domain in real:
            others = everything & ~_bits(domain)
            for value in domain:
                pairs[value] = others if afresh else others & ~self._paired[value]
        triples = _Triples(self._classes(real, classes) if classes else [], self._owner)
        for row in self._rows if classes else ():
            triples.remove(row)
        while seeds := [s for s in (triples.next(), self._next_pair(pairs)) if s]:
            if not all(self._alive(seeds[0], start)):
                self._give_up(seeds[0], pairs, triples)
                continue
            seed = seeds[-1] | seeds[0]
            if not all(alive := self._alive(seed, start)):
                seed, alive = seeds[0], self._alive(seeds[0], start)
            row = self._fill(seed, domains, alive, pairs, triples)
            triples.remove(row)
            others = ~_bits(row)
            for value in row:
                pairs[value] &= others

    def reach(self, wanted: Allowed, allowed: Allowed) -> None:
        """Adds rows until each `wanted` value is in one whose others are wanted or `allowed`."""
        domains = self._narrowed(lambda each, value: wanted(each, value) or allowed(each, value))
        fillers = self._narrowed(allowed)
        usable = set[int]().union(*domains)
        left = sorted(usable.difference(*fillers, *filter(usable.issuperset, self._rows)))
        no_pairs = [0] * len(self._values)
        while left:
            choices = dict(enumerate(fillers))
            taken: _Seed = {}
            for value in self._random.sample(left, len(left)):
                trial = {self._owner[value]: [value]} | taken
                if all(self._alive(choices | trial, [-1] * self._groups)):
                    taken = trial
            if not taken:
                return
            alive = self._alive(choices | taken, [-1] * self._groups)
            row = self._fill(taken, fillers, alive, no_pairs, _Triples([], self._owner))
            left = [value for value in left if value not in row]

    def substitute(self, at: int, choice: Choice) -> None:
        """Puts a value into the row at `at`, which must not be the only one with some pair."""
        position = [each.name for each in self._properties].index(choice[0])
        self._rows[at][position] = next(
            value for value in self._domains[position] if self._values[value] == choice[1]
        )

    def _choice(self, number: int) -> Choice | None:
        value = self._values[number]
        return None if value is None else (self._properties[self._owner[number]].name, value)

    def _narrowed(self, allowed: Allowed) -> list[list[int]]:
        return [
            [v for v in domain if (value := self._values[v]) is None or allowed(each, value)]
            for each, domain in zip(self._properties, self._domains, strict=True)
        ]

    def _classes(self, domains: list[list[int]], classes: Classes) -> list[list[int]]:
        found: dict[tuple[int, Hashable], list[int]] = {}
        for each, domain in zip(self._properties, domains, strict=True):
            # Any other property is the same in all rows where it applies.
            for number in domain if len(domain) > 1 else ():
                key = classes(each, self._values[number])
                found.setdefault((self._owner[number], key), []).append(number)
        return list(found.values())

    def _list_legal(self, names: Sequence[str], constraints: Sequence[Constraint]) -> None:
        domains = {each.name: d for each, d in zip(self._properties, self._domains, strict=True)}
        table = np.ones([len(domains[name]) for name in names], bool)
        for asked, holds in constraints:
            ordered = [name for name in names if name in asked]
            combinations = itertools.product(
                *([self._values[v] for v in domains[name]] for name in ordered)
            )
            verdicts = [holds(**dict(zip(ordered, each, strict=True))) for each in combinations]
            shape = [len(domains[name]) if name in asked else 1 for name in names]
            table &= np.array(verdicts, bool).reshape(shape)
        for name, column in zip(names, np.array(table.nonzero(), np.int16), strict=True):
            for at, value in enumerate(domains[name]):
                self._group[value] = self._groups
                self._legal[value] = int.from_bytes(np.packbits(column == at).tobytes())
        self._groups += 1

    def _alive(self, seed: _Seed, before: list[int]) -> list[int]:
        """Returns each group's legal combinations among `before` that agree with `seed`."""
        alive = list(before)
        for position, values in seed.items():
            either = 0
            for value in values:
                either |= self._legal[value]
            alive[self._group[self._domains[position][0]]] &= either
        return alive

    def _next_pair(self, pairs: list[int]) -> _Seed:
        counts = list(map(int.bit_count, pairs))
        first = counts.index(max(counts))
        if not counts[first]:
            return {}
        second = max(_members(pairs[first]), key=counts.__getitem__)
        return {self._owner[value]: [value] for value in (first, second)}

    def _give_up(self, seed: _Seed, pairs: list[int], triples: "_Triples") -> None:
        firsts = [values[0] for values in seed.values()]
        if len(firsts) == 3:
            triples.remove(firsts)
        else:
            for one, other in itertools.permutations(firsts):
                pairs[one] &= ~(1 << other)

    def _fill(
        self,
        seed: _Seed,
        domains: list[list[int]],
        alive: list[int],
        pairs: list[int],
        triples: "_Triples",
    ) -> list[int]:
        """Adds the row that completes `seed` with the values that make the most new tuples."""
        chance = self._random.random
        choices = dict(enumerate(domains)) | seed
        order = sorted(
            choices,
            key=lambda at: (at not in seed and len(choices[at]) > 1, -len(choices[at]) * chance()),
        )
        row: list[int] = []
        chosen = classes = class_pairs = 0
        for position in order:
            group = self._group[choices[position][0]]
            options = [v for v in choices[position] if self._legal[v] & alive[group]]
            best = options[0]
            if len(options) > 1:
                scores = [
                    (
                        _PAIR_WORTH * (pairs[v] & chosen).bit_count()
                        + triples.gain(v, class_pairs),
                        pairs[v].bit_count(),
                        self._is_plain(v),
                        chance(),
                        v,
                    )
                    for v in options
                ]
                best = max(scores)[-1]
            row.append(best)
            alive[group] &= self._legal[best]
            chosen |= 1 << best
            classes, class_pairs = triples.extended(classes, class_pairs, best)
        for value in row:
            self._paired[value] |= chosen
        self._rows.append(sorted(row))
        return row

    def _is_plain(self, number: int) -> bool:
        """Returns whether a value is cheap and common, and so fit to fill a free place."""
        return self._values[number] in self._properties[self._owner[number]].common


class _Triples:
    """The triples of classes that no row has yet. Each class has a set of pairs of the others."""

    def __init__(self, classes: list[list[int]], owner: list[int]) -> None:
        self._classes, self._count = classes, len(classes)
        self._class_of = {value: at for at, values in enumerate(classes) for value in values}
        self._owners = [owner[values[0]] for values in classes]
        of_owner = {o: _bits(c for c, x in enumerate(self._owners) if x == o) for o in self._owners}
        everything = (1 << self._count) - 1
        self._wanted = [0] * self._count
        for (first, one), (second, other) in itertools.permutations(enumerate(self._owners), 2):
            if one != other:
                thirds = everything & ~(of_owner[one] | of_owner[other])
                self._wanted[first] |= thirds << second * self._count

    def next(self) -> _Seed:
        counts = list(map(int.bit_count, self._wanted))
        if not any(counts):
            return {}
        first = counts.index(max(counts))
        others = divmod(self._wanted[first].bit_length() - 1, self._count)
        return {self._owners[each]: self._classes[each] for each in (first, *others)}

    def gain(self, value: int, class_pairs: int) -> int:
        at = self._class_of.get(value)
        return 0 if at is None else (self._wanted[at] & class_pairs).bit_count()

    def extended(self, classes: int, class_pairs: int, value: int) -> tuple[int, int]:
        """Returns a partial row's classes and their pairs, once it has `value` too."""
        if (at := self._class_of.get(value)) is None:
            return classes, class_pairs
        return classes | 1 << at, class_pairs | classes << at * self._count

    def remove(self, row: Sequence[int]) -> None:
        present = [self._class_of[value] for value in row if value in self._class_of]
        classes = _bits(present)
        others = ~sum(classes << at * self._count for at in present)
        for at in present:
            self._wanted[at] &= others
