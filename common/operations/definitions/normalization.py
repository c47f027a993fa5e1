"""Operations that scale each element by a statistic of its neighbours."""

import math
from collections.abc import Callable

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import (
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
from nnhal.common.operations.blockwise import (
    Block,
    assembled,
    by_lines,
    check_stop,
    mapped,
    reduced,
    room,
)
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._pointwise import steps
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.layout import NCHW
from nnhal.common.operations.op import Op, require, require_axis
from nnhal.common.operations.quant import fixed_or_signed
from nnhal.common.operations.signature import Gate, Types, forms, optional, scalar, tensor
from nnhal.common.operations.sweeps import images, reducing

_AXIS = scalar("axis", default=-1)
_BETA = scalar("beta", "S", default=1.0)
_FLOATS = (Types(V1_2, T=F32, S=FLOAT32), Types(V1_2, T=F16, S=FLOAT16))
_RANK_NOT_4 = Gate(V1_2, "a rank other than 4", lambda x: x.rank != 4)
_SMALLEST_NORM = 1e-6


def _require_finite(**values: float) -> None:
    for name, value in values.items():
        require(math.isfinite(value), name, f"is {value}, must be finite")


def _sum(
    axes: tuple[int, ...], term: Callable[..., Array], x: Tensor, *others: Array, count: int = 1
) -> Array:
    """Sums `term(x, *others)`, divides by `count`, and returns that in the type of `x.real`.

    It adds in float64, because numpy's float32 sums are accurate only along the last axis.
    """
    total = reduced(np.add, axes, np.float64, term, x, *others)
    return (total / count).astype(np.promote_types(x.data.dtype, np.float32))


def _real(x: Tensor) -> Array:
    return x.real


class _Exponential(Op):
    @staticmethod
    def shape(x: Tensor, beta: float, axis: int) -> Shape:
        require(0 < beta < math.inf, "beta", f"is {beta}, must be positive and finite")
        require_axis(axis, x.rank)
        return x.shape


def _exponential(
    x: Tensor, beta: float, axis: int, output: Tensor, formula: Callable[[Array, Array], Array]
) -> Array:
    """Returns `formula` of the exponents, and of the sum of their exponentials along `axis`.

    An exponent is beta * (x - max(x)). Subtracting the maximum keeps exp() finite.
    """
    axes = (axis % x.rank,)

    def weights(x: Tensor, peak: Array) -> Array:
        return np.asarray(np.exp(beta * (x.real - peak)))

    def result(x: Tensor, peak: Array, total: Array) -> Array:
        return output.from_real(formula(beta * (x.real - peak), total))

    def of_lines(x: Tensor) -> Array:
        peak = reduced(np.maximum, axes, None, _real, x)
        return mapped(result, x, peak, _sum(axes, weights, x, peak))

    return by_lines(of_lines, x, axes)


class Softmax(_Exponential, code=OperationType.SOFTMAX):
    """exp(beta * x), normalised to sum to one along `axis`. `beta` is positive."""

    inputs = forms(tensor("x", max_rank=4), _BETA, optional(V1_2, _AXIS))
    outputs = forms(tensor("output", quant=fixed_or_signed(1 / 256, 0)))
    types = (
        Types(V1_0, T=(F32, Q8), S=FLOAT32),
        Types(V1_2, T=F16, S=FLOAT16),
        Types(V1_3, T=Q8_SIGNED, S=FLOAT32),
    )
    gates = (Gate(V1_2, "a rank other than 2 or 4", lambda x: x.rank not in (2, 4)),)
    zero_sized = True
    error_bound = Bound.SOFTMAX
    sweep = reducing.SOFTMAX

    @staticmethod
    def kernel(x: Tensor, beta: float, axis: int, output: Tensor) -> Array:
        return _exponential(x, beta, axis, output, lambda power, total: np.exp(power) / total)


class LogSoftmax(_Exponential, code=OperationType.LOG_SOFTMAX):
    """beta * x - log(sum(exp(beta * x))), with the sum along `axis`. `beta` is positive."""

    inputs = forms(tensor("x"), _BETA, _AXIS)
    types = _FLOATS
    error_bound = Bound.LOG_SOFTMAX
    sweep = reducing.LOG_SOFTMAX

    @staticmethod
    def kernel(x: Tensor, beta: float, axis: int, output: Tensor) -> Array:
        return _exponential(x, beta, axis, output, lambda power, total: power - np.log(total))


class L2Normalization(Op, code=OperationType.L2_NORMALIZATION):
    """x divided by its Euclidean norm along `axis`. A slice of zeros stays zero."""

    inputs = forms(tensor("x", max_rank=4), optional(V1_2, _AXIS))
    outputs = forms(tensor("output", quant=fixed_or_signed(1 / 128, 128)))
    types = (Types(V1_0, T=F32), Types(V1_2, T=(F16, Q8)), SIGNED)
    gates = (_RANK_NOT_4,)
    error_bound = Bound.L2_NORM
    sweep = reducing.L2_NORM

    @staticmethod
    def shape(x: Tensor, axis: int) -> Shape:
        require_axis(axis, x.rank)
        return x.shape

    @staticmethod
    def kernel(x: Tensor, axis: int, output: Tensor) -> Array:
        axes = (axis % x.rank,)

        def values(x: Tensor) -> Array:
            # The scale cancels. Without it, a tiny one cannot push the norm below _SMALLEST_NORM.
            return steps(x).astype(np.float32) if x.is_quantized else x.real

        def of_lines(x: Tensor) -> Array:
            norm = np.sqrt(_sum(axes, lambda x: np.square(values(x)), x))
            norm = np.maximum(norm, _SMALLEST_NORM)
            return mapped(lambda x, norm: output.from_real(values(x) / norm), x, norm)

        return by_lines(of_lines, x, axes)


def _window_sums(values: Array, radius: int) -> Array:
    """Returns the sum of the values within `radius` of each, along the last axis.

    Runs that double in length make any radius cheap. Differences of a running total would too,
    but lose small values that follow a large one.
    """
    size = values.shape[-1]
    radius = min(radius, size - 1)
    width = 2 * radius + 1
    runs = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(radius, radius)])
    sums, covered = runs[..., :size], 1
    for bit in range(1, width.bit_length()):
        check_stop()
        half = 1 << (bit - 1)
        runs = runs[..., :-half] + runs[..., half:]
        if width >> bit & 1:
            sums = sums + runs[..., covered : covered + size]
            covered += 2 * half
    return sums


