"""A validated model and its operations, whose operands have the names of their definitions."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from nnhal.common.model.enums import ExecutionPreference, OperandLifeTime, Priority, Version
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import (
    AnyOperationType,
    Model,
    Operation,
)
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.op import Aspect, Op, RuleViolation, parameters_of
from nnhal.common.operations.signature import Param, Variant

# Tensors by operand index. None is an input that the request omitted.
Tensors: TypeAlias = Sequence[Tensor | None]


class OperationId(NamedTuple):
    """An operation's index in its graph, and its name."""

    position: int
    name: str

    def __str__(self) -> str:
        return f"operation {self.position} ({self.name})"


class InvalidOperation(InvalidModel):
    """An operation breaks a rule of its definition. `fact` is the message less the operation."""

    def __init__(self, operation: OperationId, fact: str, aspect: Aspect) -> None:
        super().__init__(f"{operation}: {fact}")
        self.operation, self.fact, self.aspect = operation, fact, aspect

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.operation, self.fact, self.aspect)


@dataclass(frozen=True, eq=False)
class Node:
    """One validated operation.

    `node["stride_width"]` is a scalar's value and `node["filter"]` a Tensor, a list of them, or
    None if omitted. A scalar or omission that only the request settles raises NotKnownYet.
    A subgraph, such as `node["then_model"]`, is a ValidModel. `relaxed` is its model's.
    """

    index: int
    operation: Operation
    op: type[Op]
    variant: Variant
    input_params: tuple[Param, ...]
    output_params: tuple[Param, ...]
    model_tensors: Sequence[Tensor]
    referenced: Mapping[int, "ValidModel"] = field(default_factory=dict, repr=False)
    relaxed: bool = False

    def __str__(self) -> str:
        return str(OperationId(self.index, self.op.name))

    def __getitem__(self, name: str) -> Any:
        return self.argument(name, self.model_tensors)

    @property
    def type(self) -> AnyOperationType:
        return self.operation.type

    @property
    def inputs(self) -> list[Tensor]:
        """Every input operand in the HAL's order, scalars and omitted ones too."""
        return [self.model_tensors[index] for index in self.operation.inputs]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.model_tensors[index] for index in self.operation.outputs]

    @property
    def tensors(self) -> list[Tensor]:
        """The inputs and outputs that are tensors, without those of lifetime NO_VALUE."""
        return [
            tensor
            for tensor in self.inputs + self.outputs
            if tensor.type.is_tensor and tensor.operand.lifetime is not OperandLifeTime.NO_VALUE
        ]

    @property
    def subgraphs(self) -> dict[str, "ValidModel"]:
        """The graphs that the operation runs, by parameter. Other operations may share them."""
        return {param.name: self[param.name] for param in self.input_params if param.is_subgraph}

    def bound(self) -> Iterator[tuple[Param, int]]:
        """Yields the parameter and the operand index of each input, and then of each output."""
        yield from zip(self.input_params, self.operation.inputs, strict=True)
        yield from zip(self.output_params, self.operation.outputs, strict=True)

    @functools.cached_property
    def _slots(self) -> dict[str, tuple[Param, list[int]]]:
        slots: dict[str, tuple[Param, list[int]]] = {
            param.name: (param, []) for param in self.variant.inputs.params if param.or_none
        }
        for param, index in self.bound():
            slots.setdefault(param.name, (param, []))[1].append(index)
        return slots

    def argument(self, name: str, tensors: Tensors) -> Any:
        """Returns the value that a rule or kernel gets for the parameter `name`."""
        if name not in self._slots:
            absent = self.variant.inputs.absent
            return absent[name] if name in absent else self.variant.outputs.absent[name]
        param, indexes = self._slots[name]
        if param.many:
            return [tensors[index] for index in indexes]
        tensor = tensors[indexes[0]]
        if tensor is None or tensor.operand.lifetime is OperandLifeTime.NO_VALUE:
            return None
        if not param.is_tensor:
            return self.referenced[tensor.data.item()] if param.is_subgraph else tensor.data.item()
        is_input = tensor.operand.lifetime is OperandLifeTime.MODEL_INPUT
        if param.omittable and is_input and not tensor.has_data:
            raise NotKnownYet(f"whether the request omits operand {tensor.index}")
        return tensor

    def plain_operand(self, name: str) -> int | None:
        """Returns the operand index of `name`, or None unless it is one required tensor."""
        param, indexes = self._slots[name]
        return indexes[0] if param.is_tensor and not (param.many or param.omittable) else None

    def wanted_by(self, function: Callable[..., Any]) -> list[str]:
        """Names the inputs and outputs that one of the definition's functions takes."""
        named, takes_rest = parameters_of(function)
        names = {name: None for name in named if not named[name] or self._has_operand(name)}
        if takes_rest:
            form = self.variant.inputs
            names |= dict.fromkeys([*(param.name for param in form.params), *form.absent])
        return [name for name in names if name != "packed"]

    def _has_operand(self, name: str) -> bool:
        inputs, outputs = self.variant.inputs, self.variant.outputs
        return name in self._slots or name in inputs.absent or name in outputs.absent

    def call(self, function: Callable[..., Any], tensors: Tensors) -> Any:
        """Calls one of the definition's functions with the arguments that it names."""
        return function(**{name: self.argument(name, tensors) for name in self.wanted_by(function)})

    def place(self, name: str) -> str:
        """Names a parameter for a message, as in "input 2 (axis)"."""
        sides: Mapping[str, Sequence[Param]] = {
            "input": self.input_params,
            "output": self.output_params,
        }
        for side, params in sides.items():
            for position, param in enumerate(params):
                if param.name == name:
                    return f"{side}s ({name})" if param.many else f"{side} {position} ({name})"
        return name

    def explain(self, violation: RuleViolation) -> str:
        """Describes a broken rule, naming the operation and the operand."""
        return str(self.invalid(violation))

    def invalid(self, violation: RuleViolation) -> InvalidOperation:
        """Returns the error to raise if validation finds the broken rule."""
        fact = f"{self.place(violation.param)} {violation.fact}"
        return InvalidOperation(OperationId(self.index, self.op.name), fact, violation.aspect)


