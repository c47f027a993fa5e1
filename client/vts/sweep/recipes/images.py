"""Operands of pools, and of the other operations on images that have no weights."""

import math
from collections.abc import Sequence

import numpy as np

from nnhal.client.vts.sweep.assembly import Arguments
from nnhal.client.vts.sweep.maker import Maker
from nnhal.client.vts.sweep.recipes.recipe import recipe
from nnhal.common.model.enums import PaddingCode
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.layout import from_nhwc
from nnhal.common.operations.sweeps.basic import LARGE, LARGE_SIZE, pair
from nnhal.common.operations.sweeps.layers import HUGE, ONE_WINDOW, SIDES, TALL, explicit_pads

_COORDINATE_SCALE = 0.125


def laid_out(maker: Maker, image: Array) -> Array:
    return from_nhwc(image, maker["layout"] == "NCHW")


def _image(maker: Maker, shape: Sequence[int], reach: float | None = None) -> Tensor:
    return maker.spanning("x", laid_out(maker, maker.noise(shape)), reach or maker.reach())


def _per_axis(pattern: str, values: Sequence[float]) -> Arguments:
    return dict(zip(map(pattern.format, ("height", "width")), values, strict=True))


def window(maker: Maker, kernel: str, depth: int, depth_out: int) -> tuple[Shape, Arguments]:
    """Returns the NHWC shape of x, and the strides, dilation and padding."""
    arguments = _per_axis("stride_{}", pair(maker["stride"]))
    dilation = pair(maker["dilation"] or 1)
    if maker["dilation"]:
        arguments |= _per_axis("dilation_{}", dilation)
    if maker["padding"] in PaddingCode.__members__:
        arguments["padding"] = PaddingCode[maker["padding"]]
    else:
        pads = explicit_pads(maker["padding"], kernel)
        arguments |= {f"padding_{side}": pad for side, pad in zip(SIDES, pads, strict=True)}
    height = (pair(kernel)[0] - 1) * dilation[0] + 1
    if maker["height"] != ONE_WINDOW:
        # The window stops at two places at least.
        height += arguments["stride_height"]
        height += height % 2 != (maker["height"] == "odd")
    if maker["height"] == "tall":
        row = maker["batch"] * maker["width"] * max(depth, depth_out)
        height = max(TALL + height, math.ceil(LARGE_SIZE / row))
    return (maker["batch"], height, maker["width"], depth), arguments


def averaged(maker: Maker, noise: Array, terms: int) -> Tensor:
    """Returns x for a mean of `terms` values. A long sum overflows float16, and the mean fits."""
    if terms < HUGE or maker.type_of("x").is_quantized:
        return _pooled(maker, noise, maker.reach(half=min(3e4, 6e4 / terms)))
    return maker.spanning("x", (noise + 2) / 3, maker.reach(half=1000, ordinary=128))


def _pooled(maker: Maker, noise: Array, reach: float) -> Tensor:
    return maker.spanning("x", maker.varied(noise, reach), reach)


def squared_reach(maker: Maker, terms: int, ordinary: float = 4) -> float:
    """Returns the size of values whose squares are summed. Only a long sum overflows float16."""
    if terms >= 1000 and maker["type"] == "float16":
        return 200 if maker["values"] == "large" else 16
    return maker.reach(1e15, 200 / math.sqrt(terms), ordinary)


