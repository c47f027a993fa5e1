"""The wrong values of one output, with its axes named, and a small map of where they lie."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.cases.compare import compare
from nnhal.client.vts.diagnosis.features import is_on_images
from nnhal.client.vts.diagnosis.specimen import Specimen
from nnhal.client.vts.harness.cause import ErrorMap, MapAxis
from nnhal.client.vts.harness.trial import unlike
from nnhal.common.model.graph import Array
from nnhal.common.operations.layout import NCHW

IMAGE_AXES = ("batch", "row", "column", "channel")
OTHER_AXES = ("last axis", "second last axis", "third last axis")
_MOST_CELLS = 64


@dataclass(frozen=True, eq=False)
class Errors:
    """One output in float64. Quantized values are in steps from the zero point, each of `scale`.

    `limits` are the least and the greatest value of an integer type, in the same units.
    """

    actual: Array
    expected: Array
    bounds: Array
    wrong: Array
    unwritten: Array
    axes: Mapping[str, int]
    scale: float
    limits: tuple[float, float] | None
    is_unsigned: bool

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.wrong))

    @property
    def excess(self) -> float:
        """The largest error, as a multiple of its bound."""
        with np.errstate(all="ignore"):
            return float((np.abs(self.actual - self.expected) / self.bounds)[self.wrong].max())


def errors_of(case: Case, outputs: Sequence[Array], specimen: Specimen | None) -> Errors | None:
    """Returns the first output that has a wrong value, or None if no single value is wrong."""
    for position, (actual, output) in enumerate(zip(outputs, case.outputs, strict=False)):
        if output.ignored or actual.size != output.values.size or actual.dtype.kind == "V":
            continue
        expected = output.values.reshape(actual.shape or 1)
        actual = actual.reshape(expected.shape)
        margins = 0.0 if output.margins is None else output.margins.reshape(expected.shape)
        _, bounds, wrong = compare(actual, expected, case.tolerance(position), margins)
        if not (wrong := wrong & np.isfinite(bounds)).any():
            continue
        index = case.model.output_indexes[position]
        operand, kind = case.model.operands[index], actual.dtype
        same_bytes = actual.view(f"u{kind.itemsize}").ravel() == np.frombuffer(
            unlike(expected), f"u{kind.itemsize}"
        )
        zero, limits = operand.zero_point, None
        if kind.kind in "iu":
            limits = float(np.iinfo(kind).min - zero), float(np.iinfo(kind).max - zero)
        with np.errstate(invalid="ignore"):
            return Errors(
                actual.astype(np.float64) - zero,
                expected.astype(np.float64) - zero,
                bounds,
                wrong,
                same_bytes.reshape(expected.shape) & (kind.kind != "b"),
                _axes(specimen, index, expected.ndim),
                operand.scale if operand.type.is_quantized else 0.0,
                limits,
                kind.kind == "u",
            )
    return None


def _axes(specimen: Specimen | None, index: int, rank: int) -> dict[str, int]:
    for node in specimen.nodes if specimen and rank == 4 else ():
        if specimen and index in node.operation.outputs and is_on_images(node):
            is_nchw = node.argument(NCHW.name, specimen.tensors)
            return dict(zip(IMAGE_AXES, (0, 2, 3, 1) if is_nchw else range(4), strict=True))
    return dict(zip(OTHER_AXES, reversed(range(rank)), strict=False)) | {"first axis": 0}


def map_of(errors: Errors) -> ErrorMap:
    """Maps the errors along the two axes on which they are spread least evenly."""
    wrong = errors.wrong
    names = {axis: f"axis {axis}" for axis in range(wrong.ndim)}
    names |= {errors.axes[name]: name for name in IMAGE_AXES if name in errors.axes}

    def interest(axis: int) -> tuple[float, bool, int]:
        shares = np.moveaxis(wrong, axis, 0).reshape(wrong.shape[axis], -1).mean(1)
        spread = round(float(shares.std() / shares.mean()), 1)
        return spread, names[axis] in ("row", "column") and len(shares) > 1, len(shares)

    shown = sorted(sorted(names, key=interest)[-2:])
    shares = np.atleast_2d(wrong.mean(tuple(axis for axis in names if axis not in shown)))
    for axis, extent in enumerate(shares.shape):
        starts = np.arange(0, extent, math.ceil(extent / _MOST_CELLS))
        widths = np.expand_dims(np.diff(starts, append=extent), 1 - axis)
        shares = np.add.reduceat(shares, starts, axis) / widths
    rows, columns = [MapAxis("", 1), *(MapAxis(names[a], wrong.shape[a]) for a in shown)][-2:]
    cells = np.ceil(shares * 100 - 1e-9).astype(int).tolist()
    return ErrorMap(wrong.shape, rows, columns, cells)
