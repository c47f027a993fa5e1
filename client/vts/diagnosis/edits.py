"""The changes to a specimen's operands by which it is shrunk or varied.

Each is a guess. The definitions refuse one that is invalid, and `is_fair` one that is ambiguous.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnhal.client.vts.diagnosis.specimen import Specimen, changed
from nnhal.client.vts.sweep import space_of, values_of
from nnhal.common.model.graph import Array
from nnhal.common.model.quantization import as_float32
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import ACTIVATION
from nnhal.common.operations.aliases import I32, INT32
from nnhal.common.operations.properties import Sweep
from nnhal.common.operations.signature import Param
from nnhal.common.operations.sweeps.layers import SIDES
from nnhal.common.validation.valid_model import Node

# With more tensors than this, the pairs of their axes are too many to try.
_FEW_TENSORS = 5


class Axes(NamedTuple):
    """Axes of given tensors that may have to change together. Each is a multiple of `extent`."""

    extent: int
    members: tuple[tuple[int, int], ...]


def parameters(specimen: Specimen) -> list[tuple[Param, Tensor]]:
    """Returns the given whole numbers that steer an operation: scalars, and lists such as axes."""
    given = {tensor.index for tensor in specimen.given}
    found = {
        index: (param, specimen.tensors[index])
        for node in specimen.nodes
        for param, index in node.bound()
        if index in given
        and param.type in (INT32, I32)
        and (param is ACTIVATION or not param.choices)
        and "bias" not in param.name
    }
    return list(found.values())


def data_tensors(specimen: Specimen) -> list[Tensor]:
    """Returns the given tensors that are computed with."""
    steering = {tensor.index for _, tensor in parameters(specimen)}
    return [t for t in specimen.given if t.type.is_tensor and t.index not in steering]


def axis_groups(specimen: Specimen) -> list[Axes]:
    """Returns each group of axes that a shape rule may tie together, the longest first."""
    tensors = [tensor for tensor in specimen.given if tensor.type.is_tensor]
    axes = [(t.index, axis, n) for t in tensors for axis, n in enumerate(t.shape)]
    groups: dict[tuple[tuple[int, int], ...], int] = {}
    for extent in sorted({n for _, _, n in axes} - {0}, reverse=True):
        equal = [(index, axis) for index, axis, n in axes if n == extent]
        found = [equal, [(index, axis) for index, axis, n in axes if n % extent == 0]]
        for end in (0, 1):  # The same axis of every tensor, counted from either end.
            by_place: dict[int, list[tuple[int, int]]] = {}
            for index, axis in equal:
                place = axis - end * specimen.tensors[index].rank
                by_place.setdefault(place, []).append((index, axis))
            found += by_place.values()
        if len(tensors) <= _FEW_TENSORS:
            found += [[a, b] for a, b in itertools.combinations(equal, 2) if a[0] != b[0]]
        for group in (*found[extent == 1 and 2 :], *([one] for one in equal)):
            groups.setdefault(tuple(group), extent)
    return [Axes(extent, members) for members, extent in groups.items()]


def resized(specimen: Specimen, axes: Axes, kept: Sequence[int]) -> Specimen | None:
    """Keeps these positions of each axis. Positions past its end get its values, reversed."""
    changes: dict[int, Tensor] = {}
    for index, axis in axes.members:
        tensor = changes.get(index, specimen.tensors[index])
        run = tensor.shape[axis] // axes.extent
        places = (np.array(kept)[:, None] % axes.extent * run + np.arange(run)).ravel()
        if (quant := tensor.channel_quant) and quant.channel_dim == axis:
            quant = replace(quant, scales=tuple(quant.scales[place] for place in places))
        values = tensor.data.take(places, axis)
        if len(kept) > axes.extent and tensor.type is not I32:
            # A plain repeat would hide a device that reads the wrong position.
            added = np.moveaxis(values, axis, 0)[tensor.shape[axis] :]
            added[...] = np.flip(added).copy()
        changes[index] = changed(tensor, values, channel_quant=quant)
    if found := specimen.edited(list(changes.values())):
        return found
    # A list of parameters may name the old extent, or a position beyond the new one.
    lists = [changes.get(t.index, t) for _, t in parameters(specimen) if t.type.is_tensor]
    count = len(kept)
    mends: list[Callable[[Array], Array]] = [
        lambda old: np.where(old == axes.extent, count, old),
        lambda old: np.where((old >= count) & (old < axes.extent), old % count, old),
    ]
    for mend in mends:
        mended = [changed(t, new) for t in lists if ((new := mend(t.data)) != t.data).any()]
        if mended and (found := specimen.edited([*changes.values(), *mended])):
            return found
    return None


def smaller_parameters(param: Param, tensor: Tensor) -> Iterator[Tensor]:
    """Yields a parameter with smaller numbers, the smallest first."""
    old = tensor.data
    choices = [np.zeros_like(old)]
    if param is not ACTIVATION:
        choices += [np.minimum(old, 1), np.minimum(old, 2), np.minimum(old, (old + 1) // 2)]
        choices.append(old - (old > 1) * (old == old.max()))
    if tensor.rank == 1:  # For a shape: all in the last axis, whose extent is inferred.
        choices.insert(0, np.array([1] * (old.size - 1) + [-1]))
    for values in {each.tobytes(): each for each in choices}.values():
        if np.abs(values).sum() < np.abs(old).sum():
            yield changed(tensor, values)


def requantized(specimen: Specimen, changes: Sequence[Tensor]) -> Specimen | None:
    """Makes the changes, and gives each operand the quantization that its operation then fixes."""
    tensors = dict(enumerate(specimen.tensors)) | {tensor.index: tensor for tensor in changes}
    for node in specimen.nodes:
        for param, index in node.bound():
            operands = {p.name: tensors[at].operand for p, at in node.bound()}
            if param.quant and tensors[index].has_data and (fixed := param.quant.of(operands)):
                scale, zero_point = as_float32(fixed[0]), fixed[1]
                tensors[index] = changed(tensors[index], scale=scale, zero_point=zero_point)
    return specimen.edited(list(tensors.values()))


def is_fair(specimen: Specimen, origin: Specimen) -> bool:
    """Returns whether it avoids what the HAL leaves open, as far as its `origin` does."""
    return _doubts(specimen) <= _doubts(origin)


def _doubts(specimen: Specimen) -> set[tuple[str, int]]:
    """Names each of the sweep's rules that an operation breaks, and as -1 any other doubt."""
    found = set()
    for node in specimen.nodes:
        if not isinstance(node.op.sweep, Sweep):
            continue
        values = values_of(node, specimen.model.relaxed, specimen.tensors)
        for number, (names, holds) in enumerate(space_of(node.op).constraints):
            # A rule may not know a value that the sweep does not declare.
            with suppress(KeyError, TypeError, ValueError):
                is_rule = number < len(node.op.sweep.rules)
                if is_rule and not holds(**{name: values[name] for name in names}):
                    found.add((node.op.name, number))
        if _pads_a_whole_window(node, specimen.tensors) or _is_unsorted(node, specimen.tensors):
            found.add((node.op.name, -1))
    return found


def _is_unsorted(node: Node, tensors: Sequence[Tensor]) -> bool:
    least_steps = {"keys": 1, "batch_indexes": 0}
    return any(
        (np.diff(tensors[index].data.astype(np.int64)) < least_steps[param.name]).any()
        for param, index in node.bound()
        if param.name in least_steps
    )


def _pads_a_whole_window(node: Node, tensors: Sequence[Tensor]) -> bool:
    names = {param.name for param in node.input_params}
    if "padding_left" not in names:
        return False
    if "filter" in names:
        height, width = node.argument("filter", tensors).shape[1:3]
    else:
        height, width = (node.argument(f"filter_{axis}", tensors) for axis in ("height", "width"))
    pads = (node.argument(f"padding_{side}", tensors) for side in SIDES)
    return any(pad >= taps for pad, taps in zip(pads, (height, height, width, width), strict=True))
