"""Convolutions, dense layers and pools on a machine. Images are NHWC."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnhal.common.operations.window import Window

POINTS = [0, 1, -1, 2, -2, 0.5, -0.5]


def padded(image, window):
    axes = window.rows, window.columns
    return np.pad(image, [(0, 0), *((axis.before, axis.after) for axis in axes), (0, 0)])


def patches(image, window):
    """Returns [batch, y, x, channel, tap y, tap x]."""
    rows, columns = window.rows, window.columns
    views = sliding_window_view(padded(image, window), (rows.span, columns.span), (1, 2))
    return views[:, :: rows.stride, :: columns.stride, :, :: rows.dilation, :: columns.dilation]


def products(m, left, right, start=0.0):
    """Multiplies [..., row, term] by [..., term, channel], and skips the weights that are 0."""
    order = np.argsort(right == 0, -2, kind="stable")[
        ..., : np.count_nonzero(right, -2).max() or 1, :
    ]

    def pair(term):
        places = order[..., term, None, :]
        return np.take_along_axis(left, places, -1), np.take_along_axis(right, places, -2)

    zeros = np.zeros((*left.shape[:-1], right.shape[-1]))
    return zeros + m.dot([partial(pair, term) for term in range(order.shape[-2])], start)


def layer(m, op, rows, weights):
    """Returns [row, channel], given [group, row, term] and [group, term, channel]."""
    bias, weights = op.steps("bias").reshape(len(weights), 1, -1), m.terms(weights, 1)
    if op.is_quantized:
        sums = m.integer_dot(rows, weights) + bias
    else:
        sums = products(m, rows, weights, bias)
    sums = sums.transpose(1, 0, 2).reshape(rows.shape[1], -1)
    if not op.is_quantized:
        return sums
    filter = op.tensor(op.node.input_params[1].name)
    scales = np.array(filter.channel_quant.scales if filter.channel_quant else filter.scale)
    return op.rescaled(m.scaled(sums, op.scale("x") * scales / op.scale("output")))


def fully_connected(m, op):
    weights = op.steps("weights").T
    return layer(m, op, op.steps("x").reshape(1, -1, len(weights)), weights[None])


def _convolve(m, op, image, filter, window):
    """`filter` is [depth out, height, width, depth of a group]."""
    depth_out, height, width, depth = filter.shape
    groups, axes = image.shape[3] // depth, (window.rows, window.columns)
    is_dense = (
        groups == 1
        and "depth_multiplier" not in op.arguments
        and all(axis.stride == axis.dilation == 1 for axis in axes)
    )
    # Float32 bears the larger filters too.
    fits = (height, width) == (3, 3) or (m.dtype == "f4" and 1 < max(height, width) <= 7)
    if max(depth, depth_out) < 8:
        m = replace(m, tile=min(m.tile, 4))
    if m.tile and is_dense and fits and not op.is_quantized:
        return m.round(winograd(m, padded(image, window), filter) + op.steps("bias"))
    rows = patches(image, window).reshape(-1, groups, depth * height * width).transpose(1, 0, 2)
    weights = filter.reshape(groups, -1, height, width, depth).transpose(0, 4, 2, 3, 1)
    sums = layer(m, op, rows, weights.reshape(groups, rows.shape[2], -1))
    return sums.reshape(len(image), *window.positions, depth_out)


def convolution(m, op):
    image, filter = op.steps("x"), op.steps("filter")
    filter = filter.swapaxes(0, 3) if "depth_multiplier" in op.arguments else filter
    return _convolve(m, op, image, filter, Window.of(image.shape, filter.shape[1:3], op.arguments))


def transposed_convolution(m, op):
    """Spreads the image out with zeros, and convolves that with the mirrored filter."""
    image, filter = op.steps("x"), op.steps("filter")[:, ::-1, ::-1]
    window = Window.transposed(image.shape, filter.shape[1:3], op.arguments)
    for place, axis in enumerate((window.rows, window.columns), 1):
        image, extent = np.moveaxis(image, place, 0), axis.size + axis.taps - 1
        spread = np.zeros((axis.before + extent + max(axis.after, 0), *image.shape[1:]))
        spread[axis.taps - 1 :: axis.stride][: len(image)] = image
        image = np.moveaxis(spread[axis.before :][:extent], 0, place)
    plain = {"stride_height": 1, "stride_width": 1, "padding": 2}
    m = m if window.rows.stride == window.columns.stride == 1 else replace(m, tile=0)
    return _convolve(m, op, image, filter, Window.of(image.shape, filter.shape[1:3], plain))


def _matrices(tile, taps):
    """Returns the transforms of the data, the filter and the result, for one axis."""
    if taps == 1:
        return np.eye(1), np.eye(1), np.eye(1)
    span = min(tile + taps - 1, len(POINTS) + 1)

    def powers(count):
        return np.vstack([np.vander(POINTS[: span - 1], count, True), np.eye(count)[-1]])

    inverse = np.linalg.inv(powers(span)).T.round(12)
    # As libraries do, it scales each row of the data's transform so that its least entry is 1.
    scales = np.where(inverse, np.abs(inverse), np.inf).min(1, keepdims=True)
    result = powers(span - taps + 1)
    # And each column of the result's, which keeps the filter's clear of float16's denormals.
    least = np.where(result, np.abs(result), np.inf).min(1, keepdims=True)
    return inverse / scales, powers(taps) * scales * least, (result / least).T


def winograd(m, image, filter):
    """Convolves a padded image. The filter is transformed beforehand, and then rounded."""
    to_data, to_filter, to_result = zip(
        *(_matrices(m.tile, n) for n in filter.shape[1:3]), strict=True
    )
    (down, high), (across, wide) = (each.shape for each in to_result)
    height, width = (np.array(image.shape[1:3]) - filter.shape[1:3] + 1).tolist()
    image = np.pad(image, [(0, 0), (0, -height % down), (0, -width % across), (0, 0)])
    tiles = sliding_window_view(image, (high, wide), (1, 2))[:, ::down, ::across]

    def transformed(matrices, values):
        for matrix in matrices:  # The first two axes change places each time.
            rows = [
                m.dot([p for p in zip(m.round(row), values, strict=True) if p[0]]) for row in matrix
            ]
            values = np.stack(rows, 1)
        return values

    data = transformed(to_data, tiles.transpose(4, 5, 0, 1, 2, 3))
    weights = m.round(np.einsum("ai,bj,oijc->abco", *to_filter, filter, optimize=True))
    data = data.reshape(high, wide, -1, filter.shape[3])
    sums = m.dot([(data[..., c, None], weights[:, :, None, c]) for c in range(filter.shape[3])])
    results = transformed(to_result, sums).reshape(down, across, *tiles.shape[:3], -1)
    results = results.transpose(2, 3, 0, 4, 1, 5)
    return results.reshape(len(image), -1, tiles.shape[2] * across, len(filter))[:, :height, :width]


def _pooled(op, image):
    """Returns the terms of each window on the first axis, and how many are not padding."""
    window = Window.of(image.shape, (op["filter_height"], op["filter_width"]), op.arguments)
    cells = patches(image, window)
    counts = patches(np.ones((1, *image.shape[1:3], 1)), window).sum((4, 5))
    return np.moveaxis(cells.reshape(*cells.shape[:4], -1), -1, 0), counts


def averaged(m, op, terms, counts):
    terms = m.terms(terms, 0)
    if op.is_quantized:
        sums = m.integer_dot(np.moveaxis(terms, 0, -1)[..., None, :], np.ones((len(terms), 1)))
        return op.rescaled(m.scaled(sums[..., 0, 0], 1 / counts))
    return m.mean(terms, counts)


def average_pool(m, op):
    return averaged(m, op, *_pooled(op, op.steps("x")))


def l2_pool(m, op):
    return m.sqrt(m.mean(*_pooled(op, m.round(np.square(op.steps("x"))))))
