"""Operations on images and their regions, and the fully connected layer."""

import math
from fractions import Fraction

import numpy as np

from nnhal.client.vts.graphs.draw import Draw, setting
from nnhal.client.vts.graphs.recipes.recipe import Arguments, recipe
from nnhal.client.vts.graphs.steps import Step, demand
from nnhal.client.vts.graphs.tiers import Tier
from nnhal.common.model.enums import PaddingCode
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.layout import nhwc_shape, stored_shape
from nnhal.common.operations.sweeps.matrices import turned
from nnhal.common.operations.window import AXES

_COORDINATE_SCALE = 0.125


def _image(draw: Draw, shape: Shape | None = None) -> tuple[Arguments, Tensor, Shape]:
    """Draws an image. Returns the arguments x and nchw, x itself, and its shape as NHWC."""
    nchw = draw.flag("nchw")
    x = draw.x(stored_shape(shape or draw.image_shape(), nchw))
    return {"x": x, "nchw": nchw}, x, nhwc_shape(x.shape, nchw)


def _window(draw: Draw, image: Shape) -> tuple[Arguments, Shape]:
    """Draws padding, strides, dilation and activation. Also returns the filter's size."""
    dice = draw.dice
    padding = dice.pick((PaddingCode.SAME, PaddingCode.VALID))
    arguments: Arguments = {"padding": int(padding), "activation": draw.activation()}
    dilated, taps = draw.flag("dilation_width"), []
    for (axis, *sides), size in zip(AXES, image[1:3], strict=True):
        taps.append(min(size, dice.pick((1, 2, 3, 3, 3, 4, 5, 7))))
        arguments[f"stride_{axis}"] = dice.pick((1, 1, 2, 2, 3))
        arguments[f"dilation_{axis}"] = dice.between(1, 3) if dilated else 1
        arguments |= {side: dice.between(0, taps[-1] - 1) for side in sides}
    return arguments, tuple(taps)


def _layer(draw: Draw, x: Tensor, shape: Shape, fan_in: int, channel_dim: int = 0) -> Arguments:
    filter = draw.weights("filter", shape, fan_in, x, channel_dim)
    return {"filter": filter, "bias": draw.bias(shape[channel_dim], x, filter)}


@recipe(Tier.CONVOLUTION, "CONV_2D", several=True)
def _conv(draw: Draw) -> Arguments:
    arguments, x, image = _image(draw)
    window, taps = _window(draw, image)
    shape = (draw.dice.between(2, 32), *taps, image[3])
    return arguments | window | _layer(draw, x, shape, math.prod(shape[1:]))


@recipe(Tier.CONVOLUTION, "DEPTHWISE_CONV_2D", several=True)
def _depthwise_conv(draw: Draw) -> Arguments:
    arguments, x, image = _image(draw)
    window, taps = _window(draw, image)
    multiplier = draw.dice.pick((1, 1, 2, 3))
    layer = _layer(draw, x, (1, *taps, image[3] * multiplier), math.prod(taps), channel_dim=3)
    return arguments | window | layer | {"depth_multiplier": multiplier}


