"""Operations that scale each element by a statistic of its neighbours."""

import math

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


def _sum(values: Array, axis: int) -> Array:
    """Sums in float64, because numpy's float32 sums are accurate only along the last axis."""
    return np.asarray(values.sum(axis, np.float64, keepdims=True), values.dtype)


def _mean(values: Array, axes: tuple[int, ...]) -> Array:
    return np.asarray(values.mean(axes, np.float64, keepdims=True), values.dtype)


class _Exponential(Op):
    @staticmethod
    def shape(x: Tensor, beta: float, axis: int) -> Shape:
        require(0 < beta < math.inf, "beta", f"is {beta}, must be positive and finite")
        require_axis(axis, x.rank)
        return x.shape


def _exponents(x: Tensor, beta: float, axis: int) -> Array:
    """Returns beta * (x - max(x)) along `axis`. Subtracting the maximum keeps exp() finite."""
    values = x.real
    return np.asarray(beta * (values - values.max(axis, keepdims=True)))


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
        weights = np.exp(_exponents(x, beta, axis))
        return output.from_real(weights / _sum(weights, axis))


class LogSoftmax(_Exponential, code=OperationType.LOG_SOFTMAX):
    """beta * x - log(sum(exp(beta * x))), with the sum along `axis`. `beta` is positive."""

    inputs = forms(tensor("x"), _BETA, _AXIS)
    types = _FLOATS
    error_bound = Bound.LOG_SOFTMAX
    sweep = reducing.LOG_SOFTMAX

    @staticmethod
    def kernel(x: Tensor, beta: float, axis: int) -> Array:
        exponents = _exponents(x, beta, axis)
        return np.asarray(exponents - np.log(_sum(np.exp(exponents), axis)))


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
        # The scale cancels. Without it, a tiny scale cannot push the norm below _SMALLEST_NORM.
        values = steps(x).astype(np.float32) if x.is_quantized else x.real
        norm = np.sqrt(_sum(np.square(values), axis))
        return output.from_real(values / np.maximum(norm, _SMALLEST_NORM))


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
    def kernel(x: Tensor, radius: int, bias: float, alpha: float, beta: float, axis: int) -> Array:
        values = x.real.swapaxes(axis, -1)
        sums = _window_sums(np.square(values), radius)
        return np.swapaxes(values * (bias + alpha * sums) ** -beta, axis, -1)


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
    def kernel(x: Tensor, gamma: float, beta: float, epsilon: float, nchw: bool) -> Array:
        axes = (2, 3) if nchw else (1, 2)
        values = x.real
        centred = values - _mean(values, axes)
        variance = _mean(np.square(centred), axes)
        return np.asarray(centred * (gamma / np.sqrt(variance + epsilon)) + beta)
