"""The bounds of operations that read an image at computed coordinates."""

from dataclasses import replace

import numpy as np

from nnhal.client.cases.bounds.choices import selection
from nnhal.client.cases.bounds.estimate import SINGLE, Precision, farthest
from nnhal.client.cases.bounds.step import Result, Step
from nnhal.common.model.graph import Array
from nnhal.common.operations.layout import from_nhwc, nhwc_shape, to_nhwc

# The roundings of a coordinate: of a ratio, of a product with it, and of an offset.
_COORDINATE_ULPS = 2


def _interpolation_error(step: Step, points: int, coordinates: Precision) -> Array:
    """Bounds, for each channel, a mean of `points` that are interpolated at rounded coordinates."""
    image = to_nhwc(step.estimate("x").values, step["nchw"])
    peaks, slopes = np.abs(image).max((0, 1, 2)), np.ptp(image, (0, 1, 2))
    shifts = _COORDINATE_ULPS * coordinates.ulp * (image.shape[1] + image.shape[2])
    if step["x"].is_quantized:
        shifts += 2.0**-10  # Two weights in fixed point.
    errors = step.precision.ulp * (2 + points / 2) * peaks + shifts * slopes
    return from_nhwc(errors.reshape(1, 1, 1, -1), step["nchw"])


def interpolation(step: Step) -> list[Result]:
    x = step.estimate("x")
    carried = 0.0 if x.is_exact else step.on(x.errors)
    return [Result(step.on(x.values), carried, _interpolation_error(step, 1, SINGLE))]


def _is_in_doubt(coordinates: Array, stride: Array, precision: Precision) -> Array:
    """Returns whether multiples of a rounded `stride` may fall either side of a whole number."""
    slack = _COORDINATE_ULPS * precision.ulp * coordinates
    is_exact = precision.holds(stride) & precision.holds(coordinates)
    return np.asarray((np.abs(coordinates - np.rint(coordinates)) < slack) & ~is_exact)


def _without(result: Result, rows: Array, columns: Array, nchw: bool) -> Result:
    """Leaves unjudged the `rows` and `columns` of each image, both given as [batch, place]."""
    is_in_doubt = from_nhwc(rows[:, :, None, None] | columns[:, None, :, None], nchw)
    return replace(result, carried=np.where(is_in_doubt, np.nan, result.carried))


def nearest_cell(step: Step) -> list[Result]:
    nchw, corners = step["nchw"], bool(step["align_corners"])
    sizes, extents = (nhwc_shape(each.shape, nchw)[1:3] for each in (step["x"], step.outputs[0]))
    doubts = []
    for size, extent in zip(sizes, extents, strict=True):
        stride = np.array((size - 1) / (extent - 1) if corners and extent > 1 else size / extent)
        places = (np.arange(extent) + step["half_pixel_centers"] / 2) * stride + corners / 2
        doubts.append(_is_in_doubt(places, stride, SINGLE)[None])
    return [_without(selection(step)[0], doubts[0], doubts[1], nchw)]


def _corners(step: Step) -> tuple[Array, Array]:
    """Returns each region's [x1, y1, x2, y2] on the feature map, and the errors of those."""
    rois, ratios = step.estimate("rois"), np.array([step["width_ratio"], step["height_ratio"]] * 2)
    corners = rois.values / ratios
    is_exact = step.precision.holds(1 / ratios) & step.precision.holds(corners)
    return (
        corners,
        rois.errors / ratios + ~is_exact * _COORDINATE_ULPS * step.precision.ulp * corners,
    )


def region_mean(step: Step) -> list[Result]:
    x, (corners, errors), nchw = step.estimate("x"), _corners(step), step["nchw"]
    bins = np.array([step["output_width"], step["output_height"]])
    samples = np.array([step["width_samples"], step["height_samples"]])
    extents, slack = corners[:, 2:] - corners[:, :2], errors[:, 2:] + errors[:, :2]
    fewest, most = (np.ceil(np.maximum(extents + each, 1) / bins) for each in (-slack, slack))
    points = int(np.where(samples, samples, most).prod(1).max())
    slopes = np.ptp(to_nhwc(x.values, nchw), (0, 1, 2))
    shifts = np.where(((fewest != most) & (samples == 0)).any(1), np.nan, slack.sum(1))
    carried = from_nhwc(shifts[:, None, None, None] * slopes, nchw)
    if not x.is_exact:
        carried = carried + step.on(x.errors)
    return [Result(step.on(x.values), carried, _interpolation_error(step, points, step.precision))]


def region_peak(step: Step) -> list[Result]:
    x, (corners, errors) = step.estimate("x"), _corners(step)
    cells = np.floor(corners + 0.5)
    may_move = (np.floor(corners - errors + 0.5) != np.floor(corners + errors + 0.5)).any(1)
    doubts = []
    for axis, count in ((1, step["output_height"]), (0, step["output_width"])):
        start, end = cells[:, axis, None], cells[:, axis + 2, None]
        stride = (end - start + 1) / count
        edges = _is_in_doubt(start + stride * np.arange(count + 1), stride, step.precision)
        edges[:, 0] = False
        doubts.append(edges[:, :-1] | edges[:, 1:] | may_move[:, None])
    values = step.on(x.values)
    ends = () if x.is_exact else (step.on(x.low), step.on(x.high))
    return [_without(Result(values, farthest(values, *ends)), doubts[0], doubts[1], step["nchw"])]
