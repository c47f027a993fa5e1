"""The two ways in which a builder refuses a call. A refused call changes nothing."""

from typing import ClassVar

from nnhal.common.operations.op import Aspect
from nnhal.common.support.errors import BadInput
from nnhal.common.validation.valid_model import InvalidOperation, OperationId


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
