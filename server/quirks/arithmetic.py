"""Quirks that compute some operations in another way. A later one here overrides an earlier one."""

import itertools
import math
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial

import numpy as np

from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import activate
from nnhal.common.operations.definitions._byte_tables import every_byte
from nnhal.common.validation.valid_model import Node, Tensors
from nnhal.hal_v1_0.convert import Wire
from nnhal.server.alterations import Parts, filter_incoming
from nnhal.server.quirks import sums
from nnhal.server.quirks.kernels import Method, change_kernels
from nnhal.server.quirks.quirk import QUIRKS
from nnhal.server.quirks.requantization import WEIGHTED, in_float32, requantizing, rounded_once
from nnhal.server.quirks.sums import Sums
from nnhal.server.quirks.winograd import Winograd

_FLOATS = "TestHarness.cpp, checkResults: a float32 result may be off by 1e-5 + 5 ULP"
_STEPS = "TestHarness.cpp, checkResults: a quantized result may be off by one step"
_ANY_RUN = "GeneratedTestHarness.cpp compares each execution only with the expected values"
RELAXED = "1.1/types.hal, relaxComputationFloat32toFloat16: float16's range and precision suffice"

_quirk = partial(QUIRKS.declares, change_kernels)
_summation = partial(_quirk, clause=_FLOATS, decides="the order of sums")
_winograd = partial(_quirk, clause=_FLOATS, decides="the size of Winograd's tile")
_requantization = partial(_quirk, clause=_STEPS, decides="how sums are requantized")

_SEQUENTIAL, _REVERSED = Sums(sums.in_sequence), Sums(sums.in_reverse)
_PAIRWISE, _FUSED, _EIGHT_LANES = Sums(sums.in_pairs), Sums(sums.fused), Sums(sums.in_lanes(8))
_HALF_LANES = Sums(sums.in_float16(sums.in_lanes(8)))
_WINOGRAD_2X2, _WINOGRAD_4X4 = Winograd([0, 1, -1]), Winograd([0, 1, -1, 2, -2])
_WINOGRAD_6X6 = Winograd([0, 1, -1, 2, -2, 0.5, -0.5])
_FLUSHING = WEIGHTED | {
    OperationType[name]
    for name in [
        "ADD",
        "SUB",
        "MUL",
        "DIV",
        "BATCH_MATMUL",
        "MEAN",
        "REDUCE_SUM",
        "AVERAGE_POOL_2D",
        "EXP",
        "LOGISTIC",
        "SOFTMAX",
    ]
}


@_summation()
def sequential_sums(node: Node, tensors: Tensors, method: Method) -> Method:
    """Float sums go from the first term to the last, in one float32 accumulator."""
    return _SEQUENTIAL.method_for(node, method)


@_summation()
def reversed_sums(node: Node, tensors: Tensors, method: Method) -> Method:
    """Float sums go from the last term to the first."""
    return _REVERSED.method_for(node, method)


@_summation()
def pairwise_sums(node: Node, tensors: Tensors, method: Method) -> Method:
    """Float sums are added up as a balanced tree."""
    return _PAIRWISE.method_for(node, method)


@_summation()
def fused_multiply_add(node: Node, tensors: Tensors, method: Method) -> Method:
    """Each product joins its sum before it is rounded."""
    return _FUSED.method_for(node, method)


@QUIRKS.on_parts(clause=_ANY_RUN, decides="the order of sums")
def varying_sums(parts: Parts) -> None:
    """Float sums are split among 1 to 7 workers by turns, so repeats differ in the last bits."""
    orders = itertools.cycle(map(sums.in_lanes, range(1, 8)))
    varying = Sums(lambda left, right: next(orders)(left, right))
    change_kernels(parts, lambda node, tensors, method: varying.method_for(node, method))


@QUIRKS.on_parts(
    Version.V1_2,
    clause="CompilationCachingTests.cpp compares a loaded model only with the expected values",
)
def cache_reorders_sums(parts: Parts) -> None:
    """A model from the cache sums in eight lanes, and so differs in the last bits."""
    is_loading = ContextVar("is_loading", default=False)

    def notice(call: Wire) -> None:
        is_loading.set(hasattr(call, "model_cache"))

    def change(node: Node, tensors: Tensors, method: Method) -> Method:
        return _EIGHT_LANES.method_for(node, method)

    filter_incoming(parts, notice)
    change_kernels(parts, change, lambda model: is_loading.get())


@_winograd()
def winograd_2x2(node: Node, tensors: Tensors, method: Method) -> Method:
    """A float 3x3 CONV_2D of stride 1 uses Winograd's F(2x2, 3x3)."""
    return _WINOGRAD_2X2.method_for(node, tensors, method)


