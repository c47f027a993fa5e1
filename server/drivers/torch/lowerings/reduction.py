"""Reductions, normalizations and rankings. Long sums are float64, to stay within tolerance."""

from collections.abc import Callable, Mapping

import torch

from nnhal.common.runtime import around
from nnhal.server.drivers.torch.kernel import Binding, Kernel, Lowering
from nnhal.server.drivers.torch.lowerings.geometry import padded

_Along = Callable[[torch.Tensor, int], torch.Tensor]
_SMALLEST_NORM = 1e-6


def _reduce(op: Binding, reduce: Callable[[torch.Tensor, list[int]], torch.Tensor]) -> Kernel:
    axes, shape = sorted({axis % op["x"].rank for axis in op["axes"].data.tolist()}), op.shape
    return Kernel(lambda x: reduce(x, axes).reshape(shape), op.stored("x"))


def _product(x: torch.Tensor, axes: list[int]) -> torch.Tensor:
    """Multiplies along `axes`. A factor of 0 gives 0, even beside an infinity."""
    factors = x.movedim(axes, list(range(len(axes)))).flatten(0, len(axes) - 1)
    return factors.double().prod(0).masked_fill((factors == 0).any(0), 0)


def _position(op: Binding, find: _Along) -> Kernel:
    view, shape = around(op["x"].shape, op["axis"]), op.shape
    return Kernel(lambda x: find(x.reshape(view), 1).reshape(shape), op.stored("x"))


def _top_k(op: Binding) -> Kernel:
    k, size, shape = op["k"], op["x"].shape[-1], op.shape

    def top_k(x: torch.Tensor) -> list[torch.Tensor]:
        # torch.topk orders ties as it likes, and the HAL puts the higher index first.
        ranked = x.reshape(-1, size).sort(dim=1, stable=True)
        return [part[:, size - k :].flip(1).reshape(shape) for part in ranked]

    return Kernel(top_k, op.number("x"))


def _on_rows(op: Binding, function: Callable[[torch.Tensor], torch.Tensor]) -> Kernel:
    """Applies `function` to x with `axis` last, where PyTorch's float32 sums are most accurate."""
    view, shape = around(op.shape, op["axis"]), op.shape
    return Kernel(lambda x: function(x.reshape(view).mT).mT.reshape(shape), op.number("x"))


def _exponential(op: Binding, normalize: _Along) -> Kernel:
    if (beta := op["beta"]) == 1:
        return _on_rows(op, lambda x: normalize(x, -1))
    # The peak goes first, or the product could overflow and would lose small differences.
    return _on_rows(op, lambda x: normalize((x - x.amax(-1, keepdim=True)) * beta, -1))


def _unit_length(x: torch.Tensor) -> torch.Tensor:
    squares = x.square().sum(-1, keepdim=True, dtype=torch.float64)
    return x / squares.float().sqrt().clamp(min=_SMALLEST_NORM)


def _local_response(op: Binding) -> Kernel:
    radius = min(op["radius"], op.shape[op["axis"]] - 1)
    bias, alpha, beta = (float(op[name]) for name in ("bias", "alpha", "beta"))

    def normalize(x: torch.Tensor) -> torch.Tensor:
        windows = padded(x.square().double(), [(radius, radius)]).unfold(-1, 2 * radius + 1, 1)
        return x * (windows.sum(-1).float() * alpha + bias).pow(-beta)

    return _on_rows(op, normalize)


def _instance_normalization(op: Binding) -> Kernel:
    axes = (2, 3) if op["nchw"] else (1, 2)
    gamma, beta, epsilon = (float(op[name]) for name in ("gamma", "beta", "epsilon"))

    def mean(x: torch.Tensor) -> torch.Tensor:
        return x.mean(axes, keepdim=True, dtype=torch.float64).float()

    def normalize(x: torch.Tensor) -> torch.Tensor:
        centred = x - mean(x)
        return centred * ((mean(centred.square()) + epsilon).rsqrt() * gamma) + beta

    return Kernel(normalize, op.number("x"))


LOWERINGS: Mapping[str, Lowering] = {
    "MEAN": lambda op: _reduce(op, lambda x, axes: x.mean(axes, dtype=torch.float64)),
    "REDUCE_SUM": lambda op: _reduce(op, lambda x, axes: x.sum(axes, dtype=torch.float64)),
    "REDUCE_PROD": lambda op: _reduce(op, _product),
    "REDUCE_MAX": lambda op: _reduce(op, torch.amax),
    "REDUCE_MIN": lambda op: _reduce(op, torch.amin),
    "REDUCE_ALL": lambda op: _reduce(op, lambda x, axes: x.all(tuple(axes))),
    "REDUCE_ANY": lambda op: _reduce(op, lambda x, axes: x.any(tuple(axes))),
    "ARGMAX": lambda op: _position(op, torch.argmax),
    "ARGMIN": lambda op: _position(op, torch.argmin),
    "TOPK_V2": _top_k,
    "SOFTMAX": lambda op: _exponential(op, torch.softmax),
    "LOG_SOFTMAX": lambda op: _exponential(op, torch.log_softmax),
    "L2_NORMALIZATION": lambda op: _on_rows(op, _unit_length),
    "LOCAL_RESPONSE_NORMALIZATION": _local_response,
    "INSTANCE_NORMALIZATION": _instance_normalization,
}
