"""The model builder."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import numpy.typing as npt

from nnhal.client.builder import arguments
from nnhal.client.builder.draft import Draft, draft, draft_control_flow
from nnhal.client.builder.methods import OperationMethods
from nnhal.client.builder.operands import (
    as_array,
    constant_operand,
    dimensions_of,
    extended,
    operand_type,
    quantized,
)
from nnhal.client.builder.shapes import first_trials
from nnhal.client.builder.signatures import has_one_output
from nnhal.client.builder.values import (
    BuiltOperation,
    InvalidParameter,
    OperationForbidden,
    Spec,
    Value,
)
from nnhal.client.cases import Case, save_cases
from nnhal.client.cases.record import record_case
from nnhal.client.library.arrays import as_stored
from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.model.errors import HalError, InvalidModel
from nnhal.common.model.graph import AnyOperandType, ExtensionOperandType, Model, Operand, Operation
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.extension import extensions_of
from nnhal.common.operations.op import Aspect, Op, RuleViolation, require
from nnhal.common.operations.signature import Param
from nnhal.common.support.spelling import suggestion
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.operand_rules import operand_fault
from nnhal.common.validation.valid_model import OperationId, ValidModel


class ModelBuilder(OperationMethods):
    """Builds a model with one call an operation: `y = builder.add(x, 1.0, activation="relu")`.

    Arrays and numbers become constants, and output shapes are inferred. A mistake raises
    InvalidParameter from the call that makes it, and leaves the builder as it was.
    """

    def __init__(self) -> None:
        self._values: list[Value] = []
        self._operations: list[Operation] = []
        self._built: list[BuiltOperation] = []
        self._definitions: dict[type[Op], None] = {}
        self._referenced: dict[Model, int] = {}
        self._finished: ValidModel | None = None

    @property
    def operations(self) -> Sequence[BuiltOperation]:
        """The operations so far, with their parameters."""
        return tuple(self._built)

    @property
    def model(self) -> Model:
        """The finished model."""
        return self._valid().model

    @property
    def version(self) -> Version:
        """The oldest HAL version that accepts the finished model."""
        return self._valid().version

    @property
    def version_reason(self) -> str:
        """What in the finished model needs that version."""
        return self._valid().need.feature

    def input(
        self,
        shape: Sequence[int | None] | None,
        type: AnyOperandType | npt.DTypeLike = np.float32,
        *,
        scale: float | Sequence[float] = 0.0,
        zero_point: int = 0,
        channel_dim: int | None = None,
        extension_params: bytes | None = None,
    ) -> Value:
        """Adds a model input. None is an unknown extent or rank. A dtype means its tensor type."""
        self._require_open()
        try:
            kind = operand_type(type, channel_dim is not None)
            if kind.is_tensor and shape is not None and not dimensions_of(shape):
                raise ValueError("has shape (), but a tensor has at least one axis; use (1,)")
            operand = Operand(kind, dimensions_of(shape), OperandLifeTime.MODEL_INPUT)
            operand = quantized(operand, scale, zero_point, channel_dim)
            return self._declare(extended(operand, extension_params))
        except ValueError as error:
            raise InvalidParameter(f"the input {error}", Aspect.TYPE) from None

    def constant(
        self,
        values: npt.ArrayLike,
        type: AnyOperandType | npt.DTypeLike | None = None,
        *,
        scale: float | Sequence[float] = 0.0,
        zero_point: int = 0,
        channel_dim: int | None = None,
        extension_params: bytes | None = None,
    ) -> Value:
        """Adds a constant of stored (not real) values. Use it to give a scale, or to share it."""
        self._require_open()
        try:
            if (found := as_array(values).dtype).kind in "OUS":
                raise ValueError("is not a rectangular array of numbers")
            kind = operand_type(found if type is None else type, channel_dim is not None)
            operand = constant_operand(kind, as_stored(values, kind))
            operand = quantized(operand, scale, zero_point, channel_dim)
            return self._declare(extended(operand, extension_params))
        except ValueError as error:
            raise InvalidParameter(f"the constant {error}", Aspect.TYPE) from None

    def operation(
        self,
        op: type[Op] | OperationType | str,
        /,
        *args: Any,
        out: Spec | Sequence[Spec] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Adds an operation by its name, code or definition, which may be an extension's.

        Returns its output, or a tuple of them. `out` has a Spec for each output.
        """
        self._require_open()
        definition = _definition(op)
        number = len(self._operations)
        try:
            self._require_usable(definition)
            specs = _specs(out)
            given = arguments.name_arguments(definition, args, kwargs)
            form = arguments.choose_form(definition, given)
            if definition.code in (OperationType.IF, OperationType.WHILE):
                return self._control_flow(definition, given, specs)
            output_type = specs[0].type if specs else None
            variants, inputs = arguments.choose_types(definition, form, given, output_type)
            self._require_owned(inputs)
            form, inputs = arguments.without_defaults(form, inputs)
            chosen = [v.variables for v in variants]
            variants = [
                v for v in definition.variants() if v.inputs is form and v.variables in chosen
            ]
            result = draft(number, definition, variants, inputs, specs)
        except RuleViolation as violation:
            place = OperationId(number, definition.name)
            raise InvalidParameter(violation, violation.aspect, place) from None
        except InvalidModel as error:
            raise InvalidParameter.of(error) from None
        outputs = self._commit(result, inputs)
        return outputs[0] if len(outputs) == 1 and has_one_output(definition) else outputs

    def finish(self, *outputs: Value, relaxed: bool = False) -> Model:
        """Names the model's outputs, and ends the building. `relaxed` allows float16 arithmetic."""
        self._require_open()
        if not outputs:
            raise InvalidParameter("the model needs at least one output")
        if not isinstance(relaxed, bool | np.bool_):
            raise InvalidParameter(f"relaxed is {relaxed!r}, must be True or False")
        for position, value in enumerate(outputs):
            if isinstance(value, list | tuple):
                raise InvalidParameter(f"output {position} is a list of outputs; unpack it with *")
            if not isinstance(value, Value) or not self._owns(value):
                raise InvalidParameter(f"output {position} is not an operand of this builder")
            if value.producer is None:
                raise InvalidParameter(f"output {position} is not the result of an operation")
            if value in outputs[:position]:
                raise InvalidParameter(f"output {position} repeats output {outputs.index(value)}")
        operands = [value._tensor.operand for value in self._values]
        for value in outputs:
            written = operands[value.index]
            operands[value.index] = replace(written, lifetime=OperandLifeTime.MODEL_OUTPUT)
        model = Model(
            tuple(operands),
            tuple(self._operations),
            tuple(i for i, o in enumerate(operands) if o.lifetime is OperandLifeTime.MODEL_INPUT),
            tuple(value.index for value in outputs),
            bool(relaxed),
            tuple(self._referenced),
        )
        try:
            self._finished = _validated(model, self._definitions)
        except (InvalidModel, ValueError) as error:
            raise InvalidParameter.of(error) from None
        return model

    def case(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any] | None = None) -> Case:
        """Returns the finished model as a case. Without `outputs`, the reference computes them."""
        try:
            return record_case(name, self._valid(), inputs, outputs)
        except HalError as error:
            raise InvalidParameter(str(error)) from None

    def save_case(
        self,
        path: str | os.PathLike[str],
        name: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any] | None = None,
    ) -> None:
        """Writes `case(...)` to a file of its own, for `hal-vts --cases`."""
        if not isinstance(path, str | os.PathLike):
            raise InvalidParameter(f"the path is {path!r}, must be a str or a Path")
        save_cases(path, [self.case(name, inputs, outputs)])

    def _require_open(self) -> None:
        if self._finished:
            raise OperationForbidden(
                "the model is finished, and cannot be changed or finished again"
            )

    def _valid(self) -> ValidModel:
        if not self._finished:
            raise OperationForbidden("the model is not finished; call finish() first")
        return self._finished

    def _require_usable(self, definition: type[Op]) -> None:
        try:
            extensions_of(self._definitions | {definition: None}, ())
        except ValueError as error:
            raise RuleViolation("the definition", f"cannot be used: {error}") from None

    def _require_owned(self, inputs: Sequence[tuple[Param, Any]]) -> None:
        for param, value in inputs:
            if isinstance(value, Value) and not self._owns(value):
                raise RuleViolation(param.name, "is an operand of another builder")

    def _control_flow(
        self, op: type[Op], given: dict[str, Any], specs: Sequence[Spec] | None
    ) -> tuple[Value, ...]:
        # Copies, so that a refused call changes nothing.
        referenced, definitions = dict(self._referenced), dict(self._definitions)
        for name in (param.name for param in op.inputs[0].params if param.is_subgraph):
            graph = given[name]
            if isinstance(graph, ModelBuilder):
                require(graph._finished, name, "is a builder that is not finished")
                definitions |= graph._definitions
                graph = graph.model
            kind = type(graph).__name__
            require(isinstance(graph, Model), name, f"is {kind}, must be a Model or a ModelBuilder")
            try:
                given[name] = _validated(graph, definitions)
            except (InvalidModel, ValueError) as error:
                raise RuleViolation(name, f"is not a valid model: {error}") from None
        result, inputs = draft_control_flow(len(self._operations), op, given, specs, referenced)
        self._require_owned(inputs)
        self._referenced, self._definitions = referenced, definitions
        return self._commit(result, inputs)

    def _owns(self, value: Value) -> bool:
        return value.index < len(self._values) and self._values[value.index] is value

    def _declare(self, operand: Operand) -> Value:
        if fault := operand_fault(operand):
            raise ValueError(f"({operand.type.name}) {fault}")
        if isinstance(operand.type, ExtensionOperandType):
            try:
                extensions_of((), [operand])
            except ValueError as error:
                raise ValueError(f"has a type that cannot be used: {error}") from None
        return self._add(operand)

    def _add(self, operand: Operand) -> Value:
        tensor = Tensor.declared(len(self._values), operand)
        self._values.append(Value(tensor, None, first_trials(tensor.known_shape)))
        return self._values[-1]

    def _commit(self, result: Draft, inputs: Sequence[tuple[Param, Any]]) -> tuple[Value, ...]:
        node = result.node
        read = [
            value if isinstance(value, Value) else self._add(tensor.operand)
            for (_, value), tensor in zip(inputs, node.inputs, strict=True)
        ]
        for output, (shape, trials) in zip(node.outputs, result.shapes, strict=True):
            operand = replace(output.operand, dimensions=dimensions_of(shape))
            tensor = Tensor(len(self._values), operand, shape)
            self._values.append(Value(tensor, node.index, trials))
        written = tuple(self._values[-len(node.outputs) :])
        indexes = (tuple(value.index for value in values) for values in (read, written))
        self._operations.append(Operation(node.type, *indexes))
        self._definitions[node.op] = None
        parameters = _parameters(node.input_params, read) | {
            name: value for name, value in node.variant.inputs.absent.items() if value is not None
        }
        self._built.append(
            BuiltOperation(node.type, node.op.name, MappingProxyType(parameters), written)
        )
        return written


