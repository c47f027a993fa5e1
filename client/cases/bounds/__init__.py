"""Cases whose expected outputs carry a derived bound for each element. See docs/bounds.md."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnhal.client.cases.bounds.estimate import HALF, SINGLE, Estimate, Unbounded, to_stored
from nnhal.client.cases.bounds.propagation import propagate
from nnhal.client.cases.case import Case, Expected, Tolerance, has_half_precision
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.cases.record import fit_inputs, record_case
from nnhal.common.model.graph import Array, Model
from nnhal.common.model.tensor import Tensor
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import ValidModel

__all__ = ["Unbounded", "bounded_case", "is_telling"]

# More than float32 loses of a margin, and float64 of a step that is made real and stored again.
_NOISE = 1e-6
# Of the bound of Winograd's method: over 1.5 times the deviation in a whole tile.
_USUAL_SHARE = 1 / 16


def bounded_case(name: str, model: Model | ValidModel, inputs: Sequence[Array | None]) -> Case:
    """Returns a case that expects the results of `model` on `inputs`, each within its bound.

    Raises Unbounded, or HalError if the model or the inputs are invalid.
    """
    valid = model if isinstance(model, ValidModel) else validate_model(model)
    arrays = fit_inputs(valid, list(inputs))
    with np.errstate(all="ignore"):
        given = [
            None if array is None else Estimate.of(tensor.holding(array))
            for tensor, array in zip(valid.inputs, arrays, strict=True)
        ]
        results = list(zip(valid.outputs, propagate(valid, given), strict=True))
        case = record_case(name, valid, arrays, [to_stored(t, e.values) for t, e in results])
        outputs = [
            _with_margins(expected, tensor, estimate, valid.model)
            for expected, (tensor, estimate) in zip(case.outputs, results, strict=True)
        ]
    margins = [o.margins for o in outputs if o.margins is not None and o.margins.size]
    if margins and not any(np.isfinite(each).any() for each in margins):
        raise Unbounded("every result is undefined, out of range or in doubt")
    return replace(case, outputs=tuple(outputs))


def _with_margins(expected: Expected, tensor: Tensor, estimate: Estimate, model: Model) -> Expected:
    """Adds the margins that admit every stored value which the estimate allows."""
    if tensor.dtype.kind == "f":
        # A flushed result is on the very edge, and rounding the margin must not exclude it.
        margins = (estimate.errors + np.abs(expected.values - estimate.values)) * (1 + _NOISE)
        precision = HALF if has_half_precision(model) else SINGLE
        tolerance = Tolerance(precision.atol, precision.rtol)
        if estimate.rare is not None:
            floor = precision.tolerance(expected.values.astype(np.float64))
            tolerance = replace(tolerance, mse=_mse_limit(expected, margins, estimate.rare, floor))
    else:
        step = tensor.scale if tensor.is_quantized else 1
        offsets = estimate.values / step + tensor.zero_point * tensor.is_quantized - expected.values
        margins = np.floor(estimate.errors / step + np.abs(offsets) + _NOISE)
        tolerance = Tolerance(atol=int(tensor.is_quantized))
        if tensor.dtype.kind == "b":
            margins = np.where(margins, np.inf, 0)
    margins = np.where(np.isnan(margins), np.inf, margins).astype(np.float32)
    return replace(expected, tolerance=tolerance, margins=margins)


def _mse_limit(expected: Expected, margins: Array, rare: Array, floor: Array) -> float:
    """Returns the largest legal mean squared error, if few elements need the `rare` part."""
    if not (count := np.count_nonzero(judged := np.isfinite(margins))):
        return math.inf
    share = min(_USUAL_SHARE * (1 + 8 / math.sqrt(count)), 1)  # A mean of few errors varies more.
    # An activation may have left less of a margin than `rare`.
    usual = np.maximum(np.maximum(margins - (1 - share) * rare, share * margins), floor)
    return float(np.square(usual / np.maximum(1, np.abs(expected.values)))[judged].mean())


def is_telling(case: Case) -> bool:
    """Returns whether zeros, a constant, a shifted or a slightly scaled output would all fail."""
    for position, output in enumerate(case.outputs):
        if output.ignored or output.values.size < 2:
            continue
        operand = case.model.operands[case.model.output_indexes[position]]
        values, tolerance = output.values.astype(np.float64), case.tolerance(position)
        scaled = values - 0.1 * (values - operand.zero_point)
        for wrong in (scaled, (values + values.mean()) / 2, np.roll(values, 1)):
            if not values_mismatch(wrong, output.values, tolerance, margins=output.margins):
                return False
    return True
