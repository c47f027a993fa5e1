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
    low, high = (
        (_FINITE if finite else _FINITE * np.inf).clip(*activation_bounds(activation)).tolist()
    )
    return lambda values: values.clamp_(low, high)


def _computes(formula: _Formula, *names: str) -> Lowering:
    return lambda op: Kernel(formula, *map(op.number, names))


def _exact(formula: _Formula, *names: str) -> Lowering:
    """Lowers a formula that never rounds, and so need not widen float16."""
    return lambda op: Kernel(formula, *map(op.stored, names))


def _arithmetic(on_reals: _Formula, on_integers: _Formula, finite: bool = True) -> Lowering:
    def lower(op: Binding) -> Kernel:
        inputs = op.number("x"), op.number("y")
        if op["x"].dtype.kind != "f":
            return Kernel(on_integers, *inputs)
        finish = activation_of(op, finite)
        return Kernel(lambda x, y: finish(on_reals(x, y)), *inputs)

    return lower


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


LOWERINGS: Mapping[str, Lowering] = {
    "ADD": _arithmetic(torch.add, torch.add, finite=False),
    "SUB": _arithmetic(torch.sub, torch.sub),
    "MUL": _arithmetic(torch.mul, torch.mul),
    "DIV": _arithmetic(torch.div, _floor_divide),
    "POW": _computes(torch.pow, "x", "y"),
    "MAXIMUM": _exact(torch.maximum, "x", "y"),
    "MINIMUM": _exact(torch.minimum, "x", "y"),
    "ABS": _exact(torch.abs, "x"),
    "NEG": _exact(torch.neg, "x"),
    "FLOOR": _exact(torch.floor, "x"),
    "EXP": _computes(torch.exp, "x"),
    "LOG": _computes(torch.log, "x"),
    "SQRT": _computes(torch.sqrt, "x"),
    "RSQRT": _computes(torch.rsqrt, "x"),
    "SIN": _computes(torch.sin, "x"),
    "RELU": _exact(torch.relu, "x"),
    "RELU1": _exact(lambda x: x.clamp(-1, 1), "x"),
    "RELU6": _exact(lambda x: x.clamp(0, 6), "x"),
    "LOGISTIC": _computes(torch.sigmoid, "x"),
    "TANH": _computes(torch.tanh, "x"),
    "HARD_SWISH": _computes(lambda x: x * torch.nn.functional.hardsigmoid(x), "x"),
    "ELU": _elu,
    "PRELU": _computes(lambda x, alpha: torch.where(x >= 0, x, x * alpha), "x", "alpha"),
    "EQUAL": _exact(torch.eq, "x", "y"),
    "NOT_EQUAL": _exact(torch.ne, "x", "y"),
    "GREATER": _exact(torch.gt, "x", "y"),
    "GREATER_EQUAL": _exact(torch.ge, "x", "y"),
    "LESS": _exact(torch.lt, "x", "y"),
    "LESS_EQUAL": _exact(torch.le, "x", "y"),
    "LOGICAL_AND": _exact(torch.logical_and, "x", "y"),
    "LOGICAL_OR": _exact(torch.logical_or, "x", "y"),
    "LOGICAL_NOT": _exact(torch.logical_not, "x"),
    "SELECT": _exact(torch.where, "condition", "x", "y"),
}
