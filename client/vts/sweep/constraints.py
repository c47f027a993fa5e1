"""The rules between properties, in the form in which a covering array takes them."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from nnhal.common.operations.op import parameters_of
from nnhal.common.operations.properties import Property, Rule, Value

# The names of some properties, and a test of their values.
Constraint: TypeAlias = tuple[tuple[str, ...], Rule]


def constraints_of(properties: Sequence[Property], rules: Sequence[Rule]) -> list[Constraint]:
    """Returns the rules, and for each property with a `when` the rule that it is None elsewhere."""

    def applies(name: str, when: Rule) -> Constraint:
        def holds(**values: Value | None) -> bool:
            return (values.pop(name) is not None) == bool(when(**values))

        return (name, *parameters_of(when)[0]), holds

    return [(tuple(parameters_of(rule)[0]), rule) for rule in rules] + [
        applies(each.name, each.when) for each in properties if each.when
    ]


def tied_groups(
    properties: Sequence[Property], constraints: Sequence[Constraint]
) -> Iterator[tuple[list[str], list[Constraint]]]:
    """Yields each group of properties that constraints tie together, and those constraints."""
    groups = {each.name: frozenset([each.name]) for each in properties}
    for names, _ in constraints:
        joined = frozenset().union(*(groups[name] for name in names))
        groups |= dict.fromkeys(joined, joined)
    for group in dict.fromkeys(groups.values()):
        yield (
            [name for name in groups if name in group],
            [each for each in constraints if each[0][0] in group],
        )
