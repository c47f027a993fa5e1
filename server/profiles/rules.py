"""Which tensors a profile lets an operation take and give."""

from collections.abc import Iterable
from dataclasses import dataclass

from nnhal.common.model.tensor import Tensor
from nnhal.common.runtime import first_fault
from nnhal.common.validation.binding import one_of
from nnhal.common.validation.valid_model import Node


@dataclass(frozen=True)
class Rule:
    """The values that the profile's `key` allows, by name."""

    key: str
    allowed: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.key} allows {one_of(self.allowed) if self.allowed else 'none'}"


@dataclass(frozen=True)
class TensorRules:
    """The types and ranks that a profile allows. None allows any.

    `constant_types` adds to `types`, for constants alone.
    """

    types: Rule | None = None
    constant_types: Rule | None = None
    ranks: Rule | None = None

    def why_unsupported(self, node: Node) -> str | None:
        return first_fault(node, lambda t: self._type_fault(t) or self._rank_fault(t))

    def _type_fault(self, tensor: Tensor) -> str | None:
        name = tensor.type.name
        if self.types is None or name in self.types.allowed:
            return None
        if self.constant_types is None or name not in self.constant_types.allowed:
            return f"is {name}, but {self.types}"
        if tensor.operand.lifetime.is_constant:
            return None
        return f"is {name} and not a constant, but only {self.constant_types.key} has that type"

    def _rank_fault(self, tensor: Tensor) -> str | None:
        if self.ranks is None:
            return None
        if tensor.known_shape is None:  # Accepting it would be a promise that a request can break.
            return f"has no known rank before execution, but {self.ranks}"
        if str(tensor.rank) not in self.ranks.allowed:
            return f"has rank {tensor.rank}, but {self.ranks}"
        return None


def computes_with(name: str, rules: Iterable[TensorRules]) -> bool:
    """Returns whether any of `rules` allows variable tensors of the type `name`."""
    return any(each.types is None or name in each.types.allowed for each in rules)
