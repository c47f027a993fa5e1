"""Making one model of several that differ only in sizes and in the values of constants."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.vts.graphs.steps import Unfit, demand
from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import Array, Model, Operand
from nnhal.common.model.tensor import Tensor
from nnhal.common.validation.models import validate_model


def differ(first: object, second: object) -> bool:
    """Returns whether two arguments of an operation, tensors or numbers, have other values."""
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return not np.array_equal(first.data, second.data)
    return first != second


def outline(model: Model) -> Model:
    """Returns what models must have in common to become one: all but values and extents."""
    operands = [replace(o, dimensions=(0,) * len(o.dimensions), value=None) for o in model.operands]
    for index, operand in enumerate(operands):
        if operand.lifetime.is_constant:
            operands[index] = replace(operand, lifetime=OperandLifeTime.CONSTANT_COPY)
    return replace(model, operands=tuple(operands))


def on_one_model(cases: Sequence[Case], version: Version) -> list[Case]:
    """Returns the cases as requests to one model, which needs at most `version`. Raises Unfit.

    A constant in which they differ becomes an input, and an extent becomes unknown.
    """
    first, common = cases[0].model, outline(cases[0].model)
    demand(all(outline(case.model) == common for case in cases), "the models have other operands")
    operands = tuple(map(_opened, zip(*(case.model.operands for case in cases), strict=True)))
    fed = [at for at, o in enumerate(operands) if o.lifetime is not first.operands[at].lifetime]
    model = replace(first, operands=operands, input_indexes=(*first.input_indexes, *fed))
    if model != first:
        try:
            demand(validate_model(model).version <= version, "the version")
        except InvalidModel as error:
            raise Unfit(str(error)) from None

    def values(case: Case) -> list[Array]:
        return [Tensor.declared(index, case.model.operands[index]).data for index in fed]

    return [replace(c, model=model, inputs=(*c.inputs, *values(c))) for c in cases]


def _opened(operands: Sequence[Operand]) -> Operand:
    first = operands[0]
    columns = zip(*(operand.dimensions for operand in operands), strict=True)
    dimensions = tuple(extents[0] if len(set(extents)) == 1 else 0 for extents in columns)
    is_same = dimensions == first.dimensions and all(o.value == first.value for o in operands)
    if first.lifetime.is_constant and not is_same:
        first = replace(first, lifetime=OperandLifeTime.MODEL_INPUT, value=None)
    return replace(first, dimensions=dimensions)
