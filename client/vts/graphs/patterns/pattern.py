"""The registry of wiring patterns, and the cases that they give in each type."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, TypeVar

from nnhal.client.cases import Case
from nnhal.client.vts.graphs.kinds import (
    KINDS,
    Groups,
    Kind,
    any_kind,
    choices,
    float_and_each_quantized,
)
from nnhal.client.vts.graphs.network import Network, Written
from nnhal.common.model.enums import Version
from nnhal.common.model.tensor import Tensor

Outputs: TypeAlias = Sequence[Tensor]
# Before HAL 1.2, the border that these give a quantized tensor is undefined.
_PADDING = ("PAD", "SPACE_TO_BATCH_ND")
_Write = TypeVar("_Write", bound=Callable[..., Outputs])


@dataclass(frozen=True)
class Pattern:
    """A small graph. `write` adds it to a network, and returns the model's outputs.

    operations       The operations that it has in the network's type.
    since            The version that it needs, if its operations do not show that.
    quantized_since  The same, when it is quantized.
    rare             A default run has it in one type that the device takes.
    groups           Or else, it has the pattern once in each of these groups of kinds.
    rewrite          Changes the finished case in a way that the builder cannot.
    """

    write: Callable[[Network], Outputs]
    operations: Sequence[str]
    since: Version
    quantized_since: Version
    rare: bool
    groups: Groups
    rewrite: Callable[[Case], Case] | None

    def version(self, kind: Kind) -> Version | None:
        """Returns the oldest version that accepts the pattern in this kind, or None."""
        version = kind.version(self.operations)
        if version is None:
            return None
        version = max(version, self.since)
        if not kind.type.is_quantized:
            return version
        pads = any(name in _PADDING for name in self.operations)
        return max(version, Version.V1_2 if pads else self.quantized_since)


PATTERNS: dict[str, Pattern] = {}


def pattern(
    operations: str = "",
    each: str = "",
    rare: str | bool = "",
    groups: Groups = float_and_each_quantized,
    since: Version = Version.V1_0,
    quantized_since: Version = Version.V1_0,
    rewrite: Callable[[Case], Case] | None = None,
) -> Callable[[_Write], _Write]:
    """Makes a function a pattern of these operations, under the function's name.

    With more operations in `each` or `rare`, there is a pattern for each, whose name ends with it.
    The function gets it as `op`. `rare=True` makes a single pattern rare.
    """

    def register(write: _Write) -> _Write:
        name, seldom = write.__name__, [] if isinstance(rare, bool) else rare.split()
        whole = Pattern(
            write, operations.split(), since, quantized_since, bool(rare), groups, rewrite
        )
        for op in each.split() + seldom:
            PATTERNS[f"{name}_{op.lower()}"] = replace(
                whole,
                write=partial(write, op=op),
                operations=[*whole.operations, op],
                rare=op in seldom,
            )
        if not (each or seldom):
            PATTERNS[name] = whole
        return write

    return register


def wiring_tests(version: Version, exhaustive: bool) -> Iterator[Written]:
    """Yields each pattern in the kinds for which it needs this version."""
    for stem, each in PATTERNS.items():
        since = {kind: each.version(kind) for kind in KINDS}
        groups = any_kind if each.rare else each.groups
        for choice in choices(f"wiring_{stem}", since, groups, version, exhaustive):
            yield Written(choice, each.operations, each.write, each.rewrite)
