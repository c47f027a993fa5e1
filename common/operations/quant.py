"""How an operation declares the scale and zeroPoint that it requires of an operand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from nnhal.common.model.graph import Operand
from nnhal.common.model.quantization import as_float32
from nnhal.common.operations.aliases import Q8_SIGNED


@dataclass(frozen=True)
class Quant:
    """The scale and zeroPoint that an operation requires of one of its operands.

    `of` takes the operands by name, and returns None where the rule does not apply.
    """

    text: str
    of: Callable[[Mapping[str, Operand]], tuple[float, int] | None]
    rtol: float = 0.0


def same_as(name: str) -> Quant:
    """Requires the scale and zeroPoint of the operand `name`, if that is quantized."""

    def of(operands: Mapping[str, Operand]) -> tuple[float, int] | None:
        source = operands[name]
        return (source.scale, source.zero_point) if source.type.is_quantized else None

    return Quant(f"those of {name}", of)


def fixed(scale: float, zero_point: int, when: str = "x") -> Quant:
    """Requires this scale and zeroPoint, if the operand named `when` is quantized."""

    def of(operands: Mapping[str, Operand]) -> tuple[float, int] | None:
        return (as_float32(scale), zero_point) if operands[when].type.is_quantized else None

    return Quant(f"{scale:.9g} and {zero_point}", of)


def fixed_or_signed(scale: float, zero_point: int) -> Quant:
    """Requires a fixed quantization, whose zeroPoint is 128 lower if x is signed."""
    unsigned, signed = fixed(scale, zero_point), fixed(scale, zero_point - 128)

    def of(operands: Mapping[str, Operand]) -> tuple[float, int] | None:
        return (signed if operands["x"].type is Q8_SIGNED else unsigned).of(operands)

    return Quant(f"{unsigned.text} ({zero_point - 128} if signed)", of)


def product_of(first: str, second: str) -> Quant:
    """Requires a bias's scale to be the product of two others: 0 with a per-channel filter."""

    def of(operands: Mapping[str, Operand]) -> tuple[float, int] | None:
        a, b = operands[first], operands[second]
        return (as_float32(a.scale * b.scale), 0) if a.type.is_quantized else None

    return Quant(f"the scale of {first} times that of {second}, and 0", of, rtol=1e-6)
