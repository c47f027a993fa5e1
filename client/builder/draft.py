"""Working out one new operation's operands and output shapes, before the model is changed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from nnhal.client.builder.operands import constant_operand, dimensions_of, quantized
from nnhal.client.builder.values import Spec, Value
from nnhal.common.binding import bind, one_of
from nnhal.common.enums import OperandLifeTime, OperandType
from nnhal.common.errors import InvalidModel
from nnhal.common.inference import check_quantization, infer_outputs
from nnhal.common.model import Operand, Operation
from nnhal.common.node import Node
from nnhal.common.op import Op, RuleViolation, require
from nnhal.common.operand_rules import operand_fault
from nnhal.common.signature import Param, Variant
from nnhal.common.tensor import NotKnownYet, PartialShape, Tensor, merge_shapes

# Shape rules need every extent. Where some are unknown, the rules run with each of these in their
# place, and an output's extent is taken as known if it never changes.
TRIAL_EXTENTS = (1, 12, 240)
# An unknown rank would need HAL 1.2, so an omitted tensor is declared with this many extents.
_OMITTED_RANK = 1


@dataclass
class Draft:
    """An operation whose operands are numbered from 0: inputs first, then outputs."""

    node: Node
    tensors: list[Tensor]
    trials: list[list[Tensor]]


def draft(
    number: int,
    op: type[Op],
    variants: Sequence[Variant],
    inputs: Sequence[tuple[Param, Any]],
    specs: Sequence[Spec] | None,
) -> Draft:
    """Tries each of `variants`, which differ only in their outputs. Raises InvalidModel."""
    errors = []
    # Where the output's type is a free choice, float32 is the default.
    for variant in sorted(variants, key=lambda v: _type_of_output(v) != OperandType.TENSOR_FLOAT32):
        params = _output_params(variant, inputs)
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
    counts = sorted(len(_output_params(variant, inputs)) for variant in variants)
    if len(specs or ()) not in counts:
        raise RuleViolation("out", f"has {len(specs or ())} outputs, must have {one_of(counts)}")
    types = one_of(_type_of_output(variant).name for variant in variants)
    raise RuleViolation("out", f"asks for a type that these inputs cannot give; they give {types}")


def _type_of_output(variant: Variant) -> Any:
    return variant.type_of(variant.outputs.params[0])


def _output_params(variant: Variant, inputs: Sequence[tuple[Param, Any]]) -> list[Param]:
    params = []
    for param in variant.outputs.params:
        count = next((value for p, value in inputs if p.name == param.many), 1)
        require(not isinstance(count, Value), str(param.many), "must be a number, not a Value")
        require(1 <= count <= 0xFFFF, str(param.many), f"is {count}, must be from 1 to 65535")
        params += [param] * int(count)
    return params


def _draft(
    number: int,
    op: type[Op],
    variant: Variant,
    inputs: Sequence[tuple[Param, Any]],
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
            raise RuleViolation(param.name, str(error)) from None
        tensors.append(Tensor.declared(len(tensors), operand))
        named[param.name] = operand
    indexes = tuple(range(len(tensors)))
    operation = Operation(op.code, indexes[: len(inputs)], indexes[len(inputs) :])
    node = bind(number, operation, op, tensors)
    result = Draft(node, tensors, [[] for _ in TRIAL_EXTENTS])
    try:
        check_quantization(node)
        _infer(result, [value for _, value in inputs])
    except RuleViolation as violation:
        raise InvalidModel(node.explain(violation)) from None
    return result


def _input_operand(
    variant: Variant, param: Param, value: Any, named: dict[str, Operand]
) -> Operand:
    kind = variant.type_of(param)
    if value is None:
        dimensions = (0,) * (param.ranks[0] if param.ranks else _OMITTED_RANK)
        return Operand(kind, dimensions, OperandLifeTime.NO_VALUE, float(kind.is_quantized))
    operand = constant_operand(kind, value)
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
    if fault := operand_fault(operand):
        raise ValueError(fault)
    return operand


def _infer(result: Draft, values: Sequence[Any]) -> None:
    node, tensors = result.node, result.tensors
    with suppress(NotKnownYet):
        tensors[len(values) :] = infer_outputs(node, tensors)
    ran = []
    for at, trial in enumerate(result.trials):
        trial += tensors
        for index, value in enumerate(values):
            if isinstance(value, Value) and not tensors[index].has_shape:
                trial[index] = Tensor(index, tensors[index].operand, value._trials[at].known_shape)
        if not all(tensor.has_shape for tensor in node.outputs):
            with suppress(NotKnownYet, RuleViolation):
                trial[len(values) :] = infer_outputs(node, trial)
                ran.append(trial)
    for output in node.outputs if ran else ():
        shape = _agreed([trial[output.index].known_shape for trial in ran])
        shape = merge_shapes(shape, output.known_shape)
        tensors[output.index] = Tensor(output.index, output.operand, shape)


def _agreed(shapes: Sequence[PartialShape]) -> PartialShape:
    """What trial shapes have in common. One trial alone shows only the rank."""
    ranked = [shape for shape in shapes if shape is not None]
    if len(ranked) < len(shapes) or len({len(shape) for shape in ranked}) > 1:
        return None
    return tuple(
        extents[0] if len(extents) > 1 and len(set(extents)) == 1 else None
        for extents in zip(*ranked, strict=True)
    )
