"""Sums of products in a stated order, and the kernels that are made of them."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import activate
from nnhal.common.operations.definitions._weights import Weights
from nnhal.common.operations.layout import from_nhwc, to_nhwc
from nnhal.common.operations.window import Window
from nnhal.common.validation.valid_model import Node
from nnhal.server.quirks.kernels import Method

# Returns the sum over k of left[k] * right[k], which broadcast.
Order: TypeAlias = Callable[[Array, Array], Array]
# About this many sums advance together, so that they stay in cache.
_BLOCK = 1 << 15


def _added(terms: Iterable[Array]) -> Array:
    """Adds up `terms` from the first to the last, in the first one's memory."""
    return functools.reduce(lambda total, term: np.add(total, term, out=total), terms)


def in_sequence(left: Array, right: Array) -> Array:
    """Rounds each product, and adds it to the total so far."""
    return _added(map(np.multiply, left, right))


def in_reverse(left: Array, right: Array) -> Array:
    """Adds the products from the last to the first."""
    return in_sequence(left[::-1], right[::-1])


def in_pairs(left: Array, right: Array) -> Array:
    """Adds the sum of the first half of the products to that of the second, recursively."""
    if len(left) <= 2:
        return in_sequence(left, right)
    half = len(left) // 2
    return _added([in_pairs(left[:half], right[:half]), in_pairs(left[half:], right[half:])])


def in_lanes(lanes: int) -> Order:
    """Returns an order that deals the products out to `lanes` totals, and then adds those."""
    return lambda left, right: _added(
        in_sequence(left[lane::lanes], right[lane::lanes]) for lane in range(min(lanes, len(left)))
    )


def in_float16(order: Order) -> Order:
    """Returns `order` with every factor, product and total rounded to float16."""
    return lambda left, right: order(left.astype(np.float16), right.astype(np.float16)).astype(
        np.float32
    )


def fused(left: Array, right: Array) -> Array:
    """Adds each product to the total before it is rounded: float64 holds the product exactly."""
    total = np.asarray(left[0] * right[0])
    for factors in zip(left[1:], right[1:], strict=True):
        np.add(np.multiply(*factors, dtype=np.float64), total, out=total, casting="same_kind")
    return total


class Sums:
    """Kernels for the operations that add up floats, which do so in one `order`."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self._kernels: dict[object, Callable[..., Array]] = {
            OperationType.CONV_2D: self._convolution,
            OperationType.DEPTHWISE_CONV_2D: self._convolution,
            OperationType.GROUPED_CONV_2D: self._convolution,
            OperationType.FULLY_CONNECTED: self._fully_connected,
            OperationType.BATCH_MATMUL: self._batch_matmul,
            OperationType.AVERAGE_POOL_2D: self._average_pool,
            OperationType.REDUCE_SUM: self._reduce_sum,
            OperationType.MEAN: self._mean,
        }

    def method_for(self, node: Node, otherwise: Method) -> Method:
        """Returns the method with the kernel for `node`, if there is one here."""
        if node.type in self._kernels and node.inputs[0].dtype.kind == "f":
            return otherwise._replace(kernel=self._kernels[node.type])
        return otherwise

    def _products(self, left: Array, right: Array) -> Array:
        """Sums `left` [term, row, ...] times `right` [term, ...], a block of rows at a time."""
        width = math.prod(np.broadcast_shapes(left.shape[2:], right.shape[1:]))
        count = max(1, _BLOCK // width)
        starts = range(0, left.shape[1], count)
        return np.concatenate([self._order(left[:, at : at + count], right) for at in starts])

    def _correlate(self, image: Array, filter: Array, window: Window) -> Array:
        """Convolves an NHWC image with a filter [height, width, depth of a group, depth out]."""
        *taps, depth, depth_out = filter.shape
        groups, pixels = image.shape[3] // depth, (len(image), *window.positions)
        planes = np.moveaxis(image.reshape(*image.shape[:3], groups, depth), -1, 0)
        patches = np.zeros((*taps, depth, *pixels, groups), np.float32)
        for tap, positions, cells in window.reaches():
            patches[tap][:, *positions] = planes[:, *cells]
        terms = math.prod(taps) * depth
        left, right = patches.reshape(terms, -1, groups, 1), filter.reshape(terms, groups, -1)
        return self._products(left, np.ascontiguousarray(right)).reshape(*pixels, depth_out)

    def _convolution(self, x: Tensor, nchw: bool, packed: Weights, **params: Any) -> Array:
        image = to_nhwc(x.real, nchw)
        window = Window.of(image.shape, packed.filter.shape[:2], params)
        return from_nhwc(packed.finish(self._correlate(image, packed.filter, window)), nchw)

    def _fully_connected(self, x: Tensor, packed: Weights) -> Array:
        columns = x.real.reshape(-1, len(packed.filter)).T[..., None]
        return packed.finish(self._products(columns, np.ascontiguousarray(packed.filter)))

    def _batch_matmul(self, x: Tensor, y: Tensor, adj_x: bool, adj_y: bool) -> Array:
        rows = np.moveaxis(x.real, -2 if adj_x else -1, 0)
        columns = np.moveaxis(y.real, -1 if adj_y else -2, 0)
        return self._order(rows[..., None], columns[..., None, :])

    def _average_pool(self, x: Tensor, nchw: bool, activation: int, **params: Any) -> Array:
        image = to_nhwc(x.real, nchw)
        window = Window.of(image.shape, (params["filter_height"], params["filter_width"]), params)
        counts = window.cell_counts().astype(np.float32)
        reaches = list(window.reaches())  # Not every tap, since a window may dwarf the image.
        terms = np.zeros((len(reaches), len(image), *window.positions, image.shape[3]), np.float32)
        for term, (_, positions, cells) in zip(terms, reaches, strict=True):
            term[positions] = image[cells]
        return from_nhwc(activate(self._total(terms) / counts, activation), nchw)

    def _reduce_sum(self, x: Tensor, axes: Tensor, output: Tensor) -> Array:
        reduced = np.unique(axes.data % x.rank).tolist()
        terms = np.moveaxis(x.real, reduced, range(len(reduced)))
        return self._total(terms.reshape(-1, *output.shape))

    def _mean(self, x: Tensor, axes: Tensor, output: Tensor) -> Array:
        return self._reduce_sum(x, axes, output) / np.float32(x.size // output.size)

    def _total(self, terms: Array) -> Array:
        return self._order(terms, np.ones(len(terms), np.float32))
