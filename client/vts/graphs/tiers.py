"""How close a device must come to the reference: the tiers of Android's random-graph tests."""

from enum import Enum

from nnhal.client.cases import Tolerance
from nnhal.common.model.graph import AnyOperandType

EXACT = Tolerance()


class Tier(Enum):
    """Bias, MSE and atol for float32, for float16 and for quantized values."""

    STRICT = (1e-7, 1e-10, 1e-6), (1e-4, 1e-8, 1e-3), (0.1, 0.1, 1)
    MEDIUM = (1e-6, 1e-8, 1e-5), (1e-3, 1e-5, 1e-2), (1.2, 1.2, 2)
    RELAXED = (3e-5, 1e-6, 1e-3), (5e-3, 1e-3, 1), (1.5, 1.5, 10)
    CONVOLUTION = (4e-4, 1e-5, 2e-2), (5e-2, 1e-2, 1), (1.5, 1.5, 10)
    SMALL_GRAPH = (4e-4, 1e-5, 1e-2), (5e-2, 1e-2, 1), (2, 2, 12)
    LARGE_GRAPH = (1e-2, 1e-4, 1e-1), (1e-1, 5e-2, 1), (2, 2, 12)

    def tolerance(self, kind: AnyOperandType, relaxed: bool) -> Tolerance:
        """Returns the tolerance for a type. Unlike on Android, integers must be exact."""
        single, half, quantized = self.value
        if kind.is_quantized:
            bias, mse, atol = quantized
            return Tolerance(atol, 0, bias, mse)
        if kind.dtype.kind != "f":
            return EXACT
        bias, mse, atol = half if is_half(kind, relaxed) else single
        return Tolerance(atol, atol, bias, mse)


def is_half(kind: AnyOperandType, relaxed: bool) -> bool:
    """Returns whether a device may hold values of this type as float16."""
    return kind.dtype.kind == "f" and (relaxed or kind.dtype.itemsize == 2)
