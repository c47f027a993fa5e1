"""Finding a driver by name. Each is imported only when it is chosen."""

import os
import sys
from importlib import metadata

from nnhal.common.driver import Driver
from nnhal.common.errors import BadInput, NnhalError

ENTRY_POINT_GROUP = "nnhal.drivers"
_BUILT_IN = {"reference": "nnhal.server.drivers.reference:ReferenceDriver"}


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
    except Exception as error:
        raise BadInput(f"driver {name} did not load: {type(error).__name__}: {error}") from error
    if not isinstance(driver, Driver):
        raise BadInput(f"driver {name} is a {type(driver).__name__}, not a nnhal.common.Driver")
    return driver
