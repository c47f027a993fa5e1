"""The rows of property values that the sweep tries, and their neighbours."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from nnhal.client.vts.sweep.covering import Allowed, CoveringArray
from nnhal.client.vts.sweep.space import Space, cached, space_of, spaces_by_version
from nnhal.client.vts.sweep.variety import substitutions
from nnhal.common.model.enums import Version
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.op import Op, parameters_of
from nnhal.common.operations.properties import Depth, Property, Sweep, Value

# With the newest signed type, these are the main types: a small device may have just one of them.
_OLDEST_TYPES = ("float32", "quant8")


@dataclass(frozen=True)
class Row:
    """One use of an operation: a value for each of its properties that applies."""

    op: type[Op]
    values: Mapping[str, Value]

    @functools.cached_property
    def version(self) -> Version:
        """The oldest version that accepts the row's case."""
        properties = space_of(self.op).properties
        return max(properties[n].since.get(v, Version.V1_0) for n, v in self.values.items())

    def __str__(self) -> str:
        return ", ".join(in_words(name, value) for name, value in self.values.items())


def in_words(name: str, value: Value) -> str:
    """Says a property's value, as in "stride is 2" or "filter is a constant"."""
    if name.endswith("_as"):
        name = name.removesuffix("_as")
        value = {"input": "an input", "constant": "a constant"}.get(str(value), value)
    return f"{name.replace('_', ' ')} is {value}"


def swept_operations() -> list[type[Op]]:
    return [op for op in DEFINITIONS.values() if isinstance(op.sweep, Sweep)]


@cached
def rows_of(op: type[Op], exhaustive: bool = False) -> Mapping[str, Row]:
    """Returns an operation's rows by name. The exhaustive ones start with the default ones."""
    assert isinstance(op.sweep, Sweep), op.name
    rows, counts = {}, Counter[Value]()
    for space in spaces_by_version(op):
        array = CoveringArray(list(space.properties.values()), space.constraints)
        _add_default_rows(array, op.sweep, space)
        if exhaustive:
            triples = (lambda each, value: value) if op.sweep.triples else None
            array.cover(lambda each, value: value in each.common + each.more, triples)
            array.cover(lambda each, value: True)
        for values in array.rows:
            kind = values["type"]
            rows[f"{op.name.lower()}_{kind}_{counts[kind]}"] = Row(op, values)
            counts[kind] += 1
    return rows


def neighbours(row: Row, name: str) -> Iterator[Row]:
    """Yields each legal row that differs from `row` only in the property `name`.

    A property that stops applying is dropped, and one that starts to gets its first value.
    """
    space = space_of(row.op)
    for value in space.properties[name].values if name in row.values else ():
        values = {**row.values, name: value}
        for _ in range(2):  # One property can apply because of another that has just begun to.
            for each in space.properties.values():
                if not each.when or each.when(*map(values.get, parameters_of(each.when)[0])):
                    values.setdefault(each.name, each.common[0])
                else:
                    values.pop(each.name, None)
        if value != row.values[name] and space.allows(values):
            yield Row(row.op, {each: values[each] for each in space.properties if each in values})


def _add_default_rows(array: CoveringArray, sweep: Sweep, space: Space) -> None:
    """Each stage is complete in itself, so a device that declines the later ones loses no other."""
    types = space.properties["type"].common
    signed = [name for name in types if str(name).startswith("quant8_signed")]
    typed = [_with_type(name) for name in (*_OLDEST_TYPES, *signed[-1:]) if name in types]
    stages = []
    for allowed in typed if sweep.depth >= Depth.TYPED_PAIRS else ():
        start = len(array)
        array.cover(allowed, afresh=True)
        stages.append(range(start, len(array)))
    if sweep.triples:
        array.cover(_is_common, lambda each, value: each.class_of(value))
    with_triples = len(array) if sweep.triples else 0
    array.cover(lambda each, value: value in each.common + each.extreme)
    stages.append(range(len(array)))
    for each in space.properties.values():
        if each.optional:
            array.cover(_common_or_optional_in(each))
            stages.append(range(len(array)))
    array.cover(lambda each, value: value not in each.more)
    for at, choice in substitutions(space, array.rows, [*stages, range(len(array))], with_triples):
        array.substitute(at, choice)
    for allowed in typed if sweep.depth >= Depth.TYPED_VALUES else ():
        array.reach(lambda each, value: each.name != "type" and _is_once(each, value), allowed)
        for each in space.properties.values():
            # A driver that takes one scalar with the request takes the others too.
            if each.rare and each.name not in space.scalar_lifetimes:
                array.reach(_rare_in(each), allowed)
    array.reach(_is_once, _is_common)
    if "rank" in space.properties:
        array.reach(_rare_in(space.properties["rank"]), _is_common)


def _is_once(each: Property, value: Value) -> bool:
    return each.once and value in each.more


def _is_common(each: Property, value: Value) -> bool:
    return value in each.common


def _with_type(name: Value) -> Allowed:
    return lambda each, value: value == name if each.name == "type" else value in each.common


def _common_or_optional_in(feature: Property) -> Allowed:
    return lambda each, value: value in (each.optional if each is feature else each.common)


def _rare_in(feature: Property) -> Allowed:
    return lambda each, value: each is feature and value in each.rare
