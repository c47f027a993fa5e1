"""The two ways in which a builder refuses a call. A refused call changes nothing."""

from typing import ClassVar

from nnhal.common.support.errors import BadInput


class BuilderError(BadInput):
    """A mistake in building a model. `code` names its kind, and starts the message."""

    code: ClassVar[str]

    def __str__(self) -> str:
        return f"{self.code}: {super().__str__()}"


class InvalidParameter(BuilderError):
    """An operand or parameter is missing, unknown, or of the wrong type, count or value."""

    code = "INVALID_PARAMETER"


class OperationForbidden(BuilderError):
    """The call is not allowed on a finished model, or not yet on an unfinished one."""

    code = "OPERATION_FORBIDDEN"
