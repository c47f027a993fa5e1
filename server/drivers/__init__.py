"""Finding a driver by name. Each is imported only when it is chosen."""

import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import metadata

from nnhal.common.driver import Capabilities, Driver
from nnhal.common.enums import DeviceType
from nnhal.common.errors import BadInput, NnhalError

ENTRY_POINT_GROUP = "nnhal.drivers"
_BUILT_IN = {"reference": "nnhal.server.drivers.reference:ReferenceDriver"}
_ATTRIBUTES: dict[str, type] = {
    "name": str,
    "type": DeviceType,
    "version_string": str,
    "capabilities": Capabilities,
    "extensions": Sequence,
}


def load_driver(name: str) -> Driver:
    """A built-in driver, an entry point's, or "package.module:Class". Raises BadInput."""
    if ":" in name:
        reference = name
        # Last, so that a user's own files cannot stand in for a library.
        sys.path.append(os.getcwd())
    elif name in _BUILT_IN:
        reference = _BUILT_IN[name]
    else:
        installed = {e.name: e.value for e in metadata.entry_points(group=ENTRY_POINT_GROUP)}
        if name not in installed:
            choices = ", ".join(sorted(_BUILT_IN | installed))
            raise BadInput(f"no driver is named {name!r}; use {choices}, or package.module:Class")
        reference = installed[name]
    if not metadata.EntryPoint.pattern.fullmatch(reference):
        raise BadInput(f"driver {name!r} must be written package.module:Class")
    try:
        driver = metadata.EntryPoint(name, reference, ENTRY_POINT_GROUP).load()()
    except NnhalError:
        raise
    except (Exception, SystemExit) as error:  # A script may exit as it is imported.
        cause = f"{type(error).__name__}: {error}{_place_of(error)}"
        raise BadInput(f"driver {name} did not load: {cause}") from error
    if not isinstance(driver, Driver):
        raise BadInput(f"driver {name} is a {type(driver).__name__}, not a nnhal.common.Driver")
    for attribute, kind in _ATTRIBUTES.items():
        if not isinstance(value := getattr(driver, attribute), kind):
            raise BadInput(f"driver {name}: {attribute} is {value!r}, must be a {kind.__name__}")
    return driver


def _place_of(error: BaseException) -> str:
    """The innermost line that is not the import system's or this file's, if there is one."""
    machinery = ("<frozen", __file__, os.path.dirname(importlib.__file__))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(machinery):
            return f" ({frame.filename}:{frame.lineno})"
    return ""
