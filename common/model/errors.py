"""An error for each ErrorStatus. A servicer turns one into a reply, and a client turns it back."""

from typing import Any, ClassVar, Self

from nnhal.common.model.enums import ErrorStatus
from nnhal.common.support.errors import (
    NnhalError,
)


class HalError(NnhalError):
    """A failure that the HAL reports as an ErrorStatus."""

    status: ClassVar[ErrorStatus]
    _new_message: str | None = None

    def __str__(self) -> str:
        return self._new_message or super().__str__()

    def with_message(self, message: str) -> Self:
        """Returns a copy of the same class and status that says `message`.

        A subclass's constructor may take anything, so it is not called.
        """
        base: Any = type(self)
        while base.__module__ != "builtins":  # The class that decides the object's layout.
            base = base.__base__
        copy: Self = base.__new__(type(self), *self.args)
        state: Any = object.__getstate__(self)  # A pair, if the class has slots.
        for part in state if isinstance(state, tuple) else [state]:
            for name, value in (part or {}).items():
                object.__setattr__(copy, name, value)
        object.__setattr__(copy, "_new_message", message)  # The class may be frozen.
        return copy


class DeviceUnavailable(HalError):
    """The device is offline or busy."""

    status = ErrorStatus.DEVICE_UNAVAILABLE


class GeneralFailure(HalError):
    """The call was well formed, and could not be completed."""

    status = ErrorStatus.GENERAL_FAILURE


class OutputInsufficientSize(HalError):
    """An output's buffer is too small for its value."""

    status = ErrorStatus.OUTPUT_INSUFFICIENT_SIZE


class InvalidArgument(HalError):
    """An argument of the call breaks a rule of the HAL."""

    status = ErrorStatus.INVALID_ARGUMENT


class InvalidModel(InvalidArgument):
    """The model breaks a rule of the HAL."""


class InvalidRequest(InvalidArgument):
    """The request does not fit its model or its pools."""


class MissedDeadline(HalError):
    """A deadline or a loop timeout passed."""


class MissedDeadlineTransient(MissedDeadline):
    """The work ran out of time, and might not on another try."""

    status = ErrorStatus.MISSED_DEADLINE_TRANSIENT


class MissedDeadlinePersistent(MissedDeadline):
    """The work could not have been done in time."""

    status = ErrorStatus.MISSED_DEADLINE_PERSISTENT


class ResourceExhausted(HalError):
    """The device lacks the resources for the work."""


class ResourceExhaustedTransient(ResourceExhausted):
    """The resources are in use, and may be free later."""

    status = ErrorStatus.RESOURCE_EXHAUSTED_TRANSIENT


class ResourceExhaustedPersistent(ResourceExhausted):
    """The work needs more than the device will ever give."""

    status = ErrorStatus.RESOURCE_EXHAUSTED_PERSISTENT


def error_for(status: ErrorStatus, message: str) -> HalError:
    """Returns the HalError for a reply whose status is not NONE."""
    kinds = (
        *(DeviceUnavailable, GeneralFailure, OutputInsufficientSize, InvalidArgument),
        *(MissedDeadlineTransient, MissedDeadlinePersistent),
        *(ResourceExhaustedTransient, ResourceExhaustedPersistent),
    )
    kind = next(kind for kind in kinds if kind.status is status)
    return kind(message or status.name)
