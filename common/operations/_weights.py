"""Sums of products of inputs and weights, done in floats so that BLAS does them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.common.model import Array
from nnhal.common.op import require
from nnhal.common.operations._activation import activate, activate_steps
from nnhal.common.quantization import Multiplier, as_float32
from nnhal.common.signature import V1_2, Gate
from nnhal.common.tensor import Tensor


def small_output_scale(x: Tensor, filter: Tensor, output: Tensor) -> bool:
    return x.is_quantized and output.scale <= as_float32(x.scale * filter.scale)


SMALL_OUTPUT_SCALE = Gate(
    V1_2, "an output scale not above input scale * filter scale", small_output_scale
)


def require_channel_dim(filter: Tensor, wanted: int) -> None:
    if quant := filter.channel_quant:
        actual = quant.channel_dim
        require(actual == wanted, "filter", f"has channelDim {actual}, must be {wanted}")


@dataclass(frozen=True)
class Weights:
    """A filter and bias, ready to multiply, with the output channel last.

    Quantized values become whole floats of a type wide enough that every sum is exact.
    """

    filter: Array
    bias: Array
    rescale: Multiplier | None

    @classmethod
    def pack(
        cls, x: Tensor, filter: Tensor, bias: Tensor, output: Tensor, channel_dim: int
    ) -> "Weights":
        values = np.moveaxis(filter.data, channel_dim, -1)
        if not x.is_quantized:
            return cls(values.astype(np.float32, order="C"), bias.real, None)
        steps = values.astype(np.int32) - filter.zero_point
        largest_sum = 255 * np.abs(steps).reshape(-1, steps.shape[-1]).sum(0, np.int64).max()
        exact = np.float32 if largest_sum <= 2**24 else np.float64
        if filter.channel_quant:
            product: Any = x.scale * np.array(filter.channel_quant.scales)
        else:
            product = as_float32(x.scale * filter.scale)
        return cls(steps.astype(exact, order="C"), bias.data, Multiplier.of(product / output.scale))

    def centred(self, x: Tensor) -> Array:
        """The input in the filter's float type, such that padding it with 0 adds nothing."""
        if self.rescale is None:
            return x.real
        return np.asarray(np.subtract(x.data, x.zero_point, dtype=self.filter.dtype))

    def finish(self, sums: Array, activation: int, output: Tensor) -> Array:
        """The output's values, from sums of products with the channel last."""
        if self.rescale is None:
            return activate(sums + self.bias, activation)
        return activate_steps(self.rescale(sums.astype(np.int64) + self.bias), activation, output)
