"""Conversions between types: the only operations here that take quantized tensors."""

from collections.abc import Mapping

import numpy as np
import torch

from nnhal.server.drivers.torch.kernel import Binding, Kernel, Lowering


def _cast(op: Binding) -> Kernel:
    dtype = op.outputs[0].dtype
    if dtype.kind == "f" or np.can_cast(op["x"].dtype, dtype):
        return Kernel(lambda x: x, op.stored("x"))
    limits = np.iinfo(dtype)
    # Only float64 holds the limits of int32. NaN, whose cast is undefined, becomes 0.
    return Kernel(lambda x: x.double().nan_to_num().clamp(limits.min, limits.max), op.stored("x"))


def _dequantize(op: Binding) -> Kernel:
    x = op["x"]
    scale, zero_point = x.scale, x.zero_point
    if quant := x.channel_quant:
        trailing = (1,) * (x.rank - 1 - quant.channel_dim)
        scale = op.upload(np.array(quant.scales, np.float32).reshape(-1, *trailing))
    return Kernel(lambda steps: (steps.float() - zero_point) * scale, op.stored("x"))


def _quantize(op: Binding) -> Kernel:
    output = op.outputs[0]
    limits, zero_point = np.iinfo(output.dtype), output.zero_point
    # CUDA divides by a Python number by multiplying with its reciprocal, which moves ties.
    scale = op.upload(np.array([output.scale], np.float32))

    def quantize(x: torch.Tensor) -> torch.Tensor:
        steps = (x / scale).double()
        stored = (steps + steps.sign() * 0.5).trunc() + zero_point
        return stored.nan_to_num(limits.min).clamp(limits.min, limits.max)

    return Kernel(quantize, op.number("x"))


LOWERINGS: Mapping[str, Lowering] = {
    "CAST": _cast,
    "DEQUANTIZE": _dequantize,
    "QUANTIZE": _quantize,
}
