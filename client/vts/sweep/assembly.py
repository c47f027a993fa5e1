"""A model of one operation, put together from its arguments by name."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from nnhal.client.builder.operands import constant_operand
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.graph import Array, Model, Operand, Operation
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Form, Param, Variant

# For each input: a Tensor, a list of them, an array of the parameter's type, or a scalar's value.
Arguments: TypeAlias = dict[str, Any]
Quantization: TypeAlias = tuple[float, int]


def input_form(
    op: type[Op], arguments: Arguments, is_input: Callable[[str], bool], longest: bool
) -> Form:
    """Returns the shortest or longest operand list that leaves out nothing but defaults."""

    def holds(form: Form) -> bool:
        return all(
            (default is None or not is_input(name)) and _equals(arguments.get(name), default)
            for name, default in form.absent.items()
        ) and all(name in arguments for name in _alternatives(op) - form.absent.keys())

    return [form for form in op.inputs if holds(form)][-1 if longest else 0]


def _alternatives(op: type[Op]) -> set[str]:
    required = [{p.name for p in form.params} for form in op.inputs if not form.shorter]
    return set.union(*required) - set.intersection(*required)


def _equals(argument: object, default: object) -> bool:
    return argument is None or (default is not None and argument == default)


def output_params(op: type[Op], arguments: Arguments, wanted: Collection[str]) -> list[Param]:
    """Returns the shortest list of outputs that has the `wanted` ones."""
    form = next(form for form in op.outputs if not form.absent.keys() & set(wanted))
    return [p for p in form.params for _ in range(arguments[str(p.many)] if p.many else 1)]


def assemble(
    op: type[Op],
    variant: Variant,
    form: Form,
    arguments: Arguments,
    outputs: Sequence[Param],
    quantization: Quantization = (0.0, 0),
    inputs: Callable[[str, Any], bool] = lambda name, argument: False,
) -> tuple[Model, list[Array]]:
    """Returns the model, whose outputs have no shapes yet, and the values of its inputs.

    `variant` gives the types. `quantization` is for an output whose own the operation leaves free.
    `inputs` returns whether an argument is a model input rather than a constant.
    """
    operands: list[Operand] = []
    fed: dict[int, Array] = {}
    by_name = {}
    for param in form.params:
        kind, given = variant.type_of(param), arguments.get(param.name, param.default)
        for argument in given if param.many else [given]:
            if argument is None:
                unknown = (0,) * min(param.ranks or [1])
                operands.append(Operand(kind, unknown, OperandLifeTime.NO_VALUE))
                continue
            is_tensor = isinstance(argument, Tensor)
            data = np.asarray(argument.data if is_tensor else argument, kind.dtype, order="C")
            if inputs(param.name, argument):
                fed[len(operands)] = data
                operand = Operand(kind, data.shape, OperandLifeTime.MODEL_INPUT)
            else:
                operand = constant_operand(kind, data)
            operands.append(_quantized_like(operand, argument.operand) if is_tensor else operand)
            by_name[param.name] = operands[-1]
    read = tuple(range(len(operands)))
    for param in outputs:
        output = by_name[param.name] = Operand(
            variant.type_of(param), (), OperandLifeTime.MODEL_OUTPUT
        )
        if output.type.is_quantized:
            scale, zero_point = (param.quant and param.quant.of(by_name)) or quantization
            output = replace(output, scale=scale, zero_point=zero_point)
        operands.append(output)
    written = tuple(range(len(read), len(operands)))
    model = Model(tuple(operands), (Operation(op.code, read, written),), tuple(fed), written)
    return model, list(fed.values())


def _quantized_like(operand: Operand, source: Operand) -> Operand:
    return replace(source, lifetime=operand.lifetime, value=operand.value)


def with_shapes(model: Model, shapes: Mapping[int, tuple[int, ...]], relaxed: bool) -> Model:
    """Returns the model with these dimensions for the operands of these indexes."""
    operands = (
        replace(operand, dimensions=shapes[index]) if index in shapes else operand
        for index, operand in enumerate(model.operands)
    )
    return replace(model, operands=tuple(operands), relaxed=relaxed)
