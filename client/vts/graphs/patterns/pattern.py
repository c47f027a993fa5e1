"""The registry of wiring patterns, and the cases that they give in each type."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

from nnhal.client.cases import Case
from nnhal.client.vts.graphs.kinds import KINDS, Kind, choices, each_type, float_and_quantized
from nnhal.client.vts.graphs.network import Network, Written
from nnhal.client.vts.graphs.steps import PADDING
from nnhal.common.model.enums import Version
from nnhal.common.model.tensor import Tensor

Outputs: TypeAlias = Sequence[Tensor]
_Write = TypeVar("_Write", bound=Callable[..., Outputs])


@dataclass(frozen=True)
class Pattern:
    """A small graph. `write` adds it to a network, and returns the model's outputs.

    operations       The operations that it has in the network's type.
    quantized_since  The version that it needs when quantized, if its operations do not show that.
    rare             A default run has it in one float and one quantized kind, instead of each.
    rewrite          Changes the finished case in a way that the builder cannot.
    """

    write: Callable[[Network], Outputs]
    operations: Sequence[str]
    quantized_since: Version
    rare: bool
    rewrite: Callable[[Case], Case] | None

    def version(self, kind: Kind) -> Version | None:
        """Returns the oldest version that accepts the pattern in this kind, or None."""
        version = kind.version(self.operations)
        if version is None or not kind.type.is_quantized:
            return version
        pads = any(name in PADDING for name in self.operations)
        return max(version, Version.V1_2 if pads else self.quantized_since)


PATTERNS: dict[str, Pattern] = {}


def pattern(
    operations: str = "",
    each: str = "",
    rare: str | bool = "",
    quantized_since: Version = Version.V1_0,
    rewrite: Callable[[Case], Case] | None = None,
) -> Callable[[_Write], _Write]:
    """Makes a function a pattern of these operations, under the function's name.

    With more operations in `each` or `rare`, there is a pattern for each, whose name ends with it.
    The function gets it as `op`. `rare=True` makes a single pattern rare.
    """

    def register(write: _Write) -> _Write:
        name, seldom = write.__name__, [] if isinstance(rare, bool) else rare.split()
        for op in each.split() + seldom:
            PATTERNS[f"{name}_{op.lower()}"] = Pattern(
                partial(write, op=op),
                [*operations.split(), op],
                quantized_since,
                op in seldom,
                rewrite,
            )
        if not (each or seldom):
            PATTERNS[name] = Pattern(
                write, operations.split(), quantized_since, bool(rare), rewrite
            )
        return write

    return register


def wiring_tests(version: Version, exhaustive: bool) -> Iterator[Written]:
    """Yields each pattern in the kinds for which it needs this version."""
    for stem, each in PATTERNS.items():
        since = {kind: each.version(kind) for kind in KINDS}
        groups = float_and_quantized if each.rare else each_type
        for choice in choices(f"wiring_{stem}", since, groups, version, exhaustive):
            yield Written(choice, each.operations, each.write, each.rewrite)