@recipe(Tier.CONVOLUTION, "GROUPED_CONV_2D", several=True)
def _grouped_conv(draw: Draw) -> Arguments:
    arguments, x, image = _image(draw)
    window, taps = _window(draw, image)
    groups = draw.divisor(image[3], 8)
    shape = (groups * draw.dice.between(1, 6), *taps, image[3] // groups)
    layer = _layer(draw, x, shape, math.prod(shape[1:]))
    return arguments | window | layer | {"num_groups": groups}


@recipe(Tier.CONVOLUTION, "TRANSPOSE_CONV_2D", several=True)
def _transpose_conv(draw: Draw) -> Arguments:
    arguments, x, image = _image(draw, draw.image_shape(side=24))
    window, taps = _window(draw, image)
    depth, sizes, fan_in = draw.dice.between(2, 24), [], image[3]
    for (axis, *_), size, span in zip(AXES, image[1:3], taps, strict=True):
        stride = window[f"stride_{axis}"] = min(window[f"stride_{axis}"], span)
        same = window["padding"] == PaddingCode.SAME
        sizes.append((size - 1) * stride + (draw.dice.between(1, stride) if same else span))
        fan_in *= math.ceil(span / stride)
    window["output_shape"] = setting(stored_shape((image[0], *sizes, depth), arguments["nchw"]))
    return arguments | window | _layer(draw, x, (depth, *taps, image[3]), fan_in)


@recipe(Tier.RELAXED, "FULLY_CONNECTED", several=True)
def _fully_connected(draw: Draw) -> Arguments:
    x = draw.x()
    size, units = math.prod(x.shape[draw.dice.between(1, x.rank - 1) :]), draw.dice.between(4, 64)
    demand(size <= 1024, "too many weights")
    weights = draw.weights("weights", (units, size), size, x)
    bias = draw.bias(units, x, weights)
    return {"x": x, "weights": weights, "bias": bias, "activation": draw.activation()}


@recipe(Tier.RELAXED, "BATCH_MATMUL", several=True)
def _batch_matmul(draw: Draw) -> Arguments:
    x, adj_x, adj_y = draw.x(draw.shape(min_rank=2)), draw.flag("adj_x"), draw.flag("adj_y")
    demand(2 <= x.rank <= 4, "the wrong rank")
    *batch, _, terms = turned(x.shape, adj_x)
    # Attention multiplies two results of one shape.
    y = draw.reusable(x) if adj_x != adj_y else None
    if not y:
        shape = turned((*batch, terms, draw.dice.between(2, 32)), adj_y)
        y = draw.weights("y", shape, terms, x)
    return {"x": x, "y": y, "adj_x": adj_x, "adj_y": adj_y}


@recipe(Tier.RELAXED, "AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D", several=True)
def _pool(draw: Draw) -> Arguments:
    arguments, _, image = _image(draw)
    window, (height, width) = _window(draw, image)
    demand(height * width > 1, "nothing is pooled")
    return arguments | window | {"filter_height": height, "filter_width": width}


def _picks_clear_cells(step: Step) -> bool:
    """Returns whether rounding cannot change which input cell an output cell copies."""
    given = step.arguments
    old, new = (
        nhwc_shape(t.shape, given.get("nchw", False))[1:3] for t in (given["x"], step.outputs[0])
    )
    corners = bool(given.get("align_corners"))
    offset = Fraction(bool(given.get("half_pixel_centers")), 2)
    for size, extent in zip(old, new, strict=True):
        ratio = Fraction(size - corners, max(1, extent - corners))
        cells = ((i + offset) * ratio + Fraction(corners, 2) for i in range(not offset, extent))
        if ratio.denominator.bit_count() > 1 and any(cell.denominator == 1 for cell in cells):
            return False
    return True


@recipe(Tier.RELAXED, "RESIZE_NEAREST_NEIGHBOR", safe=_picks_clear_cells, several=True)
@recipe(Tier.RELAXED, "RESIZE_BILINEAR", several=True)
def _resize(draw: Draw) -> Arguments:
    arguments, _, image = _image(draw, draw.image_shape(side=40, depth=24))
    for (axis, *_), size in zip(AXES, image[1:3], strict=True):
        arguments[f"output_{axis}"] = draw.dice.between(size // 2 + 1, 2 * size)
        arguments[f"{axis}_scale"] = draw.dice.pick((0.5, 0.75, 1.25, 1.5, 2.0))
    return arguments | {name: draw.flag(name) for name in ("align_corners", "half_pixel_centers")}


@recipe(Tier.STRICT, "DEPTH_TO_SPACE")
def _depth_to_space(draw: Draw) -> Arguments:
    size = draw.dice.between(2, 3)
    shape = (*draw.image_shape(side=24)[:3], size * size * draw.dice.between(1, 6))
    return _image(draw, shape)[0] | {"block_size": size}


@recipe(Tier.STRICT, "SPACE_TO_DEPTH")
def _space_to_depth(draw: Draw) -> Arguments:
    size, (batch, height, width, depth) = draw.dice.between(2, 3), draw.image_shape(16, 16)
    return _image(draw, (batch, height * size, width * size, depth))[0] | {"block_size": size}


def _block(draw: Draw) -> Shape:
    return draw.dice.pick(((1, 2), (2, 1), (2, 2), (2, 3), (3, 2), (3, 1)))


@recipe(Tier.STRICT, "BATCH_TO_SPACE_ND")
def _batch_to_space(draw: Draw) -> Arguments:
    block, (batch, *rest) = _block(draw), draw.image_shape(16, 16)
    return _image(draw, (batch * math.prod(block), *rest))[0] | {"block_shape": setting(block)}


@recipe(Tier.STRICT, "SPACE_TO_BATCH_ND")
def _space_to_batch(draw: Draw) -> Arguments:
    arguments, _, image = _image(draw, draw.image_shape(side=40))
    block, paddings = _block(draw), []
    for size, side in zip(image[1:3], block, strict=True):
        before = draw.dice.between(0, 2)
        paddings.append((before, -(size + before) % side + side * draw.dice.chance(0.3)))
    return arguments | {"block_shape": setting(block), "paddings": setting(paddings)}


def _coordinates(draw: Draw, name: str, real: Array) -> Tensor:
    if draw.type_of(name).is_quantized:
        return draw.quantizing(name, real, _COORDINATE_SCALE, 0)
    return draw.holding(name, real)


def _boxes(draw: Draw, count: int, height: int, width: int) -> Array:
    """Draws boxes [x1, y1, x2, y2] inside an image. No corner is halfway between cells."""
    x1, y1 = (draw.dice.integers(1, size // 2 - 1, [count]) for size in (width, height))
    x2, y2 = (draw.dice.integers(size // 2 + 1, size - 1, [count]) for size in (width, height))
    return np.asarray(np.stack([x1, y1, x2, y2], 1) + draw.dice.integers(-1, 1, (count, 4)) / 4)


def _batch_indexes(draw: Draw, count: int, batch: int) -> Tensor:
    return draw.storing("batch_indexes", np.sort(draw.dice.integers(0, batch - 1, [count])))


@recipe(Tier.RELAXED, "ROI_ALIGN", "ROI_POOLING", alone=True)
def _regions(draw: Draw) -> Arguments:
    arguments, _, image = _image(draw, draw.image_shape(32, 24))
    dice, count = draw.dice, draw.dice.between(1, 8)
    for axis, *_ in AXES:
        samples = dice.between(0, 3) if draw.param("width_samples") else 0
        # Where a bin's size is rounded to whole cells, a power of two keeps the division exact.
        arguments[f"output_{axis}"] = dice.between(2, 7) if samples else dice.pick((2, 4, 8))
        arguments[f"{axis}_samples"] = samples
        arguments[f"{axis}_ratio"] = dice.pick((1.0, 2.0, 4.0))
    ratios = [arguments["width_ratio"], arguments["height_ratio"]] * 2
    rois = _coordinates(draw, "rois", _boxes(draw, count, *image[1:3]) * ratios)
    return arguments | {"rois": rois, "batch_indexes": _batch_indexes(draw, count, image[0])}


@recipe(Tier.RELAXED, "AXIS_ALIGNED_BBOX_TRANSFORM", alone=True)
def _bbox_transform(draw: Draw) -> Arguments:
    between = draw.dice.between
    count, batch = between(4, 32), between(1, 3)
    return {
        "x": _coordinates(draw, "x", _boxes(draw, count, 32, 32)),
        "deltas": draw.tensor("deltas", (count, 4 * between(1, 5)), -0.4, 0.4),
        "batch_indexes": _batch_indexes(draw, count, batch),
        "image_sizes": _coordinates(draw, "image_sizes", draw.dice.integers(32, 48, (batch, 2))),
    }
