"""Random valid uses of an operation. One that meets a condition shows that it is satisfiable."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import suppress

from nnhal.client.vts.graphs.catalog import random_names, subject_of
from nnhal.client.vts.graphs.draw import Dice
from nnhal.client.vts.graphs.generate import random_case
from nnhal.client.vts.sweep import Row, model_of, space_of
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array, Model
from nnhal.common.operations.op import Op, parameters_of
from nnhal.common.operations.properties import Value
from nnhal.common.validation.models import validate_model
from tools.mutants.driver import Use, watch

_ATTEMPTS = 300
_ASSORTED = 40
# The numbers of these properties are codes, and not amounts.
_CODES = ("rank", "axis", "mask")


def use_with(op: type[Op], wanted: Mapping[str, Value], dice: Dice) -> Use | None:
    """Draws a use with these values of the sweep's properties. None if the rules allow none."""
    space = space_of(op)
    for attempt in range(_ATTEMPTS):
        # Common values are cheap, but the rules may demand another.
        values = {
            name: dice.pick(each.common if attempt < _ATTEMPTS // 2 else each.values)
            for name, each in space.properties.items()
        }
        values = {**values, **wanted}
        for each in 2 * [each for each in space.properties.values() if each.when]:
            if not each.when(*map(values.get, parameters_of(each.when)[0])):
                values.pop(each.name, None)
        if values.keys() >= wanted.keys() and space.allows(values):
            return _use(op, *model_of(Row(op, values), dice.between(1, 1 << 30)))
    return None


@functools.cache
def assorted_uses(op: type[Op], seed: int) -> list[Use]:
    """Returns uses of an operation that go beyond the values which it declares."""
    dice = Dice(f"uses {seed} {op.name}")
    return [any_use(op, dice) for _ in range(_ASSORTED)]


def any_use(op: type[Op], dice: Dice) -> Use:
    """Draws a use with random shapes, or one with any amount in place of a declared one."""
    properties = space_of(op).properties.values()
    amounts = [
        each
        for each in properties
        if all(isinstance(value, int) for value in each.common)
        and not any(code in each.name for code in _CODES)
    ]
    while True:
        if _random_names(op) and dice.chance():
            case = random_case(dice.pick(_random_names(op)), dice.between(1, 1 << 30))
            if use := _use(op, case.model, case.inputs):
                return use
        other = dice.pick([*properties])
        wanted = {other.name: dice.pick(other.values)}
        if amounts:
            amount = dice.pick(amounts)
            wanted[amount.name] = dice.between(1, 2 * max(*amount.common, 9))
        # A recipe promises nothing for an amount that is not declared.
        with suppress(HalError, ValueError):
            if use := use_with(op, wanted, dice):
                return use


def _use(op: type[Op], model: Model, inputs: Sequence[Array | None]) -> Use | None:
    """Returns the model's use of the operation, or None if its output is empty."""
    return next(iter(watch(validate_model(model), inputs, [op.name])[1]), None)


@functools.cache
def _random_names(op: type[Op]) -> list[str]:
    names = (name for version in Version for name in random_names(version, False))
    return [name for name in names if subject_of(name)[0].op is op]
