"""One operation by itself, with the inputs that it had in LiteRT and what LiteRT made of them."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from nnhal.client.cases import Case, Expected, Tolerance
from nnhal.client.tflite.convert import Converted, convert
from nnhal.client.tflite.excerpt import Excerpt
from nnhal.client.tflite.graph import Operator, Tensor, TfliteModel
from nnhal.client.tflite.litert import Kernels, LiteRtFailure
from nnhal.client.tflite.oracle import Spread, Trace
from nnhal.client.tflite.subgraphs import CONTROL_FLOW
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array

# Float results that depend on the order in which terms are added.
_SUMMING = [
    "AVERAGE_POOL_2D",
    "BATCH_MATMUL",
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
    "MEAN",
    "RESIZE_BILINEAR",
    "SUM",
    "TRANSPOSE_CONV",
]
_RECURRENT = ("LSTM", "RNN", "SVDF")
_ULPS_OF_TERMS = 4


@dataclass(frozen=True)
class Isolated:
    """`values` has the operation's inputs and LiteRT's outputs, and `tolerances` the outputs'."""

    op: Operator
    converted: Converted
    values: Mapping[int, Array]
    tolerances: Mapping[int, Tolerance]

    def case(self, name: str) -> Case:
        converted = self.converted
        outputs = zip(converted.outputs, converted.carry(self.values, outputs=True), strict=True)
        expected = tuple(Expected.of(values, self.tolerances.get(t.index)) for t, values in outputs)
        inputs = tuple(converted.carry(self.values))
        return Case(name, converted.version, converted.model, inputs, expected)


def isolate(model: TfliteModel, op: Operator, version: Version, known: Trace) -> Isolated:
    """`op`, which must have a HAL form at `version`, with its values in `known`."""
    known = _without_nan(model, op, known)
    draft = Isolated(op, convert(model, [op], version), known.values, {})
    case, tolerances = draft.case(op.name), {}
    for position, tensor in enumerate(draft.converted.outputs):
        tolerance = case.tolerance(position)
        if tensor.dtype.kind == "f" or tensor.is_quantized:
            atol = max(tolerance.atol, _own_error(model, op, tensor, known))
            tolerance = replace(tolerance, atol=atol)
        else:
            tolerance = Tolerance()
        tolerances[tensor.index] = tolerance
    return replace(draft, tolerances=tolerances)


def rerun(model: TfliteModel, op: Operator, inputs: Mapping[int, Array], like: Trace) -> Trace:
    """`op` alone in LiteRT, on the kernels that made `like`. Raises LiteRtError."""
    outputs = Excerpt(model, [op], op.outputs).run(inputs, [like.kernels])
    return Trace({**inputs, **outputs}, like.kernels)


def has_nan(values: Array) -> bool:
    return values.dtype.kind == "f" and bool(np.isnan(values).any())


def _without_nan(model: TfliteModel, op: Operator, known: Trace) -> Trace:
    """The HAL says nothing of NaN, so other inputs are tried where one goes in or comes out."""
    inputs = {index: known.values[index] for index in model.needed_by([op])}
    tried = Trace(inputs | {index: known.values[index] for index in op.outputs}, known.kernels)
    floats = {i: np.nan_to_num(x) for i, x in inputs.items() if x.dtype.kind == "f"}
    for repair in (np.positive, np.abs):
        if any(map(has_nan, tried.values.values())):
            repaired = {index: np.asarray(repair(x)) for index, x in floats.items()}
            tried = rerun(model, op, inputs | repaired, known)
    return tried


def _own_error(model: TfliteModel, op: Operator, output: Tensor, known: Trace) -> float:
    """How far LiteRT's result may be from the true one, where that can pass the case tolerance.

    A float sum errs with the size and number of its terms. The int8 RESIZE_BILINEAR keeps its
    ratio in ten bits, so it drifts by several steps across a large image. Subgraphs
    accumulate rounding as a partition does.
    """
    is_float = output.dtype.kind == "f"
    sums = is_float and (op.name in _SUMMING or op.name.endswith(_RECURRENT))
    drifts = op.name in CONTROL_FLOW or (op.name == "RESIZE_BILINEAR" and output.dtype == np.int8)
    if not sums and not drifts:
        return 0.0
    spread = Spread(model, [op])
    spread.include(known)
    error = 2 * spread.largest[output.index]
    if is_float and op.name in _SUMMING:
        unit = float(np.finfo(output.dtype).eps)
        error = max(error, _ULPS_OF_TERMS * unit * _sum_of_magnitudes(model, op, known))
    return error


def _sum_of_magnitudes(model: TfliteModel, op: Operator, known: Trace) -> float:
    """The largest sum of absolute terms: the operation on absolute values, with no activation."""
    floats = [model.tensors[i] for i in op.reads if model.tensors[i].dtype.kind == "f"]
    constants = [t.holding(np.asarray(np.abs(t.data))) for t in floats if t.data is not None]
    inputs = {t.index: np.asarray(np.abs(known.values[t.index])) for t in floats if t.data is None}
    table = copy(op.table)
    if "fusedActivationFunction" in op.options:
        table.builtinOptions = copy(table.builtinOptions)
        table.builtinOptions.fusedActivationFunction = 0
    excerpt = Excerpt(model.with_tensors(constants), [replace(op, table=table)], op.outputs)
    with suppress(LiteRtFailure):
        (sums,) = excerpt.run({**known.values, **inputs}, [Kernels.DEFAULT]).values()
        return float(np.max(sums, where=np.isfinite(sums), initial=0))
    return 0.0
