"""A validated model and its operations, whose operands have the names of their definitions."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
_Slots: TypeAlias = Mapping[str, tuple[Param, Sequence[int]]]
_NO_VALUE = OperandLifeTime.NO_VALUE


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
    # The inputs and then the outputs, and the positions there that each parameter takes.
    _indexes: tuple[int, ...] = field(init=False, repr=False)
    _slots: _Slots = field(init=False, repr=False)

    def __post_init__(self) -> None:
        inputs, outputs = self.operation.inputs, self.operation.outputs
        object.__setattr__(self, "_indexes", (*inputs, *outputs))
        object.__setattr__(self, "_slots", _slots_of(self.variant, len(inputs), len(outputs)))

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
            if tensor.type.is_tensor and tensor.operand.lifetime is not _NO_VALUE
        ]

    @property
    def subgraphs(self) -> dict[str, "ValidModel"]:
        """The graphs that the operation runs, by parameter. Other operations may share them."""
        return {param.name: self[param.name] for param in self.input_params if param.is_subgraph}

    def bound(self) -> Iterator[tuple[Param, int]]:
        """Yields the parameter and the operand index of each input, and then of each output."""
        return zip(self.input_params + self.output_params, self._indexes, strict=True)

    def argument(self, name: str, tensors: Tensors) -> Any:
        """Returns the value that a rule or kernel gets for the parameter `name`."""
        if (slot := self._slots.get(name)) is None:
            absent = self.variant.inputs.absent
            return absent[name] if name in absent else self.variant.outputs.absent[name]
        param, positions = slot
        if param.many:
            return [tensors[self._indexes[position]] for position in positions]
        tensor = tensors[self._indexes[positions[0]]]
        if tensor is None or (lifetime := tensor.operand.lifetime) is _NO_VALUE:
            return None
        if not param.is_tensor:
            return self.referenced[tensor.data.item()] if param.is_subgraph else tensor.data.item()
        if param.omittable and lifetime is OperandLifeTime.MODEL_INPUT and not tensor.has_data:
            raise NotKnownYet(f"whether the request omits operand {tensor.index}")
        return tensor

    def plain_operand(self, name: str) -> int | None:
        """Returns the operand index of `name`, or None unless it is one required tensor."""
        param, positions = self._slots[name]
        is_plain = param.is_tensor and not (param.many or param.omittable)
        return self._indexes[positions[0]] if is_plain else None

    def wanted_by(self, function: Callable[..., Any]) -> list[str]:
        """Names the inputs and outputs that one of the definition's functions takes."""
        return list(_wanted(self.variant, function))

    def call(self, function: Callable[..., Any], tensors: Tensors) -> Any:
        """Calls one of the definition's functions with the arguments that it names."""
        names = _wanted(self.variant, function)
        return function(**{name: self.argument(name, tensors) for name in names})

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


@functools.lru_cache(maxsize=4096)
def _slots_of(variant: Variant, inputs: int, outputs: int) -> _Slots:
    slots: dict[str, tuple[Param, list[int]]] = {
        param.name: (param, []) for param in variant.inputs.params if param.or_none
    }
    params = (variant.inputs.spread(inputs) or ()) + (variant.outputs.spread(outputs) or ())
    for position, param in enumerate(params):
        slots.setdefault(param.name, (param, []))[1].append(position)
    return slots


@functools.lru_cache(maxsize=4096)
def _wanted(variant: Variant, function: Callable[..., Any]) -> tuple[str, ...]:
    inputs, outputs = (
        [*(param.name for param in form.params), *form.absent]
        for form in (variant.inputs, variant.outputs)
    )
    named, takes_rest = parameters_of(function)
    names = [name for name in named if not named[name] or name in inputs + outputs]
    return tuple(name for name in dict.fromkeys(names + inputs * takes_rest) if name != "packed")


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
    `preference` is what the client asked the preparation to optimise for. `inferred` are the nodes
    whose shape rules have run, and need not wait for a request.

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
    inferred: Collection[Node] = field(default=(), repr=False)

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
