"""The objects that a program holds. A handle is a number that is never used again."""

import itertools
from typing import Any

from nnhal.client.ndk.errors import NdkError, bad_data
from nnhal.common.nnapi.codes import ResultCode

_objects: dict[int, tuple[str, object]] = {}
_devices: dict[object, int] = {}
_numbers = itertools.count(0x10000, 16)


def add(kind: str, value: object) -> int:
    """Returns a new handle for `value`, except that a device always has the same one."""
    handle = next(_numbers)
    if kind == "Device":
        handle = _devices.setdefault(value, handle)
    _objects[handle] = kind, value
    return handle


def get(kind: str, handle: int | None) -> Any:
    if not handle:
        raise NdkError(ResultCode.UNEXPECTED_NULL, f"a {kind} is null")
    found, value = _objects.get(handle, (None, None))
    if found != kind:
        raise bad_data(f"{handle:#x} is not a {kind}, or has been freed")
    return value


def remove(handle: int) -> None:
    del _objects[handle]
