"""The fused activation that many operations apply to their result."""

import numpy as np

from nnhal.common.model.enums import FusedActivationFunc
from nnhal.common.model.graph import Array
from nnhal.common.model.quantization import quantize
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.signature import scalar

ACTIVATION = scalar("activation", default=FusedActivationFunc.NONE, choices=FusedActivationFunc)

_BOUNDS: dict[int, tuple[float, float]] = {
    FusedActivationFunc.NONE: (-np.inf, np.inf),
    FusedActivationFunc.RELU: (0.0, np.inf),
    FusedActivationFunc.RELU1: (-1.0, 1.0),
    FusedActivationFunc.RELU6: (0.0, 6.0),
}


def activation_bounds(activation: int) -> tuple[float, float]:
    """Returns the lowest and highest real value that a fused activation lets through."""
    return _BOUNDS[activation]


def activate(values: Array, activation: int, out: Array | None = None) -> Array:
    """Applies the activation to real values. One that changes them writes to `out`, if given."""
    if not activation:
        return values
    return values.clip(*_BOUNDS[activation], out=out)


def stored_bounds(activation: int, output: Tensor) -> tuple[int, int]:
    """Returns the lowest and highest stored value of a quantized output after the activation."""
    bounds = np.array(_BOUNDS[activation], np.float32)
    low, high = quantize(bounds, output.scale, output.zero_point, output.dtype).tolist()
    return low, high


def activate_steps(steps: Array, activation: int, output: Tensor) -> Array:
    """Adds a quantized output's zero point to whole `steps`, and applies the activation."""
    return (steps + output.zero_point).clip(*stored_bounds(activation, output)).astype(output.dtype)