@recipe("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def _pool(maker: Maker) -> Arguments:
    is_whole = maker["kernel"] in ("global", "huge")
    kernel = "3x3" if is_whole else maker["kernel"]
    (batch, height, width, depth), arguments = window(maker, kernel, maker["channels"], 1)
    if maker["kernel"] == "huge":
        height = max(TALL, math.ceil(HUGE / width))
    taps = (height, width) if is_whole else pair(kernel)
    noise = laid_out(maker, maker.noise((batch, height, width, depth), along=(1, 2)))
    if maker.op.name == "AVERAGE_POOL_2D":
        x = averaged(maker, noise, math.prod(taps))
    elif maker.op.name == "L2_POOL_2D":
        x = _pooled(maker, noise, squared_reach(maker, math.prod(taps)))
    else:
        x = _pooled(maker, noise, maker.reach())
    return arguments | _per_axis("filter_{}", taps) | {"x": x}


def _cells(maker: Maker, each: int) -> tuple[int, int]:
    """Returns a height and a width, for an x that has `each` values for each cell of those."""
    each *= maker["batch"] * maker["channels"]
    side = math.isqrt(LARGE_SIZE // each) + 1
    height, width = (side, side + 1) if maker["size"] == LARGE else maker.other_extents()[:2]
    return height, width


@recipe("SPACE_TO_DEPTH")
def _space_to_depth(maker: Maker) -> Arguments:
    sides = (side * maker["block_size"] for side in _cells(maker, maker["block_size"] ** 2))
    return {"x": _image(maker, (maker["batch"], *sides, maker["channels"]))}


@recipe("DEPTH_TO_SPACE")
def _depth_to_space(maker: Maker) -> Arguments:
    area = maker["block_size"] ** 2
    return {"x": _image(maker, (maker["batch"], *_cells(maker, area), maker["channels"] * area))}


@recipe("BATCH_TO_SPACE_ND")
def _batch_to_space(maker: Maker) -> Arguments:
    area = math.prod(block := pair(maker["block"]))
    shape = (maker["batch"] * area, *_cells(maker, area), maker["channels"])
    return {"x": _image(maker, shape), "block_shape": block}


def pads(maker: Maker, before: int, after: int) -> tuple[int, int]:
    """Returns these amounts, or 0 for a side that the row leaves unpadded."""
    sides = maker["sides"]
    return before * (sides in ("before", "both")), after * (sides in ("after", "both"))


@recipe("SPACE_TO_BATCH_ND")
def _space_to_batch(maker: Maker) -> Arguments:
    block, paddings = pair(maker["block"]), (pads(maker, 1, 2), pads(maker, 2, 1))
    sides = (
        (cells + 3) * size - sum(amounts)
        for cells, size, amounts in zip(
            _cells(maker, math.prod(block)), block, paddings, strict=True
        )
    )
    x = _image(maker, (maker["batch"], *sides, maker["channels"]))
    return {"x": x, "block_shape": block, "paddings": paddings}


@recipe("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(maker: Maker) -> Arguments:
    old, new = map(pair, maker["resizing"].split(" to "))
    x = _image(maker, (maker["batch"], *old, maker["channels"]))
    if maker["target"] == "a scale":
        return {"x": x} | _per_axis("{}_scale", (new[0] / old[0], new[1] / old[1]))
    return {"x": x} | _per_axis("output_{}", new)


@recipe("INSTANCE_NORMALIZATION")
def _instances(maker: Maker) -> Arguments:
    sides = pair(maker["image"])
    noise = maker.noise((maker["batch"], *sides, maker["channels"]))
    noise = noise + 0.25 * maker.noise((maker["batch"], 1, 1, maker["channels"]))
    reach = squared_reach(maker, math.prod(sides), ordinary=2)
    if maker["values"] == "equal":
        # So small that rounding in the variance stays well below epsilon.
        noise[0, ..., 0] = 2.0**-5 / reach
    return {"x": maker.spanning("x", laid_out(maker, noise), reach)}


def _coordinates(maker: Maker, name: str, real: Array) -> Tensor:
    if maker.type_of(name).is_quantized:
        return maker.storing(name, real / _COORDINATE_SCALE, _COORDINATE_SCALE)
    return maker.storing(name, real)


def _boxes(maker: Maker, count: int, height: int, width: int) -> Array:
    """Draws boxes [x1, y1, x2, y2] inside an image. No corner is halfway between cells."""
    integers = maker.dice.integers
    starts = [integers(1, size // 2 - 1, [count]) for size in (width, height)]
    ends = [integers(size // 2 + 1, size - 2, [count]) for size in (width, height)]
    return np.asarray(np.stack(starts + ends, 1) + integers(-1, 1, (count, 4)) / 4)


def _batch_indexes(maker: Maker, count: int) -> Array:
    """Returns rising indexes that end at the last image."""
    return (
        np.arange(1, count + 1) * maker["batch"] // (count + 1)
        if count > 1
        else np.array([maker["batch"] - 1])
    )


@recipe("ROI_ALIGN", "ROI_POOLING")
def _regions(maker: Maker) -> Arguments:
    height, width = (side + 8 for side in _cells(maker, 1))
    ratios = pair(maker["ratio"])
    boxes = _boxes(maker, maker["regions"], min(height, 40), min(width, 40)) * (ratios[::-1] * 2)
    noise = maker.noise((maker["batch"], height, width, maker["channels"]), along=(1, 2))
    arguments = {
        "x": maker.spanning("x", laid_out(maker, noise), maker.reach(half=100)),
        "rois": _coordinates(maker, "rois", boxes),
        "batch_indexes": _batch_indexes(maker, maker["regions"]),
    }
    if maker["samples"] is not None:
        arguments |= _per_axis("{}_samples", pair(maker["samples"]))
    return arguments | _per_axis("output_{}", pair(maker["bins"])) | _per_axis("{}_ratio", ratios)


@recipe("AXIS_ALIGNED_BBOX_TRANSFORM")
def _box_transform(maker: Maker) -> Arguments:
    count, sizes = maker["boxes"], maker.dice.integers(32, 48, (maker["batch"], 2))
    return {
        "x": _coordinates(maker, "x", _boxes(maker, count, 32, 32)),
        "deltas": maker.spanning("deltas", maker.noise((count, 4 * maker["classes"])), 0.4),
        "batch_indexes": _batch_indexes(maker, count),
        "image_sizes": _coordinates(maker, "image_sizes", sizes),
    }
