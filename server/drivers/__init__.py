"""Finds a driver by name. Each is imported only when it is chosen."""

import difflib
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from typing import Any

from nnhal.common import BadInput, Capabilities, DeviceType, Driver, NnhalError

ENTRY_POINT_GROUP = "nnhal.drivers"
_BUILT_IN = {
    "litert": "nnhal.server.drivers.litert:LitertDriver",
    "nnapi": "nnhal.server.drivers.nnapi:NnapiDriver",
    "onnxruntime": "nnhal.server.drivers.onnxruntime:OnnxRuntimeDriver",
    "openvino": "nnhal.server.drivers.openvino:OpenVinoDriver",
    "reference": "nnhal.server.drivers.reference:ReferenceDriver",
    "torch": "nnhal.server.drivers.torch:TorchDriver",
    "xnnpack": "nnhal.server.drivers.xnnpack:XnnpackDriver",
}
_ATTRIBUTES: dict[str, type] = {
    "name": str,
    "type": DeviceType,
    "version_string": str,
    "capabilities": Capabilities,
    "extensions": Sequence,
}
_BY_KEYWORD = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
# An annotation is text under `from __future__ import annotations`.
_NUMBERS: dict[object, tuple[Callable[[str], Any], str]] = {
    annotation: (kind, noun)
    for kind, noun in ((int, "a whole number"), (float, "a number"))
    for annotation in (kind, kind.__name__)
}


def load_driver(name: str, options: Mapping[str, str] | None = None) -> Driver:
    """Loads a built-in driver, an entry point's, or "package.module:Class". Raises BadInput.

    `options` become the keyword arguments of the class.
    """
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
            near = difflib.get_close_matches(name.lower(), _BUILT_IN | installed, 1)
            raise BadInput(
                f"no driver is named {name!r}; use {choices}, or package.module:Class"
                + (f"; did you mean {near[0]}?" if near else "")
            )
        reference = installed[name]
    if not metadata.EntryPoint.pattern.fullmatch(reference):
        raise BadInput(f"driver {name!r} must be written package.module:Class")
    try:
        factory = metadata.EntryPoint(name, reference, ENTRY_POINT_GROUP).load()
        driver = factory(**_arguments(name, factory, options) if options else {})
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


def _arguments(
    name: str, factory: Callable[..., Any], options: Mapping[str, str]
) -> dict[str, Any]:
    """Returns the options as keyword arguments: text, unless annotated as a number."""
    parameters = inspect.signature(factory).parameters.values()
    kinds = {p.name: p.annotation for p in parameters if p.kind in _BY_KEYWORD}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    arguments = {}
    for key, text in options.items():
        if key not in kinds and not takes_any:
            has = ", ".join(kinds) or "none"
            raise BadInput(f"driver {name} has no option {key!r}; it has {has}")
        read, noun = _NUMBERS.get(kinds.get(key), (str, ""))
        try:
            arguments[key] = read(text)
        except ValueError:
            raise BadInput(f"driver {name}: option {key} is {text!r}, must be {noun}") from None
    return arguments


def _place_of(error: BaseException) -> str:
    """Returns the innermost line of the traceback outside the import system and this file."""
    machinery = ("<frozen", __file__, os.path.dirname(importlib.__file__))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(machinery):
            return f" ({frame.filename}:{frame.lineno})"
    return ""
