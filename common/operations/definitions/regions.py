"""Resampling regions of interest of a feature map to one size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import round_half_away
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.blockwise import Block, assembled, assign, blocks, copied, stop_between
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._boxes import (
    BATCH_INDEXES,
    BOX_TYPES,
    RATIOS,
    coordinates,
    real_at,
    require_batches,
    require_ordered,
    require_positive,
    require_rows,
)
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.layout import NCHW, from_nhwc, nhwc_shape, stored_shape, to_nhwc
from nnhal.common.operations.op import Aspect, Op, require, require_shape
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import forms, scalar, tensor
from nnhal.common.operations.sweeps import images

_INPUTS = (
    tensor("x", rank=4),
    coordinates("rois"),
    BATCH_INDEXES,
    scalar("output_height", minimum=1),
    scalar("output_width", minimum=1),
    *RATIOS,
)


@dataclass(frozen=True)
class _Bins:
    """A region's bins along one axis: the cells [bin, tap] of each, and how to combine them.

    `combine` takes some of the bins, and their values [bin, tap, rest], to [bin, rest].
    """

    cells: Array
    combine: Callable[[slice, Array], Array]

    @property
    def span(self) -> slice:
        return slice(self.cells[0, 0], self.cells[-1, -1] + 1)

    @property
    def growth(self) -> float:
        return len(self.cells) / int(self.span.stop - self.span.start)

    def __call__(self, crop: Array, load: Callable[[Array], Array] = np.asarray) -> Array:
        """Reduces the first axis of `crop`, which covers `span`, and swaps it with the second."""

        def compute(block: Block) -> Array:
            cells = self.cells[block[0]] - self.span.start
            taps = load(crop[:, *block[1:]][cells])
            totals = self.combine(block[0], taps.reshape(*cells.shape, -1))
            return totals.reshape(-1, *taps.shape[2:])

        count, taps = self.cells.shape
        return assembled((count, *crop.shape[1:]), compute, taps).swapaxes(0, 1)


def _resample(image: Array, rows: _Bins, columns: _Bins, load: Callable[[Array], Array]) -> Array:
    """Returns the bins of an image, whose stored values `load` converts."""
    crop = image[rows.span, columns.span]
    # Doing the axis that grows less first keeps the intermediate result small.
    if rows.growth <= columns.growth:
        return columns(rows(crop, load))
    return rows(columns(crop.swapaxes(0, 1), load)).swapaxes(0, 1)


def _cells(first: Array, last: Array, size: int) -> Array:
    """Returns each bin's cells from `first` to `last`. A short bin repeats its last cell."""
    cells = first[:, None] + np.arange((last - first).max() + 1)
    return np.asarray(np.minimum(cells, np.minimum(last, size - 1)[:, None]), np.intp)


def _averaging_bins(
    start: np.float32, end: np.float32, count: int, samples: int, size: int
) -> _Bins:
    """Returns ROI_ALIGN's bins, which average evenly spaced, linearly interpolated points."""
    step = float(max(end - start, np.float32(1)) / np.float32(count))
    samples = samples or int(np.ceil(step))
    gap = step / samples
    first = float(start) + step * np.arange(count) + gap / 2
    last = first + gap * (samples - 1)
    cells = _cells(np.floor(first), np.ceil(last), size)
    # A cell's weight is the second difference of the points' mean distance beyond it. That mean
    # is an arithmetic series, so the cost does not depend on the number of points.
    beyond = (last - np.floor(first))[:, None] - np.arange(-1, cells.shape[1] + 1)
    points = np.ceil(beyond / gap).clip(0, samples)
    weights = np.diff(points / samples * (beyond - gap * (points - 1) / 2), 2)
    row_vectors = weights.astype(np.float32)[:, None]
    return _Bins(cells, lambda bins, taps: (row_vectors[bins] @ taps)[:, 0])


def _maximum_bins(start: np.float32, end: np.float32, count: int, size: int) -> tuple[_Bins, int]:
    """Returns ROI_POOLING's bins, widened to whole cells, and how many start on the map."""
    # Float32, as in Android: its rounding decides whether an edge reaches into one more cell.
    edges = (end - start + np.float32(1)) / np.float32(count) * np.arange(count + 1, dtype="f4")
    edges += start
    first, last = np.floor(edges[:-1]), np.ceil(edges[1:]) - 1
    cells = _cells(first, np.maximum(first, last), size)
    return _Bins(cells, lambda bins, taps: taps.max(1)), int((first < size).sum())


def _on_map(
    image: Array, rois: Tensor, batch_indexes: Tensor, height_ratio: float, width_ratio: float
) -> Iterator[Array]:
    """Checks that the regions lie on an NHWC feature map, and yields each in its coordinates."""
    batch, height, width, _ = image.shape
    rois = rois.holding(copied(rois.data))  # A client can change a pool after it is checked.
    require_batches(batch_indexes, batch)
    require_ordered("rois", rois)
    scales = 1 / np.array([width_ratio, height_ratio] * 2, np.float32)
    # A region that ends at the edge may pass it by the rounding of its corner and the ratio.
    slack = 1 + float(np.finfo(np.float32 if rois.is_quantized else rois.dtype).eps)

    def is_inside(boxes: Array) -> Array:
        inside = (boxes >= 0) & (boxes * scales <= np.array([width, height] * 2) * slack)
        return np.asarray(inside.all(1))

    image_size = f"width {width * width_ratio:g} and height {height * height_ratio:g}"
    require_rows(is_inside, "rois", rois, f"lie in an image of {image_size}")
    return (real_at(rois, row) * scales for row in stop_between(range(rois.shape[0])))


