"""What a fault is: a named change to a good device, made from outside it."""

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
    """`since` is the first version that has what the fault breaks."""

    name: str
    description: str
    since: Version
    install: Callable[[Parts], None]


FAULTS: dict[str, Fault] = {}
_F = TypeVar("_F", bound=Callable[..., Any])


def declares(
    install: Callable[[Parts, Any], None], since: Version = Version.V1_0
) -> Callable[[_F], _F]:
    """A decorator that makes a fault of a function, named and described as the function is."""

    def declare(function: _F) -> _F:
        name = function.__name__.replace("_", "-")
        description = (function.__doc__ or "").strip()
        FAULTS[name] = Fault(name, description, since, lambda parts: install(parts, function))
        return function

    return declare


def on_parts(since: Version = Version.V1_0) -> Callable[[_F], _F]:
    """`declares`, for a function that changes the Parts itself."""
    return declares(lambda parts, install: install(parts), since)
