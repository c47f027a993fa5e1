"""Calls the functions of a libneuralnetworks.so through ctypes."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

from nnhal.common.model.enums import ErrorStatus, Priority
from nnhal.common.model.errors import HalError, error_for
from nnhal.common.nnapi.codes import LIBRARY_NAME, PRIORITY_CODES, RESULT_OF_STATUS, ResultCode
from nnhal.common.nnapi.functions import FUNCTIONS, PREFIX, Function, ctype_of
from nnhal.common.support.errors import BadInput, NnhalError

_STATUS_OF_RESULT: dict[int, ErrorStatus] = {
    ResultCode.DEAD_OBJECT: ErrorStatus.DEVICE_UNAVAILABLE,
    ResultCode.OUT_OF_MEMORY: ErrorStatus.RESOURCE_EXHAUSTED_TRANSIENT,
    **{code: status for status, code in RESULT_OF_STATUS.items()},
}


class CallFailed(NnhalError):
    """A function returned `code`. `result` is what it gave nonetheless."""

    def __init__(self, function: str, code: int, result: Any) -> None:
        name = next((each.name for each in ResultCode if each == code), code)
        super().__init__(f"{PREFIX}{function} returned {name}")
        self.code, self.result = code, result

    def as_hal_error(self) -> HalError:
        """Returns the same failure as a device reports it."""
        return error_for(_STATUS_OF_RESULT.get(self.code, ErrorStatus.GENERAL_FAILURE), str(self))


class Nnapi:
    """A loaded library, with a method for each function: `Model_create`, `getDevice` and so on.

    A method returns what its function gives through its last pointer, and raises CallFailed for an
    error. Objects are addresses. Raises BadInput if the library or a function is not there.
    """

    def __init__(self, path: str | os.PathLike[str] = LIBRARY_NAME) -> None:
        self._path = os.fspath(path)
        try:
            self._library = ctypes.CDLL(self._path)
        except OSError as error:
            hint = "`hal-client ndk-path` prints the path of nnhal's own"
            raise BadInput(f"the library does not load: {error}; {hint}") from None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if not (function := FUNCTIONS.get(name) or FUNCTIONS.get(f"_{name}")):
            raise AttributeError(name)
        try:
            native = getattr(self._library, PREFIX + function.name)
        except AttributeError:
            raise BadInput(f"{self._path} has no function {PREFIX}{function.name}") from None
        native.argtypes = [ctype_of(parameter.type) for parameter in function.parameters]
        native.restype = ctype_of(function.returns)
        setattr(self, name, method := _checked(function, native))
        return method

    def devices(self) -> dict[str, int]:
        """Returns the library's devices by name."""
        found = map(self.getDevice, range(self.getDeviceCount()))
        return {self.Device_getName(device): device for device in found}

    def set_priority(self, compilation: int, priority: Priority) -> None:
        self.Compilation_setPriority(compilation, PRIORITY_CODES[priority])


def _checked(function: Function, native: Callable[..., Any]) -> Callable[..., Any]:
    if function.returns != "int":
        return native
    given = next((p.type[:-1] for p in function.parameters if p.is_result), None)
    kind = ctypes.c_char_p if given == "const char*" else given and ctype_of(given)

    def call(*arguments: object) -> Any:
        if kind:
            code = native(*arguments, ctypes.byref(cell := kind()))
            result = cell.value
        else:
            code, result = native(*arguments), None
        if code:
            raise CallFailed(function.name, code, result)
        return result.decode(errors="replace") if isinstance(result, bytes) else result

    return call
