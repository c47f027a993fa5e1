"""Refusing work that is absurd for the size of its tensors."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.runtime.quota import OverLimit
from nnhal.common.validation.valid_model import Node, Tensors

# A definition's kernel may take this many multiply-adds, however small its tensors are.
FREE_WORK = 2**32
MAX_WORK_PER_VALUE = 2**16
MAX_PIECE = 2**24
# Any other kernel cannot be stopped, and gets less. For each value it may take this multiple of
# the root of their number: a product of matrices takes 0.2, and a k x k convolution up to 0.18 k.
FREE_NATIVE_WORK = 2**30
NATIVE_WORK_PER_ROOT = 4
# Subgraphs that call one another twice over can ask for 2**32 operations in a few kilobytes.
MAX_OPERATIONS_RUN = 2**22
# Reading or writing a value takes about as long as this many multiply-adds.
_WORK_TO_MOVE = 16


def require_feasible(
    node: Node, tensors: Tensors, outputs: Sequence[Tensor], *, by_definition: bool = False
) -> None:
    """Raises a GeneralFailure if the operation would take absurdly long.

    `outputs` are what `infer_outputs` gave for `tensors`. Set `by_definition` if the definition's
    own kernel will run, which can be stopped and may have a shortcut.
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
    if cost.work <= FREE_NATIVE_WORK:
        return
    if by_definition and (cost.has_shortcut or cost.work <= FREE_WORK):
        return
    values, most = _values(list(operands.values())), MAX_WORK_PER_VALUE
    if not by_definition:
        most = min(most, NATIVE_WORK_PER_ROOT * math.isqrt(values))
    if cost.work > most * values:
        raise OverLimit(
            f"{node} would take {cost.work} multiply-adds on {values} values, "
            f"over the limit of {most} for each value"
        )


def known_work(node: Node) -> int:
    """Returns an operation's time in multiply-adds, for one whose shape rule has passed."""
    work = _WORK_TO_MOVE * _values(node.tensors)
    if node.op.cost:
        with suppress(NotKnownYet):
            work += node.call(node.op.cost, node.model_tensors).work
    return work


def _values(tensors: Sequence[Tensor | None]) -> int:
    return sum(each.size for each in tensors if each and each.has_shape)
