"""Working out an IF or a WHILE, whose subgraphs fix the types and shapes of its operands."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from nnhal.client.builder.draft import Draft
from nnhal.client.builder.operands import (
    constant_operand,
    dimensions_of,
    extension_bytes,
    operand_type,
    quantized,
)
from nnhal.client.builder.shapes import first_trials
from nnhal.client.builder.values import Spec, Value
from nnhal.client.library.arrays import as_stored
from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.graph import Model, Operand, Operation
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.op import Op, RuleViolation, require
from nnhal.common.operations.signature import Param
from nnhal.common.validation.binding import bind
from nnhal.common.validation.inference import check_late
from nnhal.common.validation.operand_rules import operand_fault
from nnhal.common.validation.subgraphs import MAX_NESTING, nesting, relinked, subgraph_operand
from nnhal.common.validation.valid_model import ValidModel

_TEMPORARY = OperandLifeTime.TEMPORARY_VARIABLE


def runs_subgraphs(op: type[Op]) -> bool:
    return op.code in (OperationType.IF, OperationType.WHILE)


def draft_control_flow(
    number: int,
    op: type[Op],
    given: Mapping[str, Any],
    specs: Sequence[Spec] | None,
    referenced: dict[Model, int],
) -> tuple[Draft, list[tuple[Param, Any]]]:
    """Returns the draft of an IF or WHILE, and its inputs. Raises RuleViolation or InvalidModel.

    `given` has the subgraphs as ValidModels. They, and theirs, are added to `referenced`.
    """
    *leading, passed = op.inputs[0].params
    # The else branch, or the body: it takes every value, and gives every output.
    pattern: ValidModel = given[leading[-1].name]
    inputs: list[tuple[Param, Any]] = []
    named: dict[int, ValidModel] = {}
    for param in leading:
        value = given[param.name]
        if param.is_subgraph:
            index = _include(param, value, referenced)
            named[index] = value
            value = subgraph_operand(index)
        elif not isinstance(value, Value):
            value = _constant(param, value, Operand(OperandType.TENSOR_BOOL8, (1,), _TEMPORARY))
        inputs.append((param, value))
    values, count = given[passed.name], len(pattern.inputs)
    require(
        isinstance(values, list | tuple) and len(values) == count,
        passed.name,
        f"must be a list of {count}, one for each input of {leading[-1].name}",
    )
    for value, taken in zip(values, pattern.inputs, strict=True):
        is_value = isinstance(value, Value)
        inputs.append((passed, value if is_value else _constant(passed, value, taken.operand)))
    operands = [v._tensor.operand if isinstance(v, Value) else v for _, v in inputs]
    operands += _outputs(pattern, specs)
    tensors = [Tensor.declared(index, operand) for index, operand in enumerate(operands)]
    indexes = tuple(range(len(tensors)))
    operation = Operation(op.code, indexes[: len(inputs)], indexes[len(inputs) :])
    node = bind(number, operation, op, tensors, named)
    try:
        check_late(node)
    except RuleViolation as violation:
        raise node.invalid(violation) from None
    shapes = [output.known_shape for output in node.outputs]
    return Draft(node, [(shape, first_trials(shape)) for shape in shapes]), inputs


def _include(param: Param, graph: ValidModel, referenced: dict[Model, int]) -> int:
    require(
        nesting(graph.model) < MAX_NESTING,
        param.name,
        f"would nest subgraphs more than {MAX_NESTING} deep",
    )
    flat = replace(relinked(graph.model, referenced), relaxed=False)
    return referenced.setdefault(flat, len(referenced))


def _constant(param: Param, value: npt.ArrayLike, like: Operand) -> Operand:
    """Returns a constant of these stored values, with the type and quantization of `like`."""
    try:
        stored = as_stored(value, like.type)
    except ValueError as error:
        raise RuleViolation(param.name, str(error)) from None
    plain = constant_operand(like.type, np.atleast_1d(stored) if like.type.is_tensor else stored)
    operand = replace(like, dimensions=plain.dimensions, lifetime=plain.lifetime, value=plain.value)
    if fault := operand_fault(operand):
        raise RuleViolation(param.name, fault)
    return operand


def _outputs(pattern: ValidModel, specs: Sequence[Spec] | None) -> list[Operand]:
    """Returns operands like the subgraph's outputs, overridden by `specs` without a check."""
    results = [replace(output.operand, lifetime=_TEMPORARY) for output in pattern.outputs]
    if specs is None:
        return results
    count = len(results)
    require(len(specs) <= count, "out", f"has {len(specs)} outputs, but the subgraph has {count}")
    try:
        return [_specified(like, spec) for like, spec in zip(results, specs, strict=False)]
    except ValueError as error:
        raise RuleViolation("out", str(error)) from None


def _specified(like: Operand, spec: Spec) -> Operand:
    stated = quantized(
        like,
        like.scale if spec.scale is None else spec.scale,
        like.zero_point if spec.zero_point is None else spec.zero_point,
        None,
    )
    return replace(
        stated,
        type=like.type if spec.type is None else operand_type(spec.type, False),
        dimensions=like.dimensions if spec.shape is None else dimensions_of(spec.shape),
        extension_params=extension_bytes(spec.extension_params) or like.extension_params,
    )
