"""Other ways to turn the integer sums of a quantized operation into steps of its output."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import Multiplier
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import activate_steps
from nnhal.common.operations.definitions._byte_tables import every_pair
from nnhal.common.operations.definitions._pointwise import steps
from nnhal.common.operations.definitions._weights import Weights
from nnhal.common.validation.valid_model import Node
from nnhal.server.quirks.kernels import Method

# Returns whole numbers near `totals` * `factor`, which is one number or one for each channel.
Rescale: TypeAlias = Callable[[Array, Array], Array]
_INT32 = np.iinfo(np.int32)
_SIGNS: dict[object, int] = {OperationType.ADD: 1, OperationType.SUB: -1}
# The bits below a step of the coarser input, to which both are brought before they are added.
_SPARE_BITS = 16
WEIGHTED = frozenset(
    OperationType[name]
    for name in (
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "GROUPED_CONV_2D",
        "TRANSPOSE_CONV_2D",
        "FULLY_CONNECTED",
    )
)


def in_float32(totals: Array, factor: Array) -> Array:
    """Multiplies in float32, and rounds halves to even."""
    return np.asarray(np.rint(totals.astype(np.float32) * factor.astype(np.float32)))


def rounded_once(totals: Array, factor: Array) -> Array:
    """Multiplies by a 31-bit mantissa in 64 bits, and shifts once, rounding halves up."""
    multiplier = Multiplier.of(factor)
    shift = 31 - multiplier.exponent.astype(np.int64)
    return np.asarray((totals * multiplier.mantissa + (1 << shift >> 1)) >> shift)


def requantizing(rescale: Rescale, node: Node, otherwise: Method) -> Method:
    """Returns a method that uses `rescale`, if `node` is quantized, and adds or multiplies."""
    if node.type is OperationType.BATCH_MATMUL and node.inputs[0].is_quantized:
        return otherwise._replace(kernel=_multiply_with(rescale))
    if node.type in (*WEIGHTED, *_SIGNS, OperationType.MUL) and node.inputs[0].is_quantized:
        return otherwise._replace(pack=_pack_with(rescale, node.type, node.op.pack))
    return otherwise


@functools.cache
def _multiply_with(rescale: Rescale) -> Callable[..., Array]:
    def multiply(x: Tensor, y: Tensor, adj_x: bool, adj_y: bool, output: Tensor) -> Array:
        left, right = (steps(side).astype(np.float64) for side in (x, y))
        sums = (left.swapaxes(-1, -2) if adj_x else left) @ (
            right.swapaxes(-1, -2) if adj_y else right
        )
        totals = sums.astype(np.int64).clip(_INT32.min, _INT32.max)
        return activate_steps(
            rescale(totals, np.array(x.scale * y.scale / output.scale)), 0, output
        )

    return multiply


@functools.cache  # A function's parameters are looked up once, and then kept for ever.
def _pack_with(rescale: Rescale, kind: object, usual: Callable[..., Weights]) -> Callable[..., Any]:
    def pack_products(x: Tensor, y: Tensor, activation: int, output: Tensor) -> Array:
        left, right = map(steps, every_pair(x, y))
        factor = np.array(x.scale * y.scale / output.scale)
        return activate_steps(rescale(left * right, factor), activation, output)

    def pack_sums(x: Tensor, y: Tensor, activation: int, output: Tensor) -> Array:
        left, right = (side.real.astype(np.float64) for side in every_pair(x, y))
        unit = max(x.scale, y.scale) / 2**_SPARE_BITS
        totals = np.rint(left / unit) + _SIGNS[kind] * np.rint(right / unit)
        scaled = rescale(totals.astype(np.int64), np.array(unit / output.scale))
        return activate_steps(scaled, activation, output)

    def pack_weights(
        x: Tensor, bias: Tensor, activation: int, output: Tensor, **rest: Any
    ) -> Weights:
        weights = rest.get("filter") or rest["weights"]
        scales = weights.channel_quant.scales if weights.channel_quant else weights.scale
        factor = x.scale * np.array(scales) / output.scale

        def finish(sums: Array) -> Array:
            totals = (sums.astype(np.int64) + bias.data).clip(_INT32.min, _INT32.max)
            return activate_steps(rescale(totals, factor), activation, output)

        return replace(usual(x, weights, bias, activation, output), finish=finish)

    if kind in _SIGNS:
        return pack_sums
    return pack_products if kind is OperationType.MUL else pack_weights
