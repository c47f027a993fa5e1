"""Why an operation stays off the device."""

from dataclasses import dataclass
from enum import StrEnum

from nnhal.common.model.enums import Version
from nnhal.common.support.errors import NnhalError


class Cause(StrEnum):
    """The kind of thing that keeps an operation off the device."""

    NO_HAL_FORM = "no HAL form"
    VERSION = "HAL version"
    TYPE = "type"
    RANK = "rank"
    OPTION = "option"
    SHAPE = "shape"
    DECLINED = "device refused"
    NOT_PREPARED = "device failed to prepare"


@dataclass(frozen=True)
class Fallback:
    """Says why the source's operation number `index`, whose name is `op`, runs on the host."""

    index: int
    op: str
    cause: Cause
    reason: str

    def to_json(self) -> dict[str, object]:
        cause, reason = self.cause.name.lower(), f"{self.cause}: {self.reason}"
        return {"index": self.index, "op": self.op, "cause": cause, "reason": reason}


class NotFullyDelegated(NnhalError):
    """The whole model had to run on the device, and some of it cannot."""


class Unmappable(Exception):
    """An operation has no HAL form. `place` starts the message, if the fault is in a subgraph."""

    def __init__(self, cause: Cause, reason: str, place: str = "") -> None:
        super().__init__(reason)
        self.cause, self.place = cause, place

    def __str__(self) -> str:
        return self.place + super().__str__()


def require(holds: object, cause: Cause, reason: str) -> None:
    if not holds:
        raise Unmappable(cause, reason)


def spelled(version: Version) -> str:
    """Names a version. An AIDL one also gets its feature level, by which Android's API knows it."""
    return f"HAL {version}" + f" (feature level {version.aidl + 4})" * bool(version.aidl)


def require_since(version: Version, since: Version, feature: str) -> None:
    require(version >= since, Cause.VERSION, f"{feature} needs {spelled(since)}")
