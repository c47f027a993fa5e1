"""Reading the values of the properties back from an operation's operands."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nnhal.client.vts.sweep.space import space_of, typings_of
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.op import parameters_of
from nnhal.common.operations.properties import Sweep, Value
from nnhal.common.validation.valid_model import Node


@dataclass(frozen=True)
class _Operands:
    node: Node
    tensors: Sequence[Tensor]

    def __getitem__(self, name: str) -> Any:
        return self.node.argument(name, self.tensors)

    def is_constant(self, name: str) -> bool | None:
        index = next((index for param, index in self.node.bound() if param.name == name), None)
        lifetime = None if index is None else self.tensors[index].operand.lifetime
        if lifetime is None or lifetime is OperandLifeTime.NO_VALUE:
            return None
        return lifetime.is_constant


def values_of(
    node: Node, relaxed: bool, tensors: Sequence[Tensor] | None = None
) -> dict[str, Value]:
    """Returns the value of each property that the operands of any validated node show.

    It need not be a declared value: 24 channels are read as 24. `relaxed` is the model's flag.
    `tensors` replaces the model's tensors, to supply what only a request knows.
    """
    if not isinstance(node.op.sweep, Sweep):
        return {}
    given = _Operands(node, tensors or node.model_tensors)
    # Of two typings with the same types, the later is the relaxed one.
    names = [
        n for n, t in typings_of(node.op).items() if t.variant.variables == node.variant.variables
    ]
    values: dict[str, Value] = {"type": names[-1 if relaxed else 0]}
    properties = space_of(node.op).properties.values()
    for each in sorted(properties, key=lambda each: each.when is not None):
        asked = parameters_of(each.when)[0] if each.when else {}
        if not each.read or not values.keys() >= asked.keys():
            continue
        with suppress(NotKnownYet):
            applies = not each.when or each.when(*(values[name] for name in asked))
            if applies and (value := each.read(given)) is not None:
                values[each.name] = value
    return values
