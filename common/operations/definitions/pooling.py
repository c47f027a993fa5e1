"""Pools, which reduce each window of each channel to one value."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import ACTIVATION, activate, stored_bounds
from nnhal.common.operations.aliases import F16, F32, Q8, V1_0, V1_2
from nnhal.common.operations.blockwise import mapped
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._pool_windows import Reducer, pooled, tile_totals
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.layout import NCHW, from_nhwc, nhwc_shape, stored_shape, to_nhwc
from nnhal.common.operations.op import Op
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import Types, forms, optional, scalar, tensor
from nnhal.common.operations.sweeps import layers
from nnhal.common.operations.window import PADDING, STRIDES, Window

_FLOAT32 = np.finfo(np.float32)


def _window(image: Shape, params: Mapping[str, Any]) -> Window:
    return Window.of(image, (params["filter_height"], params["filter_width"]), params)


def _mean(totals: Array, counts: Array) -> Array:
    if totals.dtype.kind == "f":
        return np.asarray(totals / counts)
    # Halves go up whatever the sign, so that a signed result is the unsigned one less 128.
    return np.asarray((totals + counts // 2) // counts)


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

    reducer: ClassVar[Callable[..., Reducer]]
    # Makes the result of a window's total and its number of cells, unless the total is the result.
    formula: ClassVar[Callable[..., Array] | None] = None

    @staticmethod
    def shape(x: Tensor, nchw: bool, **params: Any) -> Shape:
        image = nhwc_shape(x.shape, nchw)
        return stored_shape((image[0], *_window(image, params).positions, image[3]), nchw)

    @classmethod
    def cost(cls, x: Tensor, nchw: bool, output: Tensor, **params: Any) -> Cost:
        window = _window(nhwc_shape(x.shape, nchw), params)
        height, width = (min(axis.taps, axis.size) for axis in (window.rows, window.columns))
        scratch = cls.reducer(x).start.itemsize * tile_totals(window)
        return Cost(output.size * height * width, scratch, has_shortcut=True)

    @classmethod
    def kernel(cls, x: Tensor, activation: int, nchw: bool, output: Tensor, **params: Any) -> Array:
        def stored(values: Array) -> Array:
            if x.is_quantized:
                values = values.clip(*stored_bounds(activation, output))
            else:  # Even activation NONE clamps to the largest float32.
                values = activate(values.clip(_FLOAT32.min, _FLOAT32.max), activation)
            return values.astype(output.dtype, copy=False)

        def finish(totals: Array, window: Window) -> Array:
            if not (formula := cls.formula):
                return mapped(stored, totals)
            rows, columns = window.rows, window.columns
            if window.padded_pixels == rows.size * columns.size:
                count = rows.taps * columns.taps
                return mapped(lambda each: stored(formula(each, count)), totals)
            (top, bottom), (left, right) = rows.bounds(), columns.bounds()
            sides = (bottom - top)[:, None, None], (right - left)[:, None]
            return mapped(lambda each, a, b: stored(formula(each, a * b)), totals, *sides)

        image = to_nhwc(x.data, nchw)
        return from_nhwc(pooled(image, _window(image.shape, params), cls.reducer(x), finish), nchw)


class AveragePool2D(_Pool, code=OperationType.AVERAGE_POOL_2D):
    """The mean of each window of each channel. Padding does not count."""

    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16), SIGNED)
    formula = _mean
    error_bound = Bound.MEAN

    @staticmethod
    def reducer(x: Tensor) -> Reducer:
        # float32 would lose more than the tolerance over a large window.
        return Reducer(np.add, np.int64(0) if x.is_quantized else np.float64(0))


class MaxPool2D(_Pool, code=OperationType.MAX_POOL_2D):
    """The largest value in each window of each channel. Padding does not count."""

    types = (Types(V1_0, T=(F32, Q8)), Types(V1_2, T=F16), SIGNED)
    error_bound = Bound.SELECTION

    @staticmethod
    def reducer(x: Tensor) -> Reducer:
        if x.is_quantized:
            return Reducer(np.maximum, x.dtype.type(np.iinfo(x.dtype).min))
        return Reducer(np.maximum, np.promote_types(x.dtype, np.float32).type(-np.inf))


class L2Pool2D(_Pool, code=OperationType.L2_POOL_2D):
    """The root of the mean square of each window of each channel. Padding does not count."""

    types = (Types(V1_0, T=F32), Types(V1_2, T=F16))
    error_bound = Bound.ROOT_MEAN_SQUARE
    sweep = layers.L2_POOL

    @staticmethod
    def reducer(x: Tensor) -> Reducer:
        return Reducer(np.add, np.float64(0), lambda cells: np.square(cells, dtype=np.float64))

    @staticmethod
    def formula(totals: Array, counts: Array) -> Array:
        return np.asarray(np.sqrt(totals / counts))