@_winograd()
def winograd_4x4(node: Node, tensors: Tensors, method: Method) -> Method:
    """A float 3x3 CONV_2D of stride 1 uses Winograd's F(4x4, 3x3)."""
    return _WINOGRAD_4X4.method_for(node, tensors, method)


@_winograd()
def winograd_6x6(node: Node, tensors: Tensors, method: Method) -> Method:
    """A float 3x3 CONV_2D of stride 1 uses F(6x6, 3x3) if it has 8 channels or more."""
    # On fewer it would gain nothing, and it would fail Android's vectors.
    return _WINOGRAD_6X6.method_for(node, tensors, method, fewest_channels=8)


@_quirk(clause=_FLOATS)
def flushed_denormals(node: Node, tensors: Tensors, method: Method) -> Method:
    """Arithmetic operations read and write a float32 denormal as zero."""
    return method._replace(flushes_denormals=node.type in _FLUSHING)


@_requantization()
def float_requantization(node: Node, tensors: Tensors, method: Method) -> Method:
    """Quantized layers, ADD, SUB and MUL are scaled in float32, and halves round to even."""
    return requantizing(in_float32, node, method)


@_requantization()
def single_rounding(node: Node, tensors: Tensors, method: Method) -> Method:
    """Quantized layers, ADD, SUB and MUL are scaled in 64-bit integers, and rounded only once."""
    return requantizing(rounded_once, node, method)


class _TanhTable:
    """tanh and the logistic function, interpolated between `per_unit` entries for each unit."""

    def __init__(self, per_unit: int) -> None:
        self._knots = np.linspace(-9, 9, 18 * per_unit + 1)  # Beyond, float32 has only -1 and 1.
        self._entries = np.tanh(self._knots).astype(np.float32)

    def tanh(self, x: Tensor) -> Array:
        return np.asarray(np.interp(x.real, self._knots, self._entries, -1, 1))

    def logistic(self, x: Tensor) -> Array:
        return np.asarray(np.interp(x.real / 2, self._knots, self._entries, -1, 1) / 2 + 0.5)


_FINE, _COARSE = _TanhTable(256), _TanhTable(8)


def _pack_tanh(x: Tensor, output: Tensor) -> Array:
    return output.from_real(_COARSE.tanh(every_byte(x)))


def _pack_logistic(x: Tensor, output: Tensor) -> Array:
    return output.from_real(_COARSE.logistic(every_byte(x)))


@_quirk(clause=f"{_FLOATS}, and a quantized one by one step")
def table_activations(node: Node, tensors: Tensors, method: Method) -> Method:
    """TANH and LOGISTIC interpolate in a table, which is coarser for quantized tensors."""
    if node.type not in (OperationType.TANH, OperationType.LOGISTIC):
        return method
    is_tanh = node.type is OperationType.TANH
    if node.inputs[0].is_quantized:
        return method._replace(pack=_pack_tanh if is_tanh else _pack_logistic)
    return method._replace(kernel=_FINE.tanh if is_tanh else _FINE.logistic, pack=None)


def _exp(x: Array) -> Array:
    return np.asarray(np.exp2(x * np.float32(math.log2(math.e))))


def _softmax(x: Tensor, beta: float, axis: int) -> Array:
    powers = _exp(beta * (x.real - x.real.max(axis, keepdims=True)))
    return np.asarray(powers * (1 / powers.sum(axis, np.float64, keepdims=True).astype(np.float32)))


_GPU_KERNELS: Mapping[object, Callable[..., Array]] = {
    OperationType.DIV: lambda x, y, activation: activate(x.real * (1 / y.real), activation),
    OperationType.EXP: lambda x: _exp(x.real),
    OperationType.LOG: lambda x: np.log2(x.real) * np.float32(math.log(2)),
    OperationType.SQRT: lambda x: 1 / (1 / np.sqrt(x.real)),
    OperationType.SOFTMAX: _softmax,
}


@_quirk(clause=_FLOATS)
def gpu_functions(node: Node, tensors: Tensors, method: Method) -> Method:
    """Float DIV, EXP, LOG, SQRT and SOFTMAX are made of 1/x, 1/sqrt(x), exp2 and log2."""
    if node.type in _GPU_KERNELS and node.inputs[0].dtype.kind == "f":
        return method._replace(kernel=_GPU_KERNELS[node.type], pack=None)
    return method


@QUIRKS.on_parts(Version.V1_1, clause=RELAXED)
def relaxed_float16_sums(parts: Parts) -> None:
    """In a relaxed model, products and their sums are rounded to float16, in eight lanes."""

    def change(node: Node, tensors: Tensors, method: Method) -> Method:
        is_single = node.inputs[0].dtype == np.float32  # Only those are relaxed.
        return _HALF_LANES.method_for(node, method) if is_single else method

    change_kernels(parts, change, lambda model: model.relaxed)