def valid_model_of(builder: ModelBuilder) -> ValidModel:
    """Returns a finished builder's model as it was validated, which saves doing that again."""
    return builder._valid()


def _validated(model: Model, definitions: Iterable[type[Op]]) -> ValidModel:
    operands = (operand for graph in (model, *model.referenced) for operand in graph.operands)
    return validate_model(model, None, extensions_of(definitions, operands))


def _parameters(params: Sequence[Param], values: Sequence[Value]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for param, value in zip(params, values, strict=True):
        tensor = value._tensor
        if param.many:
            parameters[param.name] = (*parameters.get(param.name, ()), value)
        elif tensor.operand.lifetime is OperandLifeTime.NO_VALUE:
            parameters[param.name] = None
        else:
            is_number = tensor.has_data and not param.is_tensor
            parameters[param.name] = tensor.data.item() if is_number else value
    return parameters


def _definition(op: object) -> type[Op]:
    if isinstance(op, type) and issubclass(op, Op) and hasattr(op, "code"):
        return op
    by_name = {definition.name: definition for definition in DEFINITIONS.values()}
    name = op.name if isinstance(op, OperationType) else str(op).upper()
    if name not in by_name:
        hint = f"; did you mean {meant}?" if (meant := suggestion(name, by_name)) else ""
        raise InvalidParameter(f"{op!r} is not an operation that has a definition{hint}")
    return by_name[name]


def _specs(out: object) -> Sequence[Spec] | None:
    if out is None:
        return None
    specs = [out] if isinstance(out, Spec) else out
    if not isinstance(specs, list | tuple) or not all(isinstance(spec, Spec) for spec in specs):
        raise RuleViolation("out", "must be a Spec, or a list with one Spec for each output")
    require(specs, "out", "is empty, must have one Spec for each output")
    try:
        return [
            s if s.type is None else replace(s, type=operand_type(s.type, False)) for s in specs
        ]
    except ValueError as error:
        raise RuleViolation("out", str(error)) from None
