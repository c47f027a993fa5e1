"""What a device answers, in a form that every version converts to and from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Self

from nnhal.common.model.enums import ErrorStatus, FenceState, Priority
from nnhal.common.model.errors import error_for
from nnhal.common.model.graph import Array, Buffer, Shape


class Mode(StrEnum):
    """A way to execute. Before 1.2 there is only ASYNC, which AIDL lacks. FENCED needs 1.3.

    In the library, BURST is LOCAL_BURST where that is possible, and otherwise STREAM_BURST, which
    is the burst over gRPC. REUSABLE is emulated there, on an interface that lacks IExecution.
    """

    ASYNC = "async"
    SYNC = "sync"
    BURST = "burst"
    STREAM_BURST = "stream_burst"
    LOCAL_BURST = "local_burst"
    FENCED = "fenced"
    REUSABLE = "reusable"


class OutputShape(NamedTuple):
    dimensions: Shape
    is_sufficient: bool


class Timing(NamedTuple):
    """An execution's times in microseconds, or None. That in the driver includes the other."""

    time_on_device: int | None = None
    time_in_driver: int | None = None


NO_TIMING = Timing()


@dataclass(frozen=True)
class CompilationCache:
    """The files that let a device prepare a model again, and the token they were saved under."""

    token: bytes
    model_cache: Sequence[bytes] = field(repr=False)
    data_cache: Sequence[bytes] = field(repr=False)


# Not frozen, which would make each one several times as slow to construct.
@dataclass(kw_only=True, slots=True)
class Reply:
    """A call's status and message. With a callback, `launch` is the status of the call itself."""

    status: ErrorStatus = ErrorStatus.NONE
    message: str = ""
    launch: ErrorStatus | None = None

    def __str__(self) -> str:
        return self.status.name + (f" ({self.message})" if self.message else "")

    def check(self) -> Self:
        """Returns this reply if it is a success, or else raises the HalError for its status."""
        if self.status is not ErrorStatus.NONE:
            raise error_for(self.status, self.message)
        return self


@dataclass(kw_only=True, slots=True)
class Supported(Reply):
    operations: Sequence[bool] = ()
    reasons: Mapping[int, str] = field(default_factory=dict)


@dataclass(kw_only=True, slots=True)
class Preparation(Reply):
    model_id: str = ""
    cache: CompilationCache | None = None


@dataclass(kw_only=True, slots=True)
class ExecutionResult(Reply):
    """An execution's reply, with its inline output `pools` by index. `values` are never sent.

    `fence` is the final state of a fenced execution's fence, if it had one.
    """

    shapes: Sequence[OutputShape] = ()
    timing: Timing = NO_TIMING
    pools: Mapping[int, Buffer] = field(default_factory=dict)
    timing_fenced: Timing = NO_TIMING
    fence: FenceState | None = None
    values: Sequence[Array] = field(default=(), repr=False)


@dataclass(kw_only=True, slots=True)
class FencedLaunch(Reply):
    """The ids of a fenced execution's fence, if it is not over yet, and of its callback."""

    fence: str = ""
    callback: str = ""


@dataclass(kw_only=True, slots=True)
class Allocation(Reply):
    buffer_id: str = ""
    token: int = 0


@dataclass(frozen=True)
class CallOptions:
    """What HAL 1.3 adds to calls. Times are in seconds, and `tokens` follow a request's pools."""

    priority: int = Priority.MEDIUM
    deadline: float | None = None
    loop_timeout: float | None = None
    duration: float | None = None
    wait_for: Sequence[str] = ()
    tokens: Sequence[int] = ()
