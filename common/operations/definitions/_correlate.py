"""The sums of products of a convolution, computed in the way that is fastest for its kind."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.operations.window import Region, Window

# Patches are copied out about this many values at a time, to bound memory and stay in cache.
_BLOCK = 1 << 19
_SHORT_RUN = 64


def correlate(image: Array, filter: Array, window: Window) -> Array:
    """Convolves an NHWC image with a filter [height, width, depth of a group, depth out].

    The number of groups is the image's depth divided by the filter's.
    """
    shape = (len(image), *window.positions, filter.shape[3])
    if window.is_mostly_padding:
        sums = np.zeros(shape, filter.dtype)
        for tap, positions, cells in window.reaches():
            pixels = image[cells][:, :, :, None, None]
            sums[positions] += _products(pixels, filter[tap][None, None])
        return sums
    patches = window.patches(image)
    if patches.size <= _BLOCK or patches.flags.c_contiguous:
        return _products(patches, filter)
    sums = np.empty(shape, filter.dtype)
    for block in _blocks(patches.shape):
        sums[block] = _products(patches[block], filter)
    return sums


def _blocks(shape: Shape) -> Iterator[Region]:
    """Yields slices that cut the first three axes into parts of about _BLOCK values."""
    steps = [max(1, _BLOCK // math.prod(shape[axis + 1 :])) for axis in range(3)]
    starts = [range(0, shape[axis], steps[axis]) for axis in range(3)]
    for image, y, x in itertools.product(*starts):
        yield np.s_[image : image + steps[0], y : y + steps[1], x : x + steps[2]]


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
        sums = _gathered(patches).reshape(-1, terms) @ filter.reshape(terms, depth_out)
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
        right = np.ascontiguousarray(filter.reshape(terms, groups, -1).transpose(1, 2, 0))
        sums = (left @ right.transpose(0, 2, 1)).transpose(1, 0, 2)
    return np.asarray(sums).reshape(batch, height, width, depth_out)
