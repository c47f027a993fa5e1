"""Common reasons for a driver to decline an operation.

Each function returns a reason or None, so that they chain with `or`. `names` are parameters of
the operation; those that it lacks or omits are passed over.
"""

from collections.abc import Callable, Collection

from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.tensor import Tensor, describe_shape
from nnhal.common.validation.binding import one_of
from nnhal.common.validation.valid_model import Node


def first_fault(
    node: Node, fault: Callable[[Tensor], str | None], names: Collection[str] | None = None
) -> str | None:
    """Returns "input 1 (filter) FAULT" for the first operand of which `fault` returns a text.

    `fault` is given the operands in `names`, or by default every tensor.
    """
    inputs = len(node.operation.inputs)
    for position, (param, index) in enumerate(node.bound()):
        operand = node.model_tensors[index]
        is_wanted = operand.type.is_tensor if names is None else param.name in names
        is_omitted = operand.operand.lifetime is OperandLifeTime.NO_VALUE
        if is_wanted and not is_omitted and (found := fault(operand)):
            place = f"input {position}" if position < inputs else f"output {position - inputs}"
            return f"{place} ({param.name}) {found}"
    return None


def wrong_type(
    node: Node, allowed: Collection[OperandType], names: Collection[str] | None = None
) -> str | None:
    """Declines a tensor whose type is not in `allowed`."""

    def fault(tensor: Tensor) -> str | None:
        if tensor.type in allowed:
            return None
        return f"is {tensor.type.name}, not {one_of(kind.name for kind in sorted(allowed))}"

    return first_fault(node, fault, names)


def not_constant(node: Node, names: Collection[str]) -> str | None:
    """Declines a named operand, tensor or scalar, whose value is not in the model."""
    return first_fault(node, lambda t: None if t.has_data else "is not a constant", names)


def dynamic_shape(node: Node, names: Collection[str] | None = None) -> str | None:
    """Declines a tensor whose shape the model neither states nor implies."""

    def fault(tensor: Tensor) -> str | None:
        if tensor.has_shape:
            return None
        return f"has a shape {describe_shape(tensor.known_shape)}, which is not static"

    return first_fault(node, fault, names)
