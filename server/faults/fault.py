"""The registry of faults. A fault is a named change to a good device, made from outside it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nnhal.common.hosting.host import Host
from nnhal.common.model.enums import Version
from nnhal.server.interception import Layer


@dataclass
class Parts:
    """What a server is about to serve. A fault wraps or replaces these."""

    host: Host
    layers: list[Layer] = field(default_factory=list)


@dataclass(frozen=True)
class Fault:
    """A way to misbehave. `since` is the first HAL version that has the feature which it breaks."""

    name: str
    description: str
    since: Version
    install: Callable[[Parts], None]


FAULTS: dict[str, Fault] = {}
_F = TypeVar("_F", bound=Callable[..., object])
_Install = TypeVar("_Install", bound=Callable[[Parts], None])


def declares(
    install: Callable[[Parts, Any], None], since: Version = Version.V1_0
) -> Callable[[_F], _F]:
    """Returns a decorator that registers a function as a fault, with its name and docstring."""

    def declare(function: _F) -> _F:
        name = function.__name__.replace("_", "-")
        description = (function.__doc__ or "").strip()
        FAULTS[name] = Fault(name, description, since, lambda parts: install(parts, function))
        return function

    return declare


def on_parts(since: Version = Version.V1_0) -> Callable[[_Install], _Install]:
    """Returns a decorator that registers as a fault a function which changes the Parts itself."""
    return declares(lambda parts, install: install(parts), since)
