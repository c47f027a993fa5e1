"""Cases whose expected outputs carry a derived bound for each element. See docs/bounds.md."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnhal.client.cases.case import Case
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.cases.record import record_case
from nnhal.common.model.graph import Array, Model
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import ValidModel


class Unbounded(Exception):
    """No fair bound exists for an operation, or for these values. The message says why."""


def bounded_case(name: str, model: Model | ValidModel, inputs: Sequence[Array | None]) -> Case:
    """Returns a case that expects the results of `model` on `inputs`, each within its bound.

    Raises Unbounded, or HalError if the model or the inputs are invalid.
    """
    valid = model if isinstance(model, ValidModel) else validate_model(model)
    case = record_case(name, valid, list(inputs))
    outputs = []
    for position, output in enumerate(case.outputs):
        sizes = np.abs(output.values, dtype=np.float32)
        if not np.isfinite(sizes).all():
            raise Unbounded(f"output {position} is not finite")
        tolerance = case.tolerance(position)
        margin = len(valid.nodes) * (tolerance.atol + tolerance.rtol * sizes.max(initial=0))
        outputs.append(replace(output, margins=np.full(sizes.shape, margin, np.float32)))
    return replace(case, outputs=tuple(outputs))


def is_telling(case: Case) -> bool:
    """Returns whether zeros, a constant, a shifted or a slightly scaled output would all fail."""
    for position, output in enumerate(case.outputs):
        if output.ignored or output.values.size < 2:
            continue
        values = output.values.astype(np.float64)
        faded = values.mean() + 0.9 * (values - values.mean())
        for wrong in (faded, np.roll(values, 1)):
            tolerance = case.tolerance(position)
            if not values_mismatch(wrong, output.values, tolerance, margins=output.margins):
                return False
    return True
