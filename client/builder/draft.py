"""Working out one new operation's operands and output shapes, before the model is changed.

For an IF or a WHILE, the subgraphs fix the operands' types and shapes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy.typing as npt

from nnhal.client.builder.arguments import output_type_of
from nnhal.client.builder.operands import constant_operand, dimensions_of, operand_type, specified
from nnhal.client.builder.shapes import first_trials, infer
from nnhal.client.builder.values import Spec, Value
from nnhal.client.library.arrays import as_stored
from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import Array, Model, Operand, Operation
from nnhal.common.model.tensor import PartialShape, Tensor
from nnhal.common.operations.op import Aspect, Op, RuleViolation, require
from nnhal.common.operations.signature import Param, Variant
from nnhal.common.validation.binding import bind, one_of
from nnhal.common.validation.inference import check_late
from nnhal.common.validation.operand_rules import operand_fault
from nnhal.common.validation.subgraphs import MAX_NESTING, nesting, relinked, subgraph_operand
from nnhal.common.validation.valid_model import Node, ValidModel

# An unknown rank would need HAL 1.2, so an omitted tensor is declared with this many extents.
_OMITTED_RANK = 1
_TEMPORARY = OperandLifeTime.TEMPORARY_VARIABLE


@dataclass
class Draft:
    """An operation whose operands are numbered from 0: inputs first, then outputs."""

    node: Node
    # Each output's shape, and its shape for each trial size; see shapes.py.
    shapes: list[tuple[PartialShape, list[PartialShape]]]


# Each input's parameter, and its operand or constant value. None is an omitted tensor.
Inputs: TypeAlias = Sequence[tuple[Param, Value | Array | None]]


def draft(
    number: int,
    op: type[Op],
    variants: Sequence[Variant],
    inputs: Inputs,
    specs: Sequence[Spec] | None,
) -> Draft:
    """Returns the draft of the first of `variants` that fits. They differ only in their outputs.

    Raises InvalidModel or RuleViolation.
    """
    errors = []
    if _scalar_named("merge_outputs", inputs) == 0:  # The shape rule may have to wait to say so.
        variants = [variant for variant in variants if len(variant.outputs.params) > 1]
    # Where the output's type is a free choice, float32 is the default.
    for variant in sorted(variants, key=lambda v: output_type_of(v) != OperandType.TENSOR_FLOAT32):
        params = _output_params(variant, inputs, specs)
        wanted = specs or [Spec()] * len(params)
        if len(wanted) == len(params) and all(
            spec.type in (None, variant.type_of(p)) for spec, p in zip(wanted, params, strict=True)
        ):
            try:
                return _draft(number, op, variant, inputs, list(zip(params, wanted, strict=True)))
            except InvalidModel as error:
                errors.append(error)
    if errors:
        raise errors[0]
    candidates = [_output_params(variant, inputs, specs) for variant in variants]
    if len(specs or ()) not in (counts := sorted(map(len, candidates))):
        raise RuleViolation("out", f"has {len(specs or ())} outputs, must have {one_of(counts)}")
    types = one_of(
        " with ".join(dict.fromkeys(variant.type_of(param).name for param in params))
        for variant, params in zip(variants, candidates, strict=True)
    )
    raise RuleViolation(
        "out", f"asks for a type that these inputs cannot give; they give {types}", Aspect.TYPE
    )


def _scalar_named(name: object, inputs: Inputs) -> Any:
    """Returns a scalar input's value, or None if it is absent or not a constant."""
    value = next((value for param, value in inputs if param.name == name), None)
    if isinstance(value, Value):
        value = value._tensor.data if value._tensor.has_data else None
    return None if value is None else value.item()


def _output_params(variant: Variant, inputs: Inputs, specs: Sequence[Spec] | None) -> list[Param]:
    params = []
    for param in variant.outputs.params:
        name = str(param.many)
        count = _scalar_named(name, inputs) if param.many else 1
        if count is None:
            require(specs, name, "is not a constant, so give out= a Spec for each output")
            count = len(specs or ()) - len(variant.outputs.params) + 1
        require(1 <= count <= 0xFFFF, name, f"is {count}, must be from 1 to 65535")
        params += [param] * count
    return params


