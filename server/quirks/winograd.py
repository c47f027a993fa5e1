"""Winograd's minimal filtering of 3x3 convolutions, in float32."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnhal.common.model.graph import Array
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.definitions._weights import Weights
from nnhal.common.operations.layout import from_nhwc, to_nhwc
from nnhal.common.operations.window import DILATION, STRIDES, Window
from nnhal.common.validation.valid_model import Node, Tensors
from nnhal.server.quirks.kernels import Method

_TAPS = 3


class Winograd:
    """The algorithm that interpolates at `points` and at infinity.

    With n points, it computes a tile of n - 1 by n - 1 outputs from (n + 1)^2 products.
    """

    def __init__(self, points: Sequence[float]) -> None:
        def values_at_points(coefficients: int) -> Array:
            finite = np.vander(points, coefficients, increasing=True)
            return np.vstack([finite, np.eye(coefficients)[-1]])

        self._tile, self._span = len(points) - 1, len(points) + 1
        # The divisions of Lagrange's formula go to the filter, which is the usual choice.
        divisors = np.array([[*(math.prod(p - q for q in points if q != p) for p in points), 1]]).T
        to_data = np.linalg.inv(values_at_points(self._span)).T * divisors
        self._data = to_data.round(9).astype(np.float32)
        self._filter = (values_at_points(_TAPS) / divisors).astype(np.float32)
        self._result = values_at_points(self._tile).T.astype(np.float32)

    def method_for(
        self, node: Node, tensors: Tensors, otherwise: Method, fewest_channels: int = 1
    ) -> Method:
        """Returns the method with this kernel for a float 3x3 CONV_2D of stride and dilation 1."""
        if node.type is not OperationType.CONV_2D or node.inputs[0].dtype.kind != "f":
            return otherwise
        steps = {node.argument(param.name, tensors) or 1 for param in STRIDES + DILATION}
        depth_out, *taps, depth = node.argument("filter", tensors).shape
        fits = steps == {1} and taps == [_TAPS] * 2 and max(depth, depth_out) >= fewest_channels
        return otherwise._replace(kernel=self._kernel) if fits else otherwise

    def _kernel(self, x: Tensor, nchw: bool, packed: Weights, **params: Any) -> Array:
        image, tile, span = to_nhwc(x.real, nchw), self._tile, self._span
        window = Window.of(image.shape, (_TAPS, _TAPS), params)
        (height, width), (batch, *extents, depth) = window.positions, image.shape
        down, across = -(-height // tile), -(-width // tile)
        padded = np.zeros((batch, down * tile + 2, across * tile + 2, depth), np.float32)
        padded[:, window.rows.before :, window.columns.before :][:, : extents[0], : extents[1]] = (
            image
        )
        tiles = sliding_window_view(padded, (span, span), (1, 2))[:, ::tile, ::tile]
        data = _transformed(self._data, np.moveaxis(tiles, (4, 5), (0, 1)))
        products = data.reshape(span, span, -1, depth) @ _transformed(self._filter, packed.filter)
        sums = _transformed(self._result, products).reshape(tile, tile, batch, down, across, -1)
        sums = sums.transpose(2, 3, 0, 4, 1, 5).reshape(batch, down * tile, across * tile, -1)
        return from_nhwc(packed.finish(sums[:, :height, :width].copy()), nchw)


def _transformed(matrix: Array, tiles: Array) -> Array:
    """Returns matrix @ tile @ matrix.T for the tiles on the first two axes."""
    rows = matrix @ tiles.reshape(len(tiles), -1)
    both = matrix @ rows.reshape(len(matrix), len(tiles), -1)
    return np.asarray(both).reshape(len(matrix), len(matrix), *tiles.shape[2:])