class LocalResponseNormalization(Op, code=OperationType.LOCAL_RESPONSE_NORMALIZATION):
    """x / (bias + alpha * s) ^ beta, where s sums the squares within `radius` along `axis`.

    The window includes both of its ends, and `alpha` is not divided by its size.
    """

    inputs = forms(
        tensor("x", max_rank=4),
        scalar("radius", minimum=0),
        scalar("bias", "S", default=1.0),
        scalar("alpha", "S", default=1.0),
        scalar("beta", "S", default=0.5),
        optional(V1_2, _AXIS),
    )
    types = (Types(V1_0, T=F32, S=FLOAT32), Types(V1_2, T=F16, S=FLOAT16))
    gates = (_RANK_NOT_4,)
    error_bound = Bound.LOCAL_NORM
    sweep = reducing.LOCAL_NORM

    @staticmethod
    def shape(x: Tensor, bias: float, alpha: float, beta: float, axis: int) -> Shape:
        # The specification forbids a bias of 0, but Android runs it.
        _require_finite(bias=bias, alpha=alpha, beta=beta)
        require_axis(axis, x.rank)
        return x.shape

    @staticmethod
    def cost(x: Tensor, radius: int, axis: int) -> Cost:
        size = x.shape[axis]
        piece = min(size, 3 * radius)
        return Cost(x.size * min(size, 2 * radius + 1), 56 * piece, piece, has_shortcut=True)

    @staticmethod
    def kernel(
        x: Tensor, radius: int, bias: float, alpha: float, beta: float, axis: int, output: Tensor
    ) -> Array:
        lines = x.data.swapaxes(axis, -1)

        def compute(block: Block) -> Array:
            *outer, span = block
            start = max(0, span.start - radius)
            values = x.holding(lines[*outer, start : span.stop + radius]).real
            own = np.s_[..., span.start - start : span.stop - start]
            sums = _window_sums(np.square(values), radius)[own]
            return output.from_real(values[own] * (bias + alpha * sums) ** -beta)

        # A block is no shorter than the radius, or its neighbours would be most of the work.
        weight = min(1, room() / max(1, min(radius, lines.shape[-1])))
        return assembled(lines.shape, compute, weight).swapaxes(axis, -1)


class InstanceNormalization(Op, code=OperationType.INSTANCE_NORMALIZATION):
    """gamma * (x - mean) / sqrt(variance + epsilon) + beta.

    Each channel of each image has its own mean and variance, taken over height and width.
    """

    inputs = forms(
        tensor("x", rank=4),
        scalar("gamma", "S", default=1.0),
        scalar("beta", "S", default=0.0),
        scalar("epsilon", "S", default=1e-5, minimum=0),
        NCHW,
    )
    types = _FLOATS
    error_bound = Bound.STANDARD_SCORE
    sweep = images.INSTANCES

    @staticmethod
    def shape(x: Tensor, gamma: float, beta: float, epsilon: float) -> Shape:
        _require_finite(gamma=gamma, beta=beta, epsilon=epsilon)
        return x.shape

    @staticmethod
    def kernel(
        x: Tensor, gamma: float, beta: float, epsilon: float, nchw: bool, output: Tensor
    ) -> Array:
        axes = (2, 3) if nchw else (1, 2)
        count = math.prod(x.shape[axis] for axis in axes)

        def result(x: Tensor, mean: Array, factor: Array) -> Array:
            return output.from_real((x.real - mean) * factor + beta)

        def of_planes(x: Tensor) -> Array:
            mean = _sum(axes, _real, x, count=count)
            variance = _sum(axes, lambda x, mean: np.square(x.real - mean), x, mean, count=count)
            return mapped(result, x, mean, gamma / np.sqrt(variance + epsilon))

        return by_lines(of_planes, x, axes)
