"""Resizing images, to a given size or by a factor."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import as_float32, round_half_away, saturate
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import (
    BOOL,
    F16,
    F32,
    FLOAT16,
    FLOAT32,
    Q8,
    Q8_SIGNED,
    V1_0,
    V1_2,
    V1_3,
)
from nnhal.common.operations.blockwise import Block, assembled
from nnhal.common.operations.definitions._signed import as_unsigned, from_unsigned
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.layout import NCHW, nhwc_shape, stored_shape
from nnhal.common.operations.op import Op, require
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import Types, either, forms, optional, scalar, tensor
from nnhal.common.operations.sweeps import images
from nnhal.common.operations.window import require_image

_TARGET = either(
    (V1_0, (scalar("output_width", minimum=1), scalar("output_height", minimum=1))),
    (V1_2, (scalar("width_scale", "S"), scalar("height_scale", "S"))),
)
_ALL = slice(None)
_SIGNED = Types(V1_3, T=Q8_SIGNED, S=FLOAT32)
_SAMPLING = tuple(
    optional(V1_3, scalar(name, BOOL, default=False))
    for name in ("align_corners", "half_pixel_centers")
)


def _extent(size: int, axis: str, params: Mapping[str, Any]) -> int:
    if (scale := params[f"{axis}_scale"]) is None:
        return int(params[f"output_{axis}"])
    # In float32, 10 * 0.7 is 7; the exact product of those two floats is below 7.
    scaled = as_float32(as_float32(size) * scale)
    require(
        1 <= scaled < 2**31,
        f"{axis}_scale",
        f"is {scale:.9g}, must take the {axis} {size} into [1, 2^31)",
    )
    return math.floor(scaled)


def source_coordinates(
    size: int, extent: int, align_corners: bool, half_pixel_centers: bool, cells: slice = _ALL
) -> Array:
    """Returns each output cell's input coordinate. float32 rounding decides at cell boundaries."""
    if align_corners and extent > 1:
        step = np.float32(size - 1) / np.float32(extent - 1)
    else:
        step = np.float32(size) / np.float32(extent)
    numbers = np.arange(*cells.indices(extent)).astype(np.float32)
    return np.asarray((numbers + 0.5 * half_pixel_centers) * step)


def _interpolate(
    image: Array, axis: int, at: Array, first: int, params: Mapping[str, Any]
) -> Array:
    at = np.maximum(at - 0.5 * params["half_pixel_centers"], 0)
    below = np.floor(at)
    share = (at - below).reshape(-1, *(1,) * (3 - axis))
    low = image.take(below.astype(np.intp) - first, axis, mode="clip")
    high = image.take(np.ceil(at).astype(np.intp) - first, axis, mode="clip")
    return np.asarray(low * (1 - share) + high * share)


def _pick(image: Array, axis: int, at: Array, first: int, params: Mapping[str, Any]) -> Array:
    cells = round_half_away(at) if params["align_corners"] else at
    return image.take(cells.astype(np.intp) - first, axis, mode="clip")


def _resample(
    x: Tensor, output: Tensor, along: Callable[..., Array], params: Mapping[str, Any]
) -> Array:
    """Resizes x by applying `along` to each spatial axis of crops, which start at cell `first`."""
    shrinking = {
        axis: x.shape[axis] / output.shape[axis] for axis in ((2, 3) if params["nchw"] else (1, 2))
    }
    # Doing the axis that shrinks most first keeps the intermediate result small.
    axes = sorted(shrinking, key=lambda axis: output.shape[axis] / x.shape[axis])
    sampling = params["align_corners"], params["half_pixel_centers"]

    def tile(block: Block) -> Array:
        crop, places = list(block), {}
        for axis in axes:
            size = x.shape[axis]
            places[axis] = at = source_coordinates(size, output.shape[axis], *sampling, block[axis])
            crop[axis] = slice(min(max(0, int(at[0]) - 1), size - 1), int(at[-1]) + 2)
        unsigned = as_unsigned(x.holding(x.data[*crop]))
        image = unsigned.data
        for axis in axes:
            image = along(image, axis, places[axis], crop[axis].start, params)
        if image.dtype.kind == "f" and x.is_quantized:
            image = saturate(np.floor(image + 0.5), unsigned.dtype)
        return from_unsigned(image, output).astype(output.dtype, copy=False)

    return assembled(output.shape, tile, math.prod(max(1, each) for each in shrinking.values()))


class _Resize(Op):
    outputs = forms(tensor("output", quant=same_as("x")))
    zero_sized = True
    sweep = images.RESIZE

    @staticmethod
    def shape(x: Tensor, nchw: bool, **params: Any) -> Shape:
        batch, height, width, depth = image = nhwc_shape(x.shape, nchw)
        require_image(image)
        require(
            not (params["align_corners"] and params["half_pixel_centers"]),
            "half_pixel_centers",
            "must be false, as align_corners is true",
        )
        resized = (batch, _extent(height, "height", params), _extent(width, "width", params), depth)
        return stored_shape(resized, nchw)


class ResizeBilinear(_Resize, code=OperationType.RESIZE_BILINEAR):
    """Resizes an image by linear interpolation along both axes.

    The new size is given, or is the old one times a scale, rounded down. Output cell i reads the
    input at i * old / new. `align_corners` makes the first and last cells of both coincide;
    `half_pixel_centers` measures from the cells' centres.
    """

    inputs = forms(tensor("x", rank=4), _TARGET, optional(V1_2, NCHW), *_SAMPLING)
    types = (
        Types(V1_0, T=F32, S=FLOAT32),
        Types(V1_2, T=F16, S=FLOAT16),
        Types(V1_2, T=Q8, S=FLOAT32),
        _SIGNED,
    )
    error_bound = Bound.INTERPOLATION

    @staticmethod
    def kernel(x: Tensor, output: Tensor, **params: Any) -> Array:
        return _resample(x, output, _interpolate, params)


class ResizeNearestNeighbor(_Resize, code=OperationType.RESIZE_NEAREST_NEIGHBOR):
    """Resizes an image by repeating and dropping cells.

    The new size is given, or is the old one times a scale, rounded down. Output cell i copies
    input cell floor(i * old / new). `align_corners` makes the first and last cells of both
    coincide, and rounds to the nearest; `half_pixel_centers` measures from the cells' centres.
    """

    inputs = forms(tensor("x", rank=4), _TARGET, NCHW, *_SAMPLING)
    types = (Types(V1_2, T=(F32, Q8), S=FLOAT32), Types(V1_2, T=F16, S=FLOAT16), _SIGNED)
    error_bound = Bound.NEAREST_CELL

    @staticmethod
    def kernel(x: Tensor, output: Tensor, **params: Any) -> Array:
        return _resample(x, output, _pick, params)
