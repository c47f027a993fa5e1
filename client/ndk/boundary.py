"""Turns a C call into a call of its entry in `api`, and any exception into a result code."""

import ctypes
from collections.abc import Callable
from typing import Any

from nnhal.client.ndk import handles
from nnhal.client.ndk.api import API
from nnhal.client.ndk.errors import NdkError, report
from nnhal.common.nnapi.codes import ResultCode
from nnhal.common.nnapi.functions import FUNCTIONS, PREFIX, Function, ctype_of

_ANSWER = ctypes.POINTER(ctypes.c_int64)
# What a program finds in a result after a failure. Any other is left as it was.
_FAILED = {"Event_getSyncFenceFd": -1, "Execution_getDuration": 2**64 - 1}
# The program may keep a pointer to a text for ever.
_texts: dict[str, ctypes.Array[ctypes.c_char]] = {}


def install(table: int) -> None:
    """Fills the table of shim.c, at the address `table`, with a callback for each function."""
    slots = (ctypes.c_void_p * len(_CALLBACKS)).from_address(table)
    slots[:] = [ctypes.cast(callback, ctypes.c_void_p).value for callback in _CALLBACKS]


def _callback(function: Function) -> Any:
    call = _freeing(function) if function.returns == "void" else _calling(function)

    def callback(answer: Any, *arguments: Any) -> None:
        try:
            answer[0] = call(*arguments)
        except Exception as error:
            answer[0] = report(PREFIX + function.name, error)
        except BaseException:  # With no answer, shim.c raises Ctrl-C again in the program.
            pass

    types = (ctype_of(parameter.type) for parameter in function.parameters)
    return ctypes.CFUNCTYPE(None, _ANSWER, *types)(callback)


def _freeing(function: Function) -> Callable[..., int]:
    entry, kind = API[function.name], function.name.removesuffix("_free")

    def call(handle: int | None) -> int:
        if handle:
            value = handles.get(kind, handle)
            handles.remove(handle)
            entry(value)
        return ResultCode.NO_ERROR

    return call


def _calling(function: Function) -> Callable[..., int]:
    entry, parameters = API[function.name], function.parameters
    if function.returns != "int":
        return entry
    pointers = [(at, p) for at, p in enumerate(parameters) if p.type.endswith("*")]
    required = [(at, p.name) for at, p in pointers if not p.may_be_null]
    objects = [(at, p.handle) for at, p in pointers if p.handle and not p.is_result]

    def resolved(arguments: tuple[Any, ...]) -> list[Any]:
        for position, name in required:
            if not arguments[position]:
                raise NdkError(ResultCode.UNEXPECTED_NULL, f"{name} is null")
        given = list(arguments)
        for position, kind in objects:
            given[position] = handles.get(kind, given[position])
        return given

    def call(*arguments: Any) -> int:
        return entry(*resolved(arguments)) or ResultCode.NO_ERROR

    if not (last := parameters[-1]).is_result:
        return call
    cell, created = ctype_of(last.type[:-1]), last.handle
    failed = 0 if created else _FAILED.get(function.name)

    def call_for_result(*arguments: Any) -> int:
        if arguments[-1] and failed is not None:
            cell.from_address(arguments[-1]).value = failed
        *given, address = resolved(arguments)
        try:
            result = entry(*given)
        except NdkError as error:
            if error.result is not None:
                cell.from_address(address).value = error.result
            raise
        if created:
            result = handles.add(created, result)
        elif isinstance(result, str):
            text = ctypes.create_string_buffer(result.encode(errors="replace"))
            result = ctypes.addressof(_texts.setdefault(result, text))
        cell.from_address(address).value = result
        return ResultCode.NO_ERROR

    return call_for_result


_CALLBACKS = list(map(_callback, FUNCTIONS.values()))
