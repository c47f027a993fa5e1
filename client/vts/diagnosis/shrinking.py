"""Making a failing specimen smaller: fewer operations, then shorter axes, then plainer values."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nnhal.client.vts.diagnosis.edits import (
    axis_groups,
    data_tensors,
    is_fair,
    parameters,
    resized,
    smaller_parameters,
)
from nnhal.client.vts.diagnosis.specimen import Specimen, changed
from nnhal.common.model.graph import Array, Operation
from nnhal.common.model.tensor import Tensor
from nnhal.common.validation.simplify import without_default_inputs

# An axis up to this long also has each single position dropped.
_SHORT_AXIS = 8
# The most parts into which a tensor's values are cut, to make each part zero.
_MOST_PARTS = 16


class Shrinker:
    """Keeps in `best` the smallest specimen so far that `fails`, which may raise to stop it."""

    def __init__(self, specimen: Specimen, fails: Callable[[Specimen], bool]) -> None:
        self.best = specimen
        self._fails = fails

    def isolate(self) -> None:
        """Keeps only the operations, and the wiring between them, that the failure needs."""
        operations = self.best.model.operations
        pairs = (
            pair
            for pair in itertools.combinations(operations, 2)
            if set(pair[0].outputs) & set(pair[1].inputs)
        )
        for count, parts in enumerate((([each] for each in operations), pairs), 1):
            if len(operations) > count and self._adopt(self.best.edited((), p) for p in parts):
                break
        else:
            self._drop_operations()
        while self._adopt(_plainer_wiring(self.best)):
            pass

    def shrink_shapes(self) -> None:
        """Shortens axes and lowers parameters, until no single step is left."""
        before = None
        while self.best is not before and not self.best.model.referenced:
            before, position = self.best, 0
            while position < len(groups := axis_groups(self.best)):
                axes = groups[position]
                cuts = (resized(self.best, axes, kept) for kept in _cuts(axes.extent))
                position += not self._adopt(cuts)
            for position in range(len(parameters(self.best))):
                while self._adopt(
                    self.best.edited([each])
                    for each in smaller_parameters(*parameters(self.best)[position])
                ):
                    pass

    def simplify_values(self) -> None:
        """Makes zero what may be, shortens the axes again, and rounds what is left."""
        if self.best.model.referenced:
            return
        for position in range(len(data_tensors(self.best))):
            self._zero_parts(position)
        self.shrink_shapes()
        for position in range(len(data_tensors(self.best))):
            tensor = data_tensors(self.best)[position]
            self._adopt(self.best.edited([changed(tensor, each)]) for each in _rounded(tensor))
        shorter = without_default_inputs(replace(self.best.valid, model=self.best.model))
        counts = [len(operation.inputs) for operation in shorter.operations]
        old = self.best.model.operations
        new = tuple(replace(o, inputs=o.inputs[:n]) for o, n in zip(old, counts, strict=True))
        self._adopt([self.best.edited((), new)] * (new != old))

    def _drop_operations(self) -> None:
        length = len(self.best.model.operations) // 2
        while length:
            old = self.best.model.operations
            rests = (old[:at] + old[at + length :] for at in reversed(range(0, len(old), length)))
            dropped = self._adopt(self.best.edited((), rest) for rest in rests)
            length = min(length if dropped else length // 2, len(self.best.model.operations) // 2)

    def _zero_parts(self, position: int) -> None:
        for count in (2**power for power in range(_MOST_PARTS.bit_length())):
            tensor = data_tensors(self.best)[position]
            left = np.flatnonzero(tensor.data != tensor.zero_point)
            for part in np.array_split(left, count) if left.size > count // 2 else ():
                tensor = data_tensors(self.best)[position]
                values = tensor.data.copy()
                values.flat[part] = tensor.zero_point
                self._adopt([self.best.edited([changed(tensor, values)])] * bool(part.size))

    def _adopt(self, candidates: Iterable[Specimen | None]) -> bool:
        """Takes the first candidate that fails, and returns whether there was one."""
        for each in candidates:
            if each and is_fair(each, self.best) and self._fails(each):
                self.best = each
                return True
        return False


def _cuts(extent: int) -> Iterator[Sequence[int]]:
    """Yields the positions of an axis to keep, the fewest first, from each end and the middle."""
    halves = [extent - (extent >> shift) for shift in range(1, extent.bit_length())]
    lengths = sorted({1, 2, 4, (extent + 3) // 4, *halves, extent - 2} - {0, -1})
    for length in (each for each in lengths if each < extent):
        for start in dict.fromkeys((0, extent - length, (extent - length) // 4 * 2)):
            yield range(start, start + length)
    for gap in range(1, extent - 1) if extent <= _SHORT_AXIS else ():
        yield [place for place in range(extent) if place != gap]


def _rounded(tensor: Tensor) -> Iterator[Array]:
    """Yields ones, then whole numbers, then quarters. Stops at the tensor's own values."""
    if tensor.dtype.kind == "f":
        old = tensor.data
        for values in (np.sign(old), np.rint(old), np.rint(old.astype(np.float64) * 4) / 4):
            if np.array_equal(values, old):
                return
            yield values


def _plainer_wiring(specimen: Specimen) -> Iterator[Specimen | None]:
    """Yields it with an inner output hidden, its outputs in order, or a shared operand copied."""
    outputs, operations = specimen.model.output_indexes, specimen.model.operations
    read = [index for operation in operations for index in operation.inputs]
    for inner in sorted(set(outputs) & set(read)):
        yield specimen.edited(outputs=[index for index in outputs if index != inner])
    if list(outputs) != sorted(outputs):
        yield specimen.edited(outputs=sorted(outputs))
    for tensor in specimen.given:
        if tensor.type.is_tensor and read.count(tensor.index) > 1:
            copy = Tensor(len(specimen.tensors), tensor.operand, tensor.shape, tensor.data)
            yield specimen.edited([copy], _reading_once(operations, tensor.index, copy.index))


def _reading_once(operations: Sequence[Operation], old: int, new: int) -> list[Operation]:
    """Returns the operations with `new` in the first place where one reads `old`."""
    result = list(operations)
    at = next(at for at, operation in enumerate(result) if old in operation.inputs)
    inputs = list(result[at].inputs)
    inputs[inputs.index(old)] = new
    result[at] = replace(result[at], inputs=tuple(inputs))
    return result
