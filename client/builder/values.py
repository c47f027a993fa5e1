"""The objects that a builder returns and takes, and its errors. A refused call changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import numpy.typing as npt

from nnhal.common.model.graph import AnyOperandType, AnyOperationType
from nnhal.common.model.tensor import PartialShape, Tensor, describe_shape
from nnhal.common.operations.op import Aspect
from nnhal.common.support.errors import BadInput
from nnhal.common.validation.valid_model import InvalidOperation, OperationId


@dataclass(frozen=True)
class Spec:
    """What the builder cannot infer of an output, passed as `out=`. None is left to the builder."""

    scale: float | None = None
    zero_point: int | None = None
    type: AnyOperandType | npt.DTypeLike | None = None
    shape: Sequence[int | None] | None = None
    extension_params: bytes | None = None


@dataclass(frozen=True, eq=False)
class Value:
    """An operand of a model under construction.

    `producer` is the number of the operation that writes it, or None for an input or a constant.
    """

    _tensor: Tensor
    producer: int | None
    # Its shape with the model's unknown extents set to each of a few trial sizes.
    _trials: Sequence[PartialShape]

    def __repr__(self) -> str:
        return f"<Value {self.index}: {self.type.name} {describe_shape(self.shape)}>"

    @property
    def index(self) -> int:
        return self._tensor.index

    @property
    def type(self) -> AnyOperandType:
        return self._tensor.type

    @property
    def shape(self) -> PartialShape:
        """None is an unknown extent, or an unknown rank."""
        return self._tensor.known_shape

    @property
    def scale(self) -> float:
        return self._tensor.scale

    @property
    def zero_point(self) -> int:
        return self._tensor.zero_point


TensorLike: TypeAlias = Value | npt.ArrayLike


@dataclass(frozen=True)
class BuiltOperation:
    """An operation as it went into the model.

    `parameters` has every input by name, defaults included: a constant scalar as its stored value,
    an omitted tensor as None, a subgraph as its index in `Model.referenced`, and anything else as
    a Value.
    """

    type: AnyOperationType
    name: str
    parameters: Mapping[str, Any] = field(hash=False)
    outputs: Sequence[Value]


class BuilderError(BadInput):
    """A mistake in building a model. `code` names its kind, and starts the message."""

    code: ClassVar[str]

    def __str__(self) -> str:
        return f"{self.code}: {super().__str__()}"


class InvalidParameter(BuilderError):
    """An operand or parameter is missing, unknown, or of the wrong type, count or value.

    `operation` is the operation at fault, if any, and `fact` is the rest of the message.
    """

    code = "INVALID_PARAMETER"

    def __init__(
        self, fact: object = "", aspect: Aspect = Aspect.VALUE, operation: OperationId | None = None
    ) -> None:
        super().__init__(f"{operation}: {fact}" if operation else fact)
        self.fact, self.aspect, self.operation = str(fact), aspect, operation

    @classmethod
    def of(cls, error: Exception) -> "InvalidParameter":
        """Restates an error of validation, keeping its fields."""
        if isinstance(error, InvalidOperation):
            return cls(error.fact, error.aspect, error.operation)
        return cls(str(error))


class OperationForbidden(BuilderError):
    """The call is not allowed on a finished model, or not yet on an unfinished one."""

    code = "OPERATION_FORBIDDEN"
