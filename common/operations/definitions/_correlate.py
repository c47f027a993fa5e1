"""The sums of products of a convolution, computed in the way that is fastest for its kind."""

import functools
import operator
from collections.abc import Iterator

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.operations.blockwise import LIGHT, Block, assembled, blocks, fits
from nnhal.common.operations.definitions._matmul import matmul
from nnhal.common.operations.definitions._weights import Weights
from nnhal.common.operations.window import Window

_SHORT_RUN = 64
# The weight of values that are not copied, and are cut into blocks only to be stopped.
_IN_PLACE = 1 / 64


def correlate(image: Array, weights: Weights, window: Window) -> Array:
    """Convolves and finishes an NHWC image of stored values.

    The filter is [height, width, depth of a group, depth out]. The number of groups is the image's
    depth divided by the filter's.
    """
    filter, depth, (height, width) = weights.filter, image.shape[3], window.positions
    shape, depth_out = (len(image), height, width), filter.shape[3]
    if window.is_mostly_padding:
        sums, weight = _tap_by_tap, max(depth, depth_out)
    elif fits(len(image) * max(window.padded_pixels * depth, height * width * depth_out) * LIGHT):
        return weights.finish(_sums(window.patches(weights.centred(image)), filter))
    else:
        sums, weight = _by_patches, max(_pixels_read(window, depth) * depth, depth_out)

    def tile(block: Block) -> Array:
        return weights.finish(sums(image[block[0]], weights, window, block[1:]))

    return assembled(shape, tile, weight * LIGHT)


def spread(image: Array, weights: Weights, window: Window) -> Array:
    """Does what `correlate` does for a transposed convolution, whose window is on the output."""
    depth, depth_out = weights.filter.shape[2:]

    def tile(block: Block) -> Array:
        pixels = image[block[0]]
        inner = Window(window.rows.over(block[1]), window.columns.over(block[2]))
        shape = (len(pixels), inner.rows.size, inner.columns.size, depth_out)
        sums = np.zeros(shape, weights.sum_type)
        for tap, positions, cells in inner.reaches():
            rows = weights.centred(pixels[positions]).reshape(-1, depth)
            sums[cells] += matmul(rows, weights.filter[tap]).reshape(sums[cells].shape)
        return weights.finish(sums)

    shape = (len(image), window.rows.size, window.columns.size)
    return assembled(shape, tile, max(depth, depth_out) * LIGHT)


def _tap_blocks(window: Window, depth: int) -> Iterator[Block]:
    """Cuts the taps into parts that each cover at most a block of the image."""
    rows, columns = window.rows, window.columns
    gaps = min(rows.dilation, rows.span) * min(columns.dilation, columns.span)
    return blocks((rows.taps, columns.taps), depth * gaps)


def _pixels_read(window: Window, depth: int) -> int:
    """Returns about how many pixels `_by_patches` holds for each position of a tile."""
    inner, _ = window.part((slice(0, 1), slice(0, 1)), next(_tap_blocks(window, depth)))
    down, across = (
        axis.stride if axis.positions > 1 else 1 for axis in (window.rows, window.columns)
    )
    # A tile may be one row high, or one column wide, and then it is mostly the window's span.
    height, width = inner.rows.span, inner.columns.span
    if fits(max(height * window.columns.padded, width * window.rows.padded) * depth):
        return down * across
    return max(max(height, down) * across, down * width)


def _by_patches(image: Array, weights: Weights, window: Window, positions: Block) -> Array:
    """Returns the sums at `positions`, from padded copies of the pixels under them."""

    def products(taps: Block) -> Array:
        inner, cells = window.part(positions, taps)
        return _sums(inner.patches(weights.centred(image[cells])), weights.filter[taps])

    return functools.reduce(operator.iadd, map(products, _tap_blocks(window, image.shape[3])))


def _tap_by_tap(image: Array, weights: Weights, window: Window, positions: Block) -> Array:
    """Returns the sums at `positions`, with no padded copy."""
    inner, under = window.part(positions)
    sums = np.zeros((len(image), *inner.positions, weights.filter.shape[3]), weights.sum_type)
    for tap, reached, cells in inner.reaches():
        pixels = weights.centred(image[under][cells])[:, :, :, None, None]
        sums[reached] += _products(pixels, weights.filter[tap][None, None])
    return sums


def _sums(patches: Array, filter: Array) -> Array:
    """Does what `_products` does, and copies only a block of the patches at a time."""
    if patches.flags.c_contiguous or fits(patches.size * LIGHT):
        return _products(patches, filter)
    *shape, taps_y, taps_x, depth = patches.shape
    terms = taps_y * taps_x * depth
    # A depthwise filter at stride 1 reads the image where it lies, and is repeated for one row.
    is_in_place = filter.shape[2:] == (1, depth) and patches.strides[2] == depth * patches.itemsize
    if is_in_place and depth > 1 and fits(max(shape[2] * terms * LIGHT, patches.size * _IN_PLACE)):
        return _products(patches, filter)
    return assembled(tuple(shape), lambda block: _products(patches[block], filter), terms * LIGHT)


def _gathered(view: Array) -> Array:
    """Copies `view` if its last axis is short and contiguous, moving each run as one item.

    numpy does that faster than its own copy, value by value.
    """
    is_runs = view.strides[-1] == view.itemsize and view.shape[-1] <= _SHORT_RUN
    if view.flags.c_contiguous or not is_runs:
        return view
    return view.view(f"V{view.shape[-1] * view.itemsize}").copy().view(view.dtype)


def _products(patches: Array, filter: Array) -> Array:
    """Multiplies patches [batch, y, x, tap y, tap x, depth] into [batch, y, x, depth out]."""
    batch, height, width, taps_y, taps_x, depth = patches.shape
    group_depth, depth_out = filter.shape[2:]
    groups, terms = depth // group_depth, taps_y * taps_x * group_depth
    if groups == 1:
        if patches.strides[4] == depth * patches.strides[5]:  # A row of taps is one run.
            patches = patches.reshape(batch, height, width, taps_y, taps_x * depth)
        sums = matmul(_gathered(patches).reshape(-1, terms), filter.reshape(terms, depth_out))
    elif groups == depth == depth_out:
        # Whole image rows make einsum's inner loop long. At stride 1 they need no copy.
        rows = patches.transpose(0, 1, 3, 4, 2, 5)
        if rows.strides[4] != depth * rows.strides[5]:
            rows = _gathered(rows)
        rows = rows.reshape(batch, height, taps_y, taps_x, width * depth)
        repeated = filter.repeat(width, axis=2).reshape(taps_y, taps_x, -1)
        sums = np.einsum("byijn,ijn->byn", rows, repeated)
    else:
        split = patches.reshape(*patches.shape[:5], groups, group_depth)
        left = np.moveaxis(split, 5, 0).reshape(groups, -1, terms)
        sums = matmul(left, filter.reshape(terms, groups, -1).swapaxes(0, 1)).swapaxes(0, 1)
    return np.asarray(sums).reshape(batch, height, width, depth_out)
