"""The data movement operations as index formulas: where each output element comes from."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnhal.common.model.graph import Array
from tools.cases.graph import Graph, Kind


def sample(graph: Graph, kind: Kind, shape: Sequence[int]) -> Array:
    """Draws real values from the kind's whole range, so that a misplaced one is noticed."""
    if kind.type.is_quantized:
        return kind.load(graph.rng.integers(0, 256, shape))
    if kind.name == "int32":  # Too many digits for a device that moves them as float32.
        return graph.rng.integers(-(2**31), 2**31, shape)
    return graph.random(*shape, low=-9, high=9)


def _picked(x: Array, shape: Sequence[int], source: Callable[..., Any], fill: float = 0) -> Array:
    """Returns the array of x[source(*index)], with `fill` where that lies outside x."""
    result = np.empty(shape)
    for index in np.ndindex(*shape):
        at = tuple(source(*index))
        inside = all(0 <= i < extent for i, extent in zip(at, x.shape, strict=True))
        result[index] = x[at] if inside else fill
    return result


def reshape(x: Array, shape: list[int]) -> Array:
    return np.array(list(x.flat)).reshape(shape)


def squeeze(x: Array, axes: list[int] | None) -> Array:
    if axes is None:
        return reshape(x, [extent for extent in x.shape if extent != 1] or [1])
    return reshape(x, [extent for axis, extent in enumerate(x.shape) if axis not in axes] or [1])


def expand_dims(x: Array, axis: int) -> Array:
    shape = list(x.shape)
    shape.insert(axis if axis >= 0 else axis + x.ndim + 1, 1)
    return reshape(x, shape)


def transpose(x: Array, perm: list[int] | None) -> Array:
    order = perm or list(reversed(range(x.ndim)))
    shape = [x.shape[axis] for axis in order]
    return _picked(x, shape, lambda *at: [at[order.index(axis)] for axis in range(x.ndim)])


def channel_shuffle(x: Array, groups: int, axis: int) -> Array:
    def source(*index: int) -> list[int]:
        at = list(index)
        k, g = divmod(at[axis], groups)
        at[axis] = g * (x.shape[axis] // groups) + k
        return at

    return _picked(x, x.shape, source)


def tile(x: Array, multiples: list[int]) -> Array:
    return _picked(x, np.multiply(x.shape, multiples), lambda *at: np.mod(at, x.shape))


def concatenation(parts: list[Array], axis: int) -> Array:
    slices = [one for part in parts for one in np.moveaxis(part, axis, 0)]
    return np.moveaxis(np.array(slices), 0, axis)


def pad(x: Array, paddings: list[list[int]], fill: float = 0) -> Array:
    before, after = np.transpose(paddings)
    return _picked(x, before + x.shape + after, lambda *at: at - before, fill)


def pack(parts: list[Array], axis: int) -> Array:
    shape = (*parts[0].shape[:axis], len(parts), *parts[0].shape[axis:])
    return _picked(np.array(parts), shape, lambda *at: (at[axis], *at[:axis], *at[axis + 1 :]))


def reverse(x: Array, axes: list[int]) -> Array:
    def source(*index: int) -> list[int]:
        return [x.shape[axis] - 1 - i if axis in axes else i for axis, i in enumerate(index)]

    return _picked(x, x.shape, source)


def mirror_pad(x: Array, paddings: list[list[int]], mode: int) -> Array:
    """Mirrors at the edge's element in mode 0, and half an element beyond it in mode 1."""
    before, after = np.transpose(paddings)

    def source(*index: int) -> Array:
        at, last = index - before, np.subtract(x.shape, 1)
        return np.select([at < 0, at > last], [-mode - at, 2 * last + mode - at], at)

    return _picked(x, before + x.shape + after, source)


def slice_(x: Array, begin: list[int], size: list[int]) -> Array:
    shape = np.where(np.equal(size, -1), np.subtract(x.shape, begin), size)
    return _picked(x, shape, lambda *at: np.add(at, begin))


def split(x: Array, axis: int, count: int) -> list[Array]:
    size, step = list(x.shape), np.zeros(x.ndim, int)
    size[axis] = step[axis] = x.shape[axis] // count
    return [slice_(x, list(step * part), size) for part in range(count)]


def strided_slice(
    x: Array,
    begin: list[int],
    end: list[int],
    strides: list[int],
    begin_mask: int,
    end_mask: int,
    shrink_mask: int,
) -> Array:
    """Computes STRIDED_SLICE for bounds inside x. The specification says nothing of others."""
    starts, shape = [], []
    for axis, (extent, stride) in enumerate(zip(x.shape, strides, strict=True)):
        fullest = (0, extent) if stride > 0 else (extent - 1, -1)
        start = fullest[0] if begin_mask & 2**axis else begin[axis]
        stop = fullest[1] if end_mask & 2**axis else end[axis]
        starts.append(start)
        shape.append(math.ceil((stop - start) / stride))
    result = _picked(x, shape, lambda *at: starts + np.multiply(at, strides))
    return squeeze(result, [axis for axis in range(x.ndim) if shrink_mask & 2**axis])


def gather(x: Array, axis: int, indices: Any) -> Array:
    indices, first = np.array(indices), axis % x.ndim
    last = first + indices.ndim
    shape = x.shape[:first] + indices.shape + x.shape[first + 1 :]
    return _picked(x, shape, lambda *at: (*at[:first], indices[at[first:last]], *at[last:]))


def _either_layout(formula: Callable[..., Array]) -> Callable[..., Array]:
    """Lets an NHWC formula take the layout flag as a last argument."""

    @functools.wraps(formula)
    def wrapped(x: Array, *params: Any) -> Array:
        if params[-1] is True:
            return transpose(formula(transpose(x, [0, 2, 3, 1]), *params[:-1]), [0, 3, 1, 2])
        return formula(x, *(params[:-1] if params[-1] is False else params))

    return wrapped


@_either_layout
def space_to_depth(x: Array, block: int) -> Array:
    batch, height, width, depth = x.shape

    def source(n: int, row: int, column: int, channel: int) -> tuple[int, ...]:
        place = channel // depth
        return n, row * block + place // block, column * block + place % block, channel % depth

    return _picked(x, (batch, height // block, width // block, depth * block * block), source)


@_either_layout
def depth_to_space(x: Array, block: int) -> Array:
    batch, height, width, depth = x.shape
    depth //= block * block

    def source(n: int, row: int, column: int, channel: int) -> tuple[int, ...]:
        place = row % block * block + column % block
        return n, row // block, column // block, place * depth + channel

    return _picked(x, (batch, height * block, width * block, depth), source)


@_either_layout
def space_to_batch(x: Array, block: list[int], paddings: list[list[int]]) -> Array:
    x = pad(x, [[0, 0], *paddings, [0, 0]])
    (batch, height, width, depth), (tall, wide) = x.shape, block

    def source(n: int, row: int, column: int, channel: int) -> tuple[int, ...]:
        place = n // batch
        return n % batch, row * tall + place // wide, column * wide + place % wide, channel

    return _picked(x, (batch * tall * wide, height // tall, width // wide, depth), source)


@_either_layout
def batch_to_space(x: Array, block: list[int]) -> Array:
    (batch, height, width, depth), (tall, wide) = x.shape, block
    batch //= tall * wide

    def source(n: int, row: int, column: int, channel: int) -> tuple[int, ...]:
        place = row % tall * wide + column % wide
        return place * batch + n, row // tall, column // wide, channel

    return _picked(x, (batch, height * tall, width * wide, depth), source)
