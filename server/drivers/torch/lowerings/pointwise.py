"""Operations that compute each element from the elements in the same place."""

from collections.abc import Callable, Mapping

import numpy as np
import torch

from nnhal.common import FusedActivationFunc
from nnhal.common.runtime import activation_bounds
from nnhal.server.drivers.torch.kernel import Binding, Kernel, Lowering, Transform

_Formula = Callable[..., torch.Tensor]
_FINITE = np.array([np.finfo(np.float32).min, np.finfo(np.float32).max])


def activation_of(op: Binding, finite: bool = True) -> Transform:
    """Returns the fused activation, which works in place. With `finite`, even NONE clamps."""
    activation = op["activation"]
    if activation == FusedActivationFunc.NONE and not finite:
        return lambda values: values
    widest = _FINITE if finite else _FINITE * np.inf
    low, high = widest.clip(*activation_bounds(activation)).tolist()
    return lambda values: values.clamp_(low, high)


def _computes(formula: _Formula) -> Lowering:
    """Lowers a formula of all the operation's inputs, in order."""
    return lambda op: Kernel(formula, *(op.number(p.name) for p in op.node.input_params))


def _exact(formula: _Formula) -> Lowering:
    """Lowers a formula that never rounds, and so need not widen float16."""
    return lambda op: Kernel(formula, *(op.stored(p.name) for p in op.node.input_params))


def _arithmetic(op: Binding, on_reals: _Formula, on_integers: _Formula | None = None) -> Kernel:
    inputs = op.number("x"), op.number("y")
    if op["x"].dtype.kind != "f":
        return Kernel(on_integers or on_reals, *inputs)
    finish = activation_of(op, finite=op.node.type.name != "ADD")
    return Kernel(lambda x, y: finish(on_reals(x, y)), *inputs)


def _floor_divide(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    # A divisor of 0 is an error to PyTorch, and in 32 bits the lowest value over -1 may trap.
    by_zero = y == 0
    quotient = torch.div(x.long(), y.long().masked_fill(by_zero, 1), rounding_mode="floor")
    return quotient.masked_fill(by_zero, 0)


def _elu(op: Binding) -> Kernel:
    alpha: float = op["alpha"]

    def elu(x: torch.Tensor) -> torch.Tensor:
        # An alpha of 0 times an exponential that overflowed is NaN, and must count as 0.
        scaled = torch.expm1(x) * alpha
        return x.clamp(min=0) + scaled.masked_fill(~(scaled < 0), 0)

    return Kernel(elu, op.number("x"))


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


# The only operations that take quantized tensors.
CONVERSIONS = {"CAST": _cast, "DEQUANTIZE": _dequantize, "QUANTIZE": _quantize}


# PyTorch has a function of the same name for each of these.
_COMPUTED = "EXP LOG POW RSQRT SIN SQRT TANH"
_EXACT = (
    "ABS FLOOR MAXIMUM MINIMUM NEG RELU LOGICAL_AND LOGICAL_NOT LOGICAL_OR "
    "GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
)
LOWERINGS: Mapping[str, Lowering] = {
    **{name: _computes(getattr(torch, name.lower())) for name in _COMPUTED.split()},
    **{name: _exact(getattr(torch, name.lower())) for name in _EXACT.split()},
    **CONVERSIONS,
    "ADD": lambda op: _arithmetic(op, torch.add),
    "SUB": lambda op: _arithmetic(op, torch.sub),
    "MUL": lambda op: _arithmetic(op, torch.mul),
    "DIV": lambda op: _arithmetic(op, torch.div, _floor_divide),
    "RELU1": _exact(lambda x: x.clamp(-1, 1)),
    "RELU6": _exact(lambda x: x.clamp(0, 6)),
    "LOGISTIC": _computes(torch.sigmoid),
    "HARD_SWISH": _computes(lambda x: x * torch.nn.functional.hardsigmoid(x)),
    "ELU": _elu,
    "PRELU": _computes(lambda x, alpha: torch.where(x >= 0, x, x * alpha)),
    "EQUAL": _exact(torch.eq),
    "SELECT": _exact(torch.where),
}
