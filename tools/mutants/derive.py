"""Draws faults from the operations' definitions, without a look at what the suite runs."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from nnhal.client.vts.graphs.draw import Dice
from nnhal.client.vts.sweep import space_of, swept_operations
from nnhal.common.operations.op import Op
from nnhal.common.operations.properties import Property, Value
from nnhal.common.support.errors import BadInput
from tools.mutants.driver import Use
from tools.mutants.effects import EFFECTS, tolerated_error
from tools.mutants.fault import Fault, Term
from tools.mutants.raw_terms import FAMILIES
from tools.mutants.witnesses import assorted_uses, use_with

# A condition and a use that meets it, or None if the draw found none.
_Drawn: TypeAlias = tuple[Sequence[Term], Use] | None
_ATTEMPTS = 50


def _paired(each: Property) -> tuple[Value, ...]:
    return tuple(value for value in each.values if value not in each.more)


def _promised(each: Property) -> tuple[Value, ...]:
    return each.values if each.once else _paired(each)


def _of_properties(
    op: type[Op],
    dice: Dice,
    seed: int,
    count: int,
    typed: float = 0,
    values: Callable[[Property], Sequence[Value]] = _paired,
) -> _Drawn:
    """Draws `count` values of properties. `typed` is the chance that one of them is the type."""
    properties = space_of(op).properties.values()
    # Nothing can be conditional on a property that has one value, or that operands do not show.
    choices = [
        (each.name, value)
        for each in properties
        if (each.read or each.name == "type") and len(each.values) > 1
        for value in values(each)
    ]
    types = [choice for choice in choices if choice[0] == "type"]
    wanted = dict([dice.pick(types)] if types and dice.chance(typed) else [])
    while len(wanted) < count:
        if not (others := [choice for choice in choices if choice[0] not in wanted]):
            return None
        wanted.update([dice.pick(others)])
    use = use_with(op, wanted, dice)
    return use and ([Term(name, "=", value) for name, value in wanted.items()], use)


def _of_operands(op: type[Op], dice: Dice, seed: int, evenly: bool) -> _Drawn:
    """Draws a term about raw operands, for one type in a third of the draws.

    A term that every use meets is no condition. Any other is as likely as a use is to meet it, or,
    with `evenly`, as likely as the next.
    """
    uses, family = assorted_uses(op, seed), dice.pick(FAMILIES)
    meeting = defaultdict[Term, list[Use]](list)
    for use in uses:
        for term in family(use.facts):
            if term.holds(use.facts):
                meeting[term].append(use)
    if not (terms := [term for term in meeting if len(meeting[term]) < len(uses)]):
        return None
    term = dice.pick(terms if evenly else [term for term in terms for _ in meeting[term]])
    use = dice.pick(meeting[term])
    return [Term("type", "=", use.facts["type"])] * dice.chance(1 / 3) + [term], use


KINDS: Mapping[str, Callable[[type[Op], Dice, int], _Drawn]] = {
    "value": functools.partial(_of_properties, count=1, values=_promised),
    "pair": functools.partial(_of_properties, count=2, typed=1 / 3),
    "raw": functools.partial(_of_operands, evenly=False),
    "rare-raw": functools.partial(_of_operands, evenly=True),
    "typed-pair": functools.partial(_of_properties, count=3, typed=1),
    "exhaustive-value": functools.partial(
        _of_properties, count=1, values=lambda each: () if each.once else each.more
    ),
}
# The other kinds lie beyond what the default run aims at.
USUAL_KINDS = ("value", "pair", "raw")


@np.errstate(all="ignore")
def derived_faults(
    count: int, seed: int, kinds: Sequence[str] = USUAL_KINDS, operations: Sequence[str] = ()
) -> dict[Fault, str]:
    """Returns `count` distinct faults, each with its kind. A smaller count gives the first ones.

    The kinds take turns. An operation's share follows the number of its properties' values.
    """
    weighted = [
        op
        for op in swept_operations()
        if op.name in operations or not operations
        for each in space_of(op).properties.values()
        for _ in _paired(each)
    ]
    faults: dict[Fault, str] = {}
    for attempt in range(_ATTEMPTS * (count + 1)):
        if len(faults) == count:
            return faults
        dice, kind = Dice(f"fault {seed} {attempt}"), kinds[len(faults) % len(kinds)]
        op = dice.pick(weighted)
        if drawn := KINDS[kind](op, dice, seed):
            fault = Fault(op.name, tuple(drawn[0]), dice.pick([*EFFECTS]))
            if is_wrong(fault, drawn[1]):
                faults.setdefault(fault, kind)
    raise BadInput(f"found only {len(faults)} of {count} faults")


def is_wrong(fault: Fault, use: Use) -> bool:
    """Returns whether the fault takes this use beyond Android's tolerance, whatever our bound."""
    errors = np.abs(use.spoiled(fault.effect).astype(np.float64) - use.output.data)
    return fault.applies(use.facts) and (errors > tolerated_error(use.output, use.relaxed)).any()