class _Regions(Op):
    types = BOX_TYPES

    @staticmethod
    def shape(
        x: Tensor,
        rois: Tensor,
        batch_indexes: Tensor,
        output_height: int,
        output_width: int,
        height_ratio: float,
        width_ratio: float,
        nchw: bool,
    ) -> Shape:
        count = rois.shape[0]
        require(
            x.size,
            "x",
            f"has shape {list(x.shape)}; only the number of regions may be 0",
            Aspect.SHAPE,
        )
        require_shape("rois", rois, (count, 4))
        require_shape("batch_indexes", batch_indexes, (count,))
        require_positive(height_ratio=height_ratio, width_ratio=width_ratio)
        depth = nhwc_shape(x.shape, nchw)[3]
        return stored_shape((count, output_height, output_width, depth), nchw)

    @staticmethod
    def cost(x: Tensor, nchw: bool, output: Tensor) -> Cost:
        """Takes each region to cover the whole map."""
        _, height, width, depth = nhwc_shape(x.shape, nchw)
        count, rows, columns, _ = nhwc_shape(output.shape, nchw)
        halfway = min(rows * width, height * columns)
        taps = height + width + 3 * (rows + columns)
        scratch = 4 * depth * (halfway + rows * columns) + 96 * taps + 16 * count
        return Cost(count * depth * (height * width + rows * columns), scratch, taps)


class RoiAlign(_Regions, code=OperationType.ROI_ALIGN):
    """Resamples regions [x1, y1, x2, y2] of the feature map `x` by averaging.

    A region's corners are divided by the ratios and must lie on the map. It is made at least one
    cell wide and high, and cut into output_height x output_width bins. Each bin is the mean of a
    grid of bilinearly interpolated points; 0 samples means the bin's size, rounded up.
    """

    inputs = forms(
        *_INPUTS,
        scalar("height_samples", default=0, minimum=0),
        scalar("width_samples", default=0, minimum=0),
        NCHW,
    )
    outputs = forms(tensor("output", rank=4))
    zero_sized = True
    error_bound = Bound.REGION_MEAN
    sweep = images.REGIONS.plus(images.SAMPLES)

    @staticmethod
    def kernel(
        x: Tensor,
        rois: Tensor,
        batch_indexes: Tensor,
        height_ratio: float,
        width_ratio: float,
        height_samples: int,
        width_samples: int,
        nchw: bool,
        output: Tensor,
    ) -> Array:
        image = to_nhwc(x.data, nchw)
        boxes = _on_map(image, rois, batch_indexes, height_ratio, width_ratio)
        result = np.empty(nhwc_shape(output.shape, nchw), output.dtype)
        for region, batch, (x1, y1, x2, y2) in zip(result, batch_indexes.data, boxes, strict=True):
            rows = _averaging_bins(y1, y2, region.shape[0], height_samples, image.shape[1])
            columns = _averaging_bins(x1, x2, region.shape[1], width_samples, image.shape[2])
            means = _resample(image[batch], rows, columns, lambda taps: x.holding(taps).real)
            for block in blocks(region.shape):
                region[block] = output.from_real(means[block])
            del means
        return from_nhwc(result, nchw)


class RoiPooling(_Regions, code=OperationType.ROI_POOLING):
    """Resamples regions [x1, y1, x2, y2] of the feature map `x` by taking maxima.

    A region's corners are divided by the ratios and must lie on the map. They are rounded to
    cells, both included, and the region is cut into output_height x output_width bins. Each bin
    is the maximum of the cells that it touches, or zero if it has none on the map.
    """

    inputs = forms(*_INPUTS, NCHW)
    outputs = forms(tensor("output", rank=4, quant=same_as("x")))
    error_bound = Bound.REGION_PEAK
    sweep = images.REGIONS

    @staticmethod
    def kernel(
        x: Tensor,
        rois: Tensor,
        batch_indexes: Tensor,
        height_ratio: float,
        width_ratio: float,
        nchw: bool,
        output: Tensor,
    ) -> Array:
        image = to_nhwc(x.data, nchw)
        boxes = map(round_half_away, _on_map(image, rois, batch_indexes, height_ratio, width_ratio))
        result = np.empty(nhwc_shape(output.shape, nchw), output.dtype)
        assign(result, x.zero_point)
        for region, batch, (x1, y1, x2, y2) in zip(result, batch_indexes.data, boxes, strict=True):
            rows, height = _maximum_bins(y1, y2, region.shape[0], image.shape[1])
            columns, width = _maximum_bins(x1, x2, region.shape[1], image.shape[2])
            inside = np.s_[:height, :width]
            assign(region[inside], _resample(image[batch], rows, columns, np.asarray)[inside])
        return from_nhwc(result, nchw)
