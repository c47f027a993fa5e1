"""Reads the public Python names, with their members, parameters and values.

Signatures come from the live objects, because the builder's methods are made at import and a
default that is written as a name can change its value. griffe finds the attributes of instances.
"""

import enum
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator
from inspect import Parameter
from pathlib import Path

import griffe

import nnhal.client
from tools.promises.surface import REQUIRED, Surface

MODULES = (
    "nnhal.client",
    "nnhal.client.builder",
    "nnhal.client.cases",
    "nnhal.client.tflite",
    "nnhal.common",
    "nnhal.common.signature",
    "nnhal.server",
    "nnhal.server.drivers.torch",
    "nnhal.server.drivers.xnnpack",
    "nnhal.server.profiles",
)
_REPEATED_IN_CLIENT = ("nnhal.client.builder", "nnhal.client.cases")
# Users get these from the library, and could not name the arguments of their constructors.
_MADE_BY_THE_LIBRARY = {
    "BuiltOperation",
    "Burst",
    "DelegatedModel",
    "Device",
    "DeviceBuffer",
    "Executable",
    "Explanation",
    "Fence",
    "FencedExecution",
    "NoLocalBurst",
    "Node",
    "ParityReport",
    "Plan",
    "PreparedModel",
    "Profile",
    "TfliteModel",
    "ValidModel",
    "Value",
}
# Classes whose docstring says that only these members are public.
_ONLY = {"Profile": {"apply"}}
_PROTOCOLS = {"__call__", "__contains__", "__enter__", "__getitem__", "__iter__", "__len__"}

_parse = functools.cache(griffe.visit)
_Entries = Iterator[tuple[str, set[str]]]


def read(modules: tuple[str, ...] = MODULES) -> Surface:
    surface: Surface = {}
    for name in modules:
        module = importlib.import_module(name)
        for exported in module.__all__:
            value = getattr(module, exported)
            if name in _REPEATED_IN_CLIENT and getattr(nnhal.client, exported, None) is value:
                surface[f"{name}.{exported}"] = {"as in nnhal.client"}
            else:
                surface.update(_describe(f"{name}.{exported}", value))
    return surface


def _describe(name: str, value: object) -> _Entries:
    if inspect.isclass(value):
        yield from _class(name, value)
    elif inspect.isroutine(value):
        yield name, {"callable"}
        yield from _parameters(name, value)
    else:
        yield name, set()


def _class(name: str, kind: type) -> _Entries:
    # Users catch an error by its bases, and use an enum or a list as what it is built on.
    bases = [
        base
        for base in kind.__mro__[1:-1]
        if base.__module__ == "builtins" or issubclass(base, Exception)
    ]
    yield name, {"class", *(f"is a {base.__name__}" for base in bases)}
    own = [base for base in kind.__mro__ if _is_ours(base, kind)]
    members = {member for base in own for member in (*vars(base), *_attributes(base))}
    if "__init__" in members and not issubclass(kind, enum.Enum):
        if kind.__name__ not in _MADE_BY_THE_LIBRARY:
            yield from _parameters(name, kind.__init__, is_method=True)
    elif issubclass(kind, tuple):
        yield from _parameters(name, kind)
    for member in members & _ONLY.get(kind.__name__, members):
        if not member.startswith("_") or member in _PROTOCOLS:
            yield from _member(f"{name}.{member}", kind, member)


def _member(name: str, kind: type, member: str) -> _Entries:
    value = getattr(kind, member, None)
    traits = {REQUIRED} if member in getattr(kind, "__abstractmethods__", ()) else set()
    if issubclass(kind, enum.Enum) and member in kind.__members__:
        yield name, {f"value {kind[member].value!r}"}
    elif inspect.isroutine(value) and not isinstance(value, functools.cached_property):
        yield name, traits | {"callable"}
        is_method = inspect.isfunction(inspect.getattr_static(kind, member))
        if not member.startswith("_"):
            yield from _parameters(name, value, is_method)
    else:
        yield name, traits | {"attribute"}


def _is_ours(base: type, kind: type) -> bool:
    return base.__module__.partition(".")[0] == kind.__module__.partition(".")[0]


def _attributes(kind: type) -> list[str]:
    """Returns the names that a class's source declares, or sets on `self` in `__init__`."""
    file = Path(inspect.getfile(kind))
    return list(_parse(kind.__module__, file, file.read_text())[kind.__qualname__].attributes)


def _parameters(name: str, function: Callable[..., object], is_method: bool = False) -> _Entries:
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    for position, parameter in enumerate(parameters):
        if parameter.kind is Parameter.VAR_POSITIONAL:
            yield f"{name}(*)", {f"position {position}"}
        elif parameter.kind is Parameter.VAR_KEYWORD:
            yield f"{name}(**)", set()
        elif not parameter.name.startswith("_"):
            traits = {_default(parameter.default)}
            if parameter.kind is not Parameter.KEYWORD_ONLY:
                traits.add(f"position {position}")
            if parameter.kind is not Parameter.POSITIONAL_ONLY:
                traits.add("keyword")
            yield f"{name}({parameter.name})", traits


def _default(value: object) -> str:
    if value is Parameter.empty:
        return REQUIRED
    if isinstance(value, enum.Enum):
        return f"default {value.name}"
    # The text of any other object may change, as it does when its class gains a field.
    is_plain = value is None or isinstance(value, int | float | str | bytes | tuple)
    return f"default {value!r}" if is_plain else "optional"