def _draft(
    number: int,
    op: type[Op],
    variant: Variant,
    inputs: Inputs,
    outputs: Sequence[tuple[Param, Spec]],
) -> Draft:
    named: dict[str, Operand] = {}
    tensors: list[Tensor] = []
    for index, (param, value) in enumerate(inputs):
        if isinstance(value, Value):
            source = value._tensor
            data = source.data if source.has_data else None
            tensors.append(Tensor(index, source.operand, source.known_shape, data))
        else:
            tensors.append(Tensor.declared(index, _input_operand(variant, param, value, named)))
        named[param.name] = tensors[-1].operand
    joined = [tensor.operand for (p, _), tensor in zip(inputs, tensors, strict=True) if p.many]
    for param, spec in outputs:
        try:
            operand = _output_operand(variant, param, spec, named, joined)
        except ValueError as error:
            raise RuleViolation(param.name, str(error), Aspect.TYPE) from None
        tensors.append(Tensor.declared(len(tensors), operand))
        named[param.name] = operand
    node = _checked_node(number, op, tensors, len(inputs), {})
    trials = [
        value._trials if isinstance(value, Value) else first_trials(tensor.known_shape)
        for (_, value), tensor in zip(inputs, tensors, strict=False)
    ]
    try:
        return Draft(node, infer(node, tensors, trials))
    except RuleViolation as violation:
        raise node.invalid(violation) from None


def _checked_node(
    number: int,
    op: type[Op],
    tensors: Sequence[Tensor],
    inputs: int,
    subgraphs: Mapping[int, ValidModel],
) -> Node:
    """Binds `op` to `tensors`, of which the first `inputs` are its inputs. Raises InvalidModel."""
    indexes = tuple(range(len(tensors)))
    operation = Operation(op.code, indexes[:inputs], indexes[inputs:])
    node = bind(number, operation, op, tensors, subgraphs)
    try:
        check_late(node)
    except RuleViolation as violation:
        raise node.invalid(violation) from None
    return node


def _input_operand(
    variant: Variant, param: Param, value: Array | None, named: dict[str, Operand]
) -> Operand:
    kind = variant.type_of(param)
    if value is None:
        dimensions = (0,) * (param.ranks[0] if param.ranks else _OMITTED_RANK)
        return Operand(kind, dimensions, OperandLifeTime.NO_VALUE, float(kind.is_quantized))
    operand = constant_operand(kind, value)
    if fault := operand_fault(operand):
        raise RuleViolation(param.name, fault, Aspect.TYPE)
    if param.quant and (rule := param.quant.of(named | {param.name: operand})):
        return replace(operand, scale=rule[0], zero_point=rule[1])
    return operand


def _output_operand(
    variant: Variant, param: Param, spec: Spec, named: dict[str, Operand], joined: list[Operand]
) -> Operand:
    kind = variant.type_of(param)
    operand = Operand(kind, dimensions_of(spec.shape), _TEMPORARY)
    rule = param.quant.of(named | {param.name: operand}) if param.quant else None
    if not rule and len(shared := {(each.scale, each.zero_point) for each in joined}) == 1:
        rule = shared.pop()
    if kind.is_quantized and not rule and spec.scale is None:
        raise ValueError("is quantized, so give it out=Spec(scale=..., zero_point=...)")
    scale, zero_point = rule or (0.0, 0)
    operand = specified(replace(operand, scale=scale, zero_point=zero_point), spec)
    if fault := operand_fault(operand):
        raise ValueError(fault)
    return operand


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
    fault = f"must be a list of {count}, one for each input of {leading[-1].name}"
    require(isinstance(values, list | tuple) and len(values) == count, passed.name, fault)
    for value, taken in zip(values, pattern.inputs, strict=True):
        is_value = isinstance(value, Value)
        inputs.append((passed, value if is_value else _constant(passed, value, taken.operand)))
    operands = [v._tensor.operand if isinstance(v, Value) else v for _, v in inputs]
    operands += _outputs(pattern, specs)
    tensors = [Tensor.declared(index, operand) for index, operand in enumerate(operands)]
    node = _checked_node(number, op, tensors, len(inputs), named)
    shapes = [output.known_shape for output in node.outputs]
    return Draft(node, [(shape, first_trials(shape)) for shape in shapes]), inputs


def _include(param: Param, graph: ValidModel, referenced: dict[Model, int]) -> int:
    fault = f"would nest subgraphs more than {MAX_NESTING} deep"
    require(nesting(graph.model) < MAX_NESTING, param.name, fault)
    flat = replace(relinked(graph.model, referenced), relaxed=False)
    return referenced.setdefault(flat, len(referenced))


def _constant(param: Param, value: npt.ArrayLike, like: Operand) -> Operand:
    """Returns a constant of these stored values, with the type and quantization of `like`."""
    try:
        plain = constant_operand(like.type, as_stored(value, like.type))
    except ValueError as error:
        raise RuleViolation(param.name, str(error)) from None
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
        return [_overridden(like, spec) for like, spec in zip(results, specs, strict=False)]
    except ValueError as error:
        raise RuleViolation("out", str(error)) from None


def _overridden(like: Operand, spec: Spec) -> Operand:
    stated = specified(like, spec)
    return replace(
        stated,
        type=like.type if spec.type is None else operand_type(spec.type, False),
        dimensions=like.dimensions if spec.shape is None else dimensions_of(spec.shape),
        extension_params=stated.extension_params or like.extension_params,
    )
