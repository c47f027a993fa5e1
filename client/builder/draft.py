"""Working out one new operation's operands and output shapes, before the model is changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from nnhal.client.builder.operands import (
    constant_operand,
    dimensions_of,
    extension_bytes,
    quantized,
)
from nnhal.client.builder.shapes import first_trials, infer
from nnhal.client.builder.values import Spec, Value
from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import AnyOperandType, Array, Operand, Operation
from nnhal.common.model.tensor import PartialShape, Tensor
from nnhal.common.operations.op import Aspect, Op, RuleViolation, require
from nnhal.common.operations.signature import Param, Variant
from nnhal.common.validation.binding import bind, one_of
from nnhal.common.validation.inference import check_late
from nnhal.common.validation.operand_rules import operand_fault
from nnhal.common.validation.valid_model import Node

# An unknown rank would need HAL 1.2, so an omitted tensor is declared with this many extents.
_OMITTED_RANK = 1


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
    for variant in sorted(variants, key=lambda v: _type_of_output(v) != OperandType.TENSOR_FLOAT32):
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


def _type_of_output(variant: Variant) -> AnyOperandType:
    return variant.type_of(variant.outputs.params[0])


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
    indexes = tuple(range(len(tensors)))
    operation = Operation(op.code, indexes[: len(inputs)], indexes[len(inputs) :])
    node = bind(number, operation, op, tensors)
    trials = [
        value._trials if isinstance(value, Value) else first_trials(tensor.known_shape)
        for (_, value), tensor in zip(inputs, tensors, strict=False)
    ]
    try:
        check_late(node)
        return Draft(node, infer(node, tensors, trials))
    except RuleViolation as violation:
        raise node.invalid(violation) from None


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
    operand = Operand(kind, dimensions_of(spec.shape), OperandLifeTime.TEMPORARY_VARIABLE)
    rule = param.quant.of(named | {param.name: operand}) if param.quant else None
    if not rule and len(shared := {(each.scale, each.zero_point) for each in joined}) == 1:
        rule = shared.pop()
    if kind.is_quantized and not rule and spec.scale is None:
        raise ValueError("is quantized, so give it out=Spec(scale=..., zero_point=...)")
    scale, zero_point = rule or (0.0, 0)
    operand = quantized(
        operand,
        scale if spec.scale is None else spec.scale,
        zero_point if spec.zero_point is None else spec.zero_point,
        None,
    )
    operand = replace(operand, extension_params=extension_bytes(spec.extension_params))
    if fault := operand_fault(operand):
        raise ValueError(fault)
    return operand
