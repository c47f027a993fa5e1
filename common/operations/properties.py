"""How an operation declares the properties that an implementation may treat specially.

The `sweep` suite combines their values, and adds the properties that follow from the signature.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Protocol, TypeAlias

from nnhal.common.model.enums import Version

Value: TypeAlias = str | int | float
# Returns whether values may go together. Its parameters are named after properties.
Rule: TypeAlias = Callable[..., bool]


class Operands(Protocol):
    """An operation's operands by name: a scalar's value, or a Tensor."""

    def __getitem__(self, name: str, /) -> Any: ...

    def is_constant(self, name: str, /) -> bool | None:
        """Returns whether an input is a constant, or None if it is omitted or left out."""


@dataclass(frozen=True, eq=False)
class Property:
    """Something in which two uses of an operation can differ, and the values to try.

    read      Finds the value from the operands. None if they do not show it.
    common    What most drivers accept.
    extreme   Accepted as widely, but costly or lopsided, and so in no more rows than it must be.
    optional  A feature that many drivers lack. No other pair depends on a row that has it.
    rare      Likewise, but so few drivers accept it that it shares rows with other such values.
    more      Paired only in an exhaustive run. A default run has them where a row has room, and
              with `once` it has each in some row.
    since     The version that a value needs, if the types alone do not.
    when      Where the property applies. Elsewhere, rules get None for it.
    class_of  Groups the common values for triples.
    """

    name: str
    read: Callable[[Operands], Value | None] | None
    common: tuple[Value, ...]
    extreme: tuple[Value, ...] = ()
    optional: tuple[Value, ...] = ()
    rare: tuple[Value, ...] = ()
    more: tuple[Value, ...] = ()
    once: bool = False
    since: Mapping[Value, Version] = field(default_factory=dict)
    when: Rule | None = None
    class_of: Callable[[Any], Hashable] = str

    @property
    def values(self) -> tuple[Value, ...]:
        return self.common + self.extreme + self.optional + self.rare + self.more

    def only(self, *common: Value) -> "Property":
        """Returns this property, with its other common values left to an exhaustive run."""
        others = (value for value in self.common + self.more if value not in common)
        return replace(self, common=common, more=tuple(others), once=False)

    def mainly(self, *common: Value) -> "Property":
        """Does what `only` does, but a default run still tries each of the other values."""
        return replace(self.only(*common), once=True)

    def without_extremes(self) -> "Property":
        """Returns this property, with its extreme values tried in a default run, but unpaired."""
        return replace(self, extreme=(), more=self.extreme + self.more, once=True)

    def plain(self, common: Value | tuple[Value, ...], since: Version) -> "Property":
        """Returns this property, with its other common values optional, and needing `since`."""
        kept = common if isinstance(common, tuple) else (common,)
        others = tuple(value for value in self.common if value not in kept)
        newer = {value: since for value in self.values if value not in kept}
        return replace(self, common=kept, optional=self.optional + others, since=newer)


class Depth(IntEnum):
    """What a sweep tries beyond every pair of values."""

    PAIRS = 0
    # With each of the main types: each value of `once`, and each rare one with only common ones.
    TYPED_VALUES = 1
    # Also every pair of common values with each of the main types.
    TYPED_PAIRS = 2


class Sweep:
    """An operation's properties and rules. A property replaces an earlier one of its name.

    `triples` asks for every triple of classes. `without` names properties that the signature
    implies, but that mean nothing for this operation.
    """

    def __init__(
        self,
        *parts: Property | Rule,
        depth: Depth = Depth.PAIRS,
        triples: bool = False,
        without: tuple[str, ...] = (),
    ) -> None:
        self.properties = {part.name: part for part in parts if isinstance(part, Property)}
        self.rules = tuple(part for part in parts if not isinstance(part, Property))
        self.depth = depth
        self.triples = triples
        self.without = without

    def plus(
        self, *parts: Property | Rule, depth: Depth | None = None, without: tuple[str, ...] = ()
    ) -> "Sweep":
        """Returns this sweep with more properties and rules."""
        own: list[Property | Rule] = [*self.properties.values(), *self.rules]
        depth = self.depth if depth is None else depth
        return Sweep(
            *own, *parts, depth=depth, triples=self.triples, without=self.without + without
        )


@dataclass(frozen=True)
class Unswept:
    """Says why an operation has no sweep."""

    reason: str