@dataclass(frozen=True)
class Need:
    """A feature of a model, the first HAL version that has it, and whether a Gate says so.

    If the feature is an operation's, `detail` is the text that follows the operation's name.
    """

    version: Version
    detail: str
    operation: OperationId | None = None
    is_gate: bool = False

    @property
    def feature(self) -> str:
        return f"{self.operation or ''}{self.detail}"


@dataclass(frozen=True, eq=False)
class ValidModel:
    """A model that follows every rule that can be checked without a request.

    `tensors` has each operand with its inferred shape and any constant value. `nodes` has the
    operations in execution order, except those in `undefined`: OEM operations and those of
    unknown extensions, by index, with the reason. A driver never prepares a model with any.
    `preference` is what the client asked the preparation to optimise for.

    The main graph has every subgraph in `referenced`, and each of those has its `index` there.
    """

    model: Model
    tensors: Sequence[Tensor]
    nodes: Sequence[Node]
    undefined: Mapping[int, str]
    need: Need
    preference: ExecutionPreference = ExecutionPreference.FAST_SINGLE_ANSWER
    priority: Priority = Priority.MEDIUM
    referenced: Sequence["ValidModel"] = field(default=(), repr=False)
    index: int | None = None

    @property
    def version(self) -> Version:
        """The oldest HAL version that accepts the model. `need.feature` says why."""
        return self.need.version

    @property
    def relaxed(self) -> bool:
        return self.model.relaxed

    @property
    def inputs(self) -> list[Tensor]:
        return [self.tensors[index] for index in self.model.input_indexes]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.tensors[index] for index in self.model.output_indexes]
