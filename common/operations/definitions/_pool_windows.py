"""Reducing every window of an image, in a time that does not grow with the window."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.operations.blockwise import assign, blocks, fits, reduced, room, stop_between
from nnhal.common.operations.window import Axis, Window

# A window of up to this many taps along an axis is fastest with one pass for each.
_FEW_TAPS = 32


class Reducer(NamedTuple):
    """Combines the `term` of each cell, beginning with `start` and in its dtype."""

    combine: np.ufunc
    start: np.generic
    term: Callable[[Array], Array] = np.asarray


def pooled(
    image: Array, window: Window, reducer: Reducer, finish: Callable[[Array, Window], Array]
) -> Array:
    """Reduces each window of an NHWC image. `finish` makes stored values of a tile's totals."""
    shape = (len(image), *window.positions, image.shape[3])
    if fits(max(image.size, math.prod(shape))):
        return finish(_totals(image, window, reducer), window)
    result, axes = np.empty(shape, image.dtype), (window.rows, window.columns)
    groups = [_group(axis) for axis in axes]
    counts = [-(-axis.positions // group) for axis, group in zip(axes, groups, strict=True)]
    weight = _reach(window.rows) * _reach(window.columns)
    for batch, *spans, channels in blocks((shape[0], *counts, shape[3]), weight):
        positions = [
            slice(span.start * group, min(span.stop * group, axis.positions))
            for span, group, axis in zip(spans, groups, axes, strict=True)
        ]
        inner, cells = window.part(positions)
        crop = image[batch, ..., channels][cells]
        assign(result[batch, *positions, channels], finish(_totals(crop, inner, reducer), inner))
    return result


def tile_totals(window: Window) -> int:
    """Returns the most totals that `pooled` holds at once, if that is more than a few blocks."""
    rows, columns = _group(window.rows), _group(window.columns)
    return rows * columns + 2 * min(rows * _reach(window.columns), columns * _reach(window.rows))


def _reach(axis: Axis) -> int:
    """Returns the cells that a group of positions moves over."""
    return min(max(axis.taps, axis.stride), axis.size)


def _group(axis: Axis) -> int:
    """Returns how many neighbouring positions are handled together. Their windows all overlap."""
    return min(-(-min(_reach(axis), room()) // axis.stride), axis.positions)


def _totals(image: Array, window: Window, reducer: Reducer) -> Array:
    """Reduces each window, one axis at a time."""
    if window.positions == (1, 1):
        height, width = (axis.taps - axis.before for axis in (window.rows, window.columns))
        cells = image[:, :height, :width]
        return reduced(reducer.combine, (1, 2), reducer.start.dtype, reducer.term, cells)
    passes = [(1, window.rows), (2, window.columns)]
    # Doing the axis that shrinks most first keeps the intermediate result small.
    for index, axis in sorted(passes, key=lambda each: each[1].positions / each[1].size):
        shape = (*image.shape[:index], axis.positions, *image.shape[index + 1 :])
        result = np.empty(shape, reducer.start.dtype)
        together = min(-(-min(axis.taps, room()) // axis.stride), axis.positions)
        lines, totals = image.swapaxes(0, index), result.swapaxes(0, index)
        if axis.positions > 1 and axis.taps <= max(_FEW_TAPS, axis.positions // together):
            assign(result, reducer.start.item())
            for _, positions, under in axis.reaches():
                reducer.combine(
                    totals[positions], reducer.term(lines[under]), out=totals[positions]
                )
        else:
            for first in stop_between(range(0, axis.positions, together)):
                positions = slice(first, first + together)
                _overlapping(lines, axis, positions, reducer, totals[positions])
        image, reducer = result, Reducer(reducer.combine, reducer.start)
    return image


def _overlapping(lines: Array, axis: Axis, positions: slice, reducer: Reducer, out: Array) -> None:
    """Reduces windows that share some cells, along the first axis (van Herk, 1992).

    Each is the shared cells, a running total back from them, and one on from them. Nothing is
    subtracted, so a large value cannot swallow the small ones of another window.
    """
    combine, start, term = reducer
    if len(out) == 1:
        first = positions.start * axis.stride - axis.before
        cells = lines[max(0, first) : first + axis.taps]
        assign(out, reduced(combine, (0,), start.dtype, term, cells))
        return
    starts, ends = axis.bounds(positions)
    for block in blocks(lines.shape[1:], len(out) * axis.stride):
        cells = lines[:, *block]
        shared = reduced(combine, (0,), start.dtype, term, cells[starts[-1] : ends[0]])
        back = np.concatenate([shared, term(cells[starts[0] : starts[-1]][::-1])])
        on = np.concatenate([np.full_like(shared, start), term(cells[ends[0] : ends[-1]])])
        out[:, *block] = combine(
            combine.accumulate(back)[starts[-1] - starts], combine.accumulate(on)[ends - ends[0]]
        )
