"""Refusing an operation whose work is absurd for the size of its tensors."""

from collections.abc import Sequence
from typing import cast

from nnhal.common.model.tensor import Tensor
from nnhal.common.runtime.quota import OverLimit
from nnhal.common.validation.valid_model import Node, Tensors

# Any operation may take this many multiply-adds, however small its tensors are.
FREE_WORK = 2**32
MAX_WORK_PER_VALUE = 2**16
MAX_PIECE = 2**24


def require_feasible(
    node: Node, tensors: Tensors, outputs: Sequence[Tensor], *, by_definition: bool = False
) -> None:
    """Raises a GeneralFailure if the operation would take absurdly long.

    `outputs` are what `infer_outputs` gave for `tensors`. Set `by_definition` if the definition's
    own kernel will run, which may have a shortcut.
    """
    if not node.op.cost:
        return
    operands = {index: tensors[index] for index in node.operation.inputs}
    operands |= {output.index: output for output in outputs}
    cost = node.call(node.op.cost, cast(Tensors, operands))
    if by_definition and cost.piece > MAX_PIECE:
        raise OverLimit(
            f"{node} would handle {cost.piece} values with no chance to stop, "
            f"over the limit of {MAX_PIECE}"
        )
    if cost.work <= FREE_WORK or (by_definition and cost.has_shortcut):
        return
    values = sum(each.size for each in operands.values() if each and each.has_shape)
    if cost.work > MAX_WORK_PER_VALUE * values:
        raise OverLimit(
            f"{node} would take {cost.work} multiply-adds on {values} values, "
            f"over the limit of {MAX_WORK_PER_VALUE} for each value"
        )
