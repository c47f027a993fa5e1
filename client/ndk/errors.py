"""The result code of each error, and the log that has the reasons."""

import logging
import os
import sys

from nnhal.common.model.errors import HalError
from nnhal.common.nnapi.codes import RESULT_OF_STATUS, ResultCode
from nnhal.common.support.console import printable
from nnhal.common.support.errors import BadInput, CallTimeout, NnhalError, Unreachable
from nnhal.hal_v1_0.transport.link import Overloaded, Unauthenticated


class NdkError(NnhalError):
    """A call fails with `code`, and still gives any `result`."""

    def __init__(self, code: ResultCode, reason: str, result: int | None = None) -> None:
        super().__init__(reason)
        self.code, self.result = code, result


def bad_data(reason: str) -> NdkError:
    return NdkError(ResultCode.BAD_DATA, reason)


def bad_state(reason: str) -> NdkError:
    return NdkError(ResultCode.BAD_STATE, reason)


def require_index(index: int, count: int, kind: str) -> None:
    if not 0 <= index < count:
        raise bad_data(f"there is no {kind} {index}: the model has {count}")


_CODES = {
    Unauthenticated: ResultCode.UNAVAILABLE_DEVICE,
    Unreachable: ResultCode.DEAD_OBJECT,
    CallTimeout: ResultCode.MISSED_DEADLINE_TRANSIENT,
    Overloaded: ResultCode.RESOURCE_EXHAUSTED_TRANSIENT,
    BadInput: ResultCode.BAD_DATA,
}


def result_of(error: BaseException) -> ResultCode:
    """Returns the code with which a program is told of `error`."""
    if isinstance(error, NdkError):
        return error.code
    if isinstance(error, MemoryError):
        return ResultCode.OUT_OF_MEMORY
    if isinstance(error, HalError):
        return RESULT_OF_STATUS[error.status]
    return next((c for kind, c in _CODES.items() if isinstance(error, kind)), ResultCode.OP_FAILED)


def report(function: str, error: BaseException) -> ResultCode:
    """Logs why `function` fails, and returns its code."""
    code = result_of(error)
    reason = error if isinstance(error, NnhalError) else f"{type(error).__name__}: {error}"
    # Trying a small buffer is how a program learns an output's shape.
    level = logging.INFO if code is ResultCode.OUTPUT_INSUFFICIENT_SIZE else logging.ERROR
    log.log(level, "%s: %s: %s", function, code.name, reason)
    return code


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(f"libneuralnetworks: {printable(record.getMessage())}\n")
            sys.stderr.flush()
        except (AttributeError, OSError, ValueError):  # The program has closed it.
            pass


log = logging.getLogger("nnhal.ndk")
log.addHandler(_ToStandardError())
log.propagate = False  # A Python program's own log may go to standard output.
_LEVELS = {"info": logging.INFO, "off": logging.CRITICAL}
log.setLevel(_LEVELS.get(os.environ.get("NNHAL_LOG", ""), logging.WARNING))
