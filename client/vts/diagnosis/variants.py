"""Specimens that differ from a failing one in a single respect."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from nnhal.client.vts.diagnosis.edits import (
    axis_groups,
    data_tensors,
    is_fair,
    parameters,
    requantized,
    resized,
)
from nnhal.client.vts.diagnosis.specimen import Specimen, changed, specimen_of
from nnhal.client.vts.sweep import Row, model_of, neighbours, space_of
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.errors import HalError
from nnhal.common.model.quantization import as_float32
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import ACTIVATION

# The numbers of these properties are codes, and not amounts.
_CODES = ("rank", "axis", "mask", "value")
# A variant may have this many values, or else as many times those of its origin as the second.
_ROOM, _GROWTH = 40_000, 2.1
_FACTORS = (1 / 256, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4)
# So that a value lies just beyond a power of two, or just short of it.
_HAIR = 1.02


def specimen_of_row(row: Row, seed: int) -> Specimen | None:
    try:
        return specimen_of(*model_of(row, seed))
    except (HalError, ValueError):  # A recipe promises nothing for a value that is not declared.
        return None


def nearby_rows(row: Row) -> Iterator[Row]:
    """Yields each row with one other value: a declared one, or an amount near the row's own."""
    space = space_of(row.op)
    for name, own in row.values.items():
        yield from neighbours(row, name)
        declared = space.properties[name].values
        is_amount = all(isinstance(value, int) for value in space.properties[name].common)
        if is_amount and isinstance(own, int) and not any(code in name for code in _CODES):
            for amount in sorted({1, 2, own // 2, own - 1, own + 1, own + 2, 2 * own}):
                values = {**row.values, name: amount}
                if amount > 0 and amount not in (own, *declared) and space.allows(values):
                    yield Row(row.op, values)


def operand_variants(specimen: Specimen) -> Iterator[Specimen]:
    """Yields it with one other extent, parameter, lifetime or zero point."""
    for each in _with_other_operands(specimen) if not specimen.model.referenced else ():
        if each and is_fair(each, specimen):
            yield each


def scaled_variants(specimen: Specimen) -> Iterator[Specimen]:
    """Yields it with one tensor's values, or its scale, beside a nearby power of two."""
    first, *_ = tensors = _scalable(specimen)
    for tensor in tensors:
        sizes = (
            [float(np.abs(tensor.real).max())] if tensor.dtype.kind == "f" or tensor.scale else []
        )
        sizes += [tensor.scale / first.scale] if tensor.scale and first.scale else []
        for size in (each for each in sizes if 0 < each < math.inf):
            power = 2.0 ** math.floor(math.log2(size))
            factors = (power * f * hair / size for f in _FACTORS for hair in (_HAIR, 1 / _HAIR))
            yield from _scaled(specimen, tensor, factors)


def scaled_by(specimen: Specimen, factor: float) -> Iterator[Specimen]:
    """Yields it with one tensor's values, or its scale, multiplied or divided by `factor`."""
    for tensor in _scalable(specimen):
        if tensor.dtype.kind == "f" or tensor.scale:
            yield from _scaled(specimen, tensor, (factor, 1 / factor))


def _scalable(specimen: Specimen) -> list[Tensor]:
    outputs = [specimen.tensors[index] for index in specimen.model.output_indexes]
    return [*(data_tensors(specimen) or outputs), *(t for t in outputs if t.is_quantized)]


def _scaled(specimen: Specimen, tensor: Tensor, factors: Iterable[float]) -> Iterator[Specimen]:
    for factor in factors:
        with np.errstate(all="ignore"):
            scaled = (
                changed(tensor, scale=as_float32(tensor.scale * factor))
                if tensor.scale
                else changed(tensor, tensor.data * factor)
            )
        if found := requantized(specimen, [scaled]):
            yield found


def with_smaller_products(specimen: Specimen) -> Specimen | None:
    """Returns a quantized layer with about the same real weights, in a quarter of the steps."""
    by_name = {p.name: specimen.tensors[at] for p, at in specimen.nodes[0].bound()}
    weights, bias = by_name.get("filter") or by_name.get("weights"), by_name.get("bias")
    if not (weights and bias and bias.dtype == np.int32):
        return None
    centre = 128 * (weights.dtype.kind == "u")
    if quant := weights.channel_quant:
        quant = replace(quant, scales=tuple(4 * scale for scale in quant.scales))
    coarse = changed(
        weights,
        (weights.data.astype(int) - centre) // 4 + centre,
        scale=4 * weights.scale,
        zero_point=(weights.zero_point - centre) // 4 + centre,
        channel_quant=quant,
    )
    return requantized(specimen, [coarse, changed(bias, bias.data // 4)])


def _with_other_operands(specimen: Specimen) -> Iterator[Specimen | None]:
    room = max(_ROOM / specimen.size, _GROWTH)
    for axes in axis_groups(specimen):
        old = axes.extent
        power = 1 << old.bit_length() - 1
        near = {old * 3 // 4, old - 1, old + 1, old + 2, old + 4, 2 * old}
        lengths = {1, 2, 3, 4, 5, 8, 16, power // 2 + 1, power, power + 1, 2 * power + 1, *near}
        misses = 0
        for length in sorted(lengths - {0, old}, key=lambda length: abs(length - old)):
            if length <= old * room and misses < 4:
                yield (found := resized(specimen, axes, range(length)))
                misses = 0 if found else misses + 1
    for param, tensor in parameters(specimen):
        if param is not ACTIVATION and tensor.size <= 8:
            for place in range(tensor.size):
                old = int(tensor.data.flat[place])
                for number in {0, 1, 2, old - 1, old + 1} - {old, -1}:
                    values = tensor.data.copy()
                    values.flat[place] = number
                    yield specimen.edited([changed(tensor, values)])
    for tensor in specimen.given:
        is_constant = tensor.operand.lifetime.is_constant
        lifetime = OperandLifeTime.MODEL_INPUT if is_constant else OperandLifeTime.CONSTANT_COPY
        yield specimen.edited([changed(tensor, lifetime=lifetime)])
    for tensor in specimen.tensors:
        for zero_point in _other_zero_points(tensor):
            yield requantized(specimen, [changed(tensor, zero_point=zero_point)])


def _other_zero_points(tensor: Tensor) -> list[int]:
    if "QUANT8_ASYMM" not in tensor.type.name or not tensor.has_data:
        return []
    limits, own = np.iinfo(tensor.dtype), tensor.zero_point
    return sorted(n for n in {-1, 0, 1, 127, 128, own + 1} - {own} if limits.min <= n <= limits.max)
