"""A case in memory."""

import math
from dataclasses import dataclass, field, replace

from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import Array, Model
from nnhal.common.model.tensor import PartialShape

_FIVE_HALF_ULPS = 5 * 2.0**-10
_FIVE_SINGLE_ULPS = 5 * 2.0**-23
_MOBILENET_STEPS = 3


@dataclass(frozen=True)
class Tolerance:
    """How far an output may be from its expected values.

    An element passes if |actual - expected| <= atol + rtol * |expected|. `bias` and `mse` bound
    the mean error and the mean squared error.
    """

    atol: float = 0.0
    rtol: float = 0.0
    bias: float = math.inf
    mse: float = math.inf


@dataclass(frozen=True, eq=False)
class Expected:
    """One expected output. `values` is flat if `shape` has unknown extents.

    `margins` has, for each of `values`, an error that is allowed even beyond the tolerance. An
    element whose margin is infinite is not judged.
    """

    values: Array
    shape: PartialShape
    ignored: bool = False
    tolerance: Tolerance | None = None
    margins: Array | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, values: Array, tolerance: Tolerance | None = None) -> "Expected":
        return cls(values, values.shape, tolerance=tolerance)


@dataclass(frozen=True, eq=False)
class Case:
    """A model, one set of inputs (None is an omitted one), and what must come out."""

    name: str
    version: Version
    model: Model
    inputs: tuple[Array | None, ...]
    outputs: tuple[Expected, ...]
    expect_failure: bool = False
    multinomial_tolerance: float | None = None
    source: str = field(default="", repr=False)

    def tolerance(self, position: int) -> Tolerance:
        """Returns the tolerance of output `position`: its own, or else that of its type."""
        if own := self.outputs[position].tolerance:
            return own
        kind = self.model.operands[self.model.output_indexes[position]].type
        if kind.dtype.kind != "f":
            return Tolerance(atol=1 if kind.is_quantized else 0)
        if kind.dtype.itemsize == 2 or has_half_precision(self.model):
            return Tolerance(_FIVE_HALF_ULPS, _FIVE_HALF_ULPS)
        return Tolerance(1e-5, 1e-5)


def with_android_tolerances(case: Case) -> Case:
    """Returns `case` with the tolerances that Android's test harness gives a vector of its name.

    Those differ from the defaults in float32's relative term, and for a quantized MobileNet. An
    output keeps a tolerance of its own, and int32 stays exact.
    """
    outputs = []
    for index, expected in zip(case.model.output_indexes, case.outputs, strict=True):
        kind, tolerance = case.model.operands[index].type, None
        if kind is OperandType.TENSOR_FLOAT32 and not has_half_precision(case.model):
            tolerance = Tolerance(1e-5, _FIVE_SINGLE_ULPS)
        elif kind.is_quantized and kind.dtype.itemsize == 1 and "mobilenet" in case.name:
            tolerance = Tolerance(_MOBILENET_STEPS)
        outputs.append(replace(expected, tolerance=expected.tolerance or tolerance))
    return replace(case, outputs=tuple(outputs))


def has_half_precision(model: Model) -> bool:
    """Returns whether any float32 result of the model may be only as precise as float16."""
    graphs = (model, *model.referenced)
    types = {operand.type for graph in graphs for operand in graph.operands}
    return model.relaxed or OperandType.TENSOR_FLOAT16 in types
