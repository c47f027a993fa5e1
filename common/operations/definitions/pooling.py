"""Pools, which reduce each window of each channel to one value."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import ACTIVATION, activate, stored_bounds
from nnhal.common.operations.aliases import F16, F32, Q8, V1_0, V1_2
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.layout import NCHW, from_nhwc, nhwc_shape, stored_shape, to_nhwc
from nnhal.common.operations.op import Op
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import Types, forms, optional, scalar, tensor
from nnhal.common.operations.sweeps import layers
from nnhal.common.operations.window import PADDING, STRIDES, Axis, Window

_FLOAT32 = np.finfo(np.float32)


def _window(image: Shape, params: Mapping[str, Any]) -> Window:
    return Window.of(image, (params["filter_height"], params["filter_width"]), params)


def _contributions(axis: Axis) -> Iterator[tuple[slice, slice]]:
    """Yields pairs of output and input slices that together cover all windows on an axis.

    It goes by filter position or by input cell, whichever are fewer.
    """
    if axis.taps <= axis.size:
        for _, positions, cells in axis.reaches():
            yield positions, cells
    else:
        for cell in range(axis.size):
            yield axis.positions_starting(cell - axis.taps + 1, cell), slice(cell, cell + 1)


def _reduce(combine: np.ufunc, start: np.generic, image: Array, window: Window) -> Array:
    """Reduces each window with `combine`, one axis at a time, from `start` and in its dtype."""
    passes = [(1, window.rows), (2, window.columns)]
    # Doing the axis that shrinks most first keeps the intermediate result small.
    for index, axis in sorted(passes, key=lambda each: each[1].positions / each[1].size):
        lead = (slice(None),) * index
        if axis.positions == 1:
            covered = image[*lead, : axis.taps - axis.before]
            image = combine.reduce(covered, index, start.dtype, keepdims=True, initial=start)
            continue
        result = np.full((*image.shape[:index], axis.positions, *image.shape[index + 1 :]), start)
        for positions, cells in _contributions(axis):
            combine(result[*lead, positions], image[*lead, cells], out=result[*lead, positions])
        image = result
    return image


def _mean(image: Array, window: Window) -> Array:
    if image.dtype.kind == "f":
        # float32 would lose more than the tolerance over a large window.
        return np.asarray(_reduce(np.add, np.float64(0), image, window) / window.cell_counts())
    sums, counts = _reduce(np.add, np.int64(0), image, window), window.cell_counts()
    # Halves go up whatever the sign, so that a signed result is the unsigned one less 128.
    return np.asarray((sums + counts // 2) // counts)


def _peak(image: Array, window: Window) -> Array:
    lowest = -np.inf if image.dtype.kind == "f" else np.iinfo(image.dtype).min
    return _reduce(np.maximum, image.dtype.type(lowest), image, window)


def _root_mean_square(image: Array, window: Window) -> Array:
    return np.asarray(np.sqrt(_mean(np.square(image, dtype=np.float64), window)))


def _kernel(pool: Callable[[Array, Window], Array]) -> Callable[..., Array]:
    def kernel(x: Tensor, activation: int, nchw: bool, output: Tensor, **params: Any) -> Array:
        image = to_nhwc(x.data if x.is_quantized else x.real, nchw)
        pooled = from_nhwc(pool(image, _window(image.shape, params)), nchw)
        if x.is_quantized:
            return pooled.clip(*stored_bounds(activation, output)).astype(output.dtype, copy=False)
        # Even activation NONE clamps to the largest float32.
        return activate(pooled.clip(_FLOAT32.min, _FLOAT32.max), activation)

    return kernel


class _Pool(Op):
    inputs = forms(
        tensor("x", rank=4),
        PADDING,
        *STRIDES,
        scalar("filter_width", minimum=1),
        scalar("filter_height", minimum=1),
        ACTIVATION,
        optional(V1_2, NCHW),
    )
    outputs = forms(tensor("output", quant=same_as("x")))
    zero_sized = True
    sweep = layers.POOL

    @staticmethod
    def shape(x: Tensor, nchw: bool, **params: Any) -> Shape:
        image = nhwc_shape(x.shape, nchw)
        return stored_shape((image[0], *_window(image, params).positions, image[3]), nchw)


class AveragePool2D(_Pool, code=OperationType.AVERAGE_POOL_2D):
    """The mean of each window of each channel. Padding does not count."""

    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16), SIGNED)
    kernel = _kernel(_mean)
    error_bound = Bound.MEAN


class MaxPool2D(_Pool, code=OperationType.MAX_POOL_2D):
    """The largest value in each window of each channel. Padding does not count."""

    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16), SIGNED)
    kernel = _kernel(_peak)
    error_bound = Bound.SELECTION


class L2Pool2D(_Pool, code=OperationType.L2_POOL_2D):
    """The root of the mean square of each window of each channel. Padding does not count."""

    types = (Types(V1_0, T=F32), Types(V1_2, T=F16))
    kernel = _kernel(_root_mean_square)
    error_bound = Bound.ROOT_MEAN_SQUARE
    sweep = layers.L2_POOL
