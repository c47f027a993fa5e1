"""Cutting tensors shorter along the axes that an operation's shape rule may tie together."""

from collections.abc import Sequence
from dataclasses import replace

from nnhal.client.vts.graphs.steps import tensor_of
from nnhal.common.model.tensor import Tensor


def axis_groups(tensors: Sequence[Tensor]) -> list[tuple[int, Sequence[tuple[Tensor, int]]]]:
    """Returns groups of axes that may have to shrink together, and their extent, longest first.

    These are guesses. The shape rules refuse a wrong one.
    """
    axes = [(tensor, axis) for tensor in tensors for axis in range(tensor.rank)]
    groups: dict[tuple[tuple[Tensor, int], ...], int] = {}
    for extent in sorted({t.shape[axis] for t, axis in axes} - {1}, reverse=True):
        equal = tuple((t, axis) for t, axis in axes if t.shape[axis] == extent)
        multiples = tuple((t, axis) for t, axis in axes if t.shape[axis] % extent == 0)
        for group in (equal, multiples, *((one,) for one in equal)):
            groups.setdefault(group, extent)
    return [(extent, group) for group, extent in groups.items()]


def cropped(axes: Sequence[tuple[Tensor, int]], length: int, extent: int) -> dict[Tensor, Tensor]:
    """Crops the tensors along these axes to `length / extent` of their size."""
    changes: dict[Tensor, Tensor] = {}
    for original, axis in axes:
        tensor = changes.get(original, original)
        kept, operand = tensor.shape[axis] // extent * length, tensor.operand
        if (quant := operand.channel_quant) and quant.channel_dim == axis:
            operand = replace(operand, channel_quant=replace(quant, scales=quant.scales[:kept]))
        changes[original] = tensor_of(operand, tensor.data.take(range(kept), axis))
    return changes
