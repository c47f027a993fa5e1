"""Locating the peaks of heatmaps, to a fraction of a cell."""

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F16, F32, Q8, Q8_SIGNED, Q16, V1_2, V1_3
from nnhal.common.operations.blockwise import blocks
from nnhal.common.operations.definitions._boxes import coordinates, real_at, require_ordered
from nnhal.common.operations.definitions._order import first_peaks
from nnhal.common.operations.error_bound import NoBound
from nnhal.common.operations.layout import NCHW, nhwc_shape, to_nhwc
from nnhal.common.operations.op import Op, require, require_shape
from nnhal.common.operations.properties import Unswept
from nnhal.common.operations.signature import Types, forms, tensor

# How many cells a peak may move along an axis: to the edge of the 3 x 3 that it is fitted to.
_REACH = 1.5
# A fit holds this many values of a block for each peak.
_FIT_WEIGHT = 4


def _neighbourhoods(maps: Array, rows: Array, columns: Array) -> Array:
    """Returns the 3 x 3 cells [dy, dx, box, keypoint] around each peak, mirrored at the edges."""
    count, size, _, keypoints = maps.shape
    mirrored = np.pad(np.arange(size), 1, "reflect")
    steps = np.arange(3)[:, None, None]
    near_rows, near_columns = mirrored[rows + steps][:, None], mirrored[columns + steps]
    return maps[np.arange(count)[:, None], near_rows, near_columns, np.arange(keypoints)]


def _fit_peak(cells: Array, tolerance: float) -> tuple[Array, Array]:
    """Fits a quadratic to `cells`. Returns its stationary point's offset [dx, dy] and value."""
    centre = cells[1, 1]
    fx, fy = (cells[1, 2] - cells[1, 0]) / 2, (cells[2, 1] - cells[0, 1]) / 2
    fxx, fyy = cells[1, 0] - 2 * centre + cells[1, 2], cells[0, 1] - 2 * centre + cells[2, 1]
    fxy = (cells[2, 2] - cells[2, 0] - cells[0, 2] + cells[0, 0]) / 4
    determinant = fxx * fyy - fxy * fxy
    offset = np.stack([fxy * fy - fyy * fx, fxy * fx - fxx * fy]) / determinant
    offset *= np.minimum(1, _REACH / np.abs(offset).max(0))
    dx, dy = offset
    value = centre + fx * dx + fy * dy + (fxx * dx * dx + fyy * dy * dy) / 2 + fxy * dx * dy
    singular = np.abs(determinant) < tolerance * (1 + fxx * fyy)
    return np.where(singular, 0, offset), np.where(singular, centre, value)


class HeatmapMaxKeypoint(Op, code=OperationType.HEATMAP_MAX_KEYPOINT):
    """The score and position [x, y] of the peak of each square heatmap of each box.

    A quadratic is fitted around the first highest cell, with the map mirrored at its edges. The
    peak moves towards the quadratic's by at most 1.5 cells along an axis, or not at all if the
    fit is singular. Its position is then scaled into the box [x1, y1, x2, y2].
    """

    inputs = forms(tensor("x", rank=4), coordinates("boxes"), NCHW)
    outputs = forms(tensor("scores", rank=2), coordinates("keypoints", rank=3))
    types = (
        Types(V1_2, T=F32, R=F32),
        Types(V1_2, T=F16, R=F16),
        Types(V1_2, T=Q8, R=Q16),
        Types(V1_3, T=Q8_SIGNED, R=Q16),
    )
    error_bound = NoBound("the HAL does not say how the peak is fitted")
    sweep = Unswept("the HAL does not say how the peak is fitted")

    @staticmethod
    def shape(x: Tensor, boxes: Tensor, nchw: bool) -> list[Shape]:
        count, height, width, keypoints = nhwc_shape(x.shape, nchw)
        require(
            height == width >= 2,
            "x",
            f"has height {height} and width {width}, which must be equal and at least 2",
        )
        require_shape("boxes", boxes, (count, 4))
        return [(count, keypoints), (count, keypoints, 2)]

    @staticmethod
    def kernel(
        x: Tensor, boxes: Tensor, nchw: bool, scores: Tensor, keypoints: Tensor
    ) -> list[Array]:
        require_ordered("boxes", boxes)
        count, size, _, depth = nhwc_shape(x.shape, nchw)
        tolerance = 1e-3 if x.type is F16 else 1e-5
        values, points = (np.empty(each.shape, each.dtype) for each in (scores, keypoints))

        def height(cells: Array) -> Array:
            # fmax keeps a NaN from counting as the highest cell.
            return np.asarray(np.fmax(x.holding(cells).real, -np.inf))

        for some, kinds in blocks((count, depth), _FIT_WEIGHT):
            maps = to_nhwc(x.data, nchw)[some, ..., kinds]
            lines = maps.reshape(len(maps), size * size, -1).swapaxes(1, 2)
            rows, columns = np.divmod(first_peaks(np.argmax, lines, height), size)
            cells = x.holding(_neighbourhoods(maps, rows, columns)).real
            offset, value = _fit_peak(cells, tolerance)
            shares = (np.stack([columns, rows], dtype=np.float32) + offset + 0.5) / size
            low, high = np.split(real_at(boxes, some)[:, None], 2, 2)
            values[some, kinds] = scores.from_real(value)
            points[some, kinds] = keypoints.from_real(
                np.moveaxis(shares, 0, -1) * (high - low) + low
            )
        return [values, points]
