"""What faults and quirks share: a catalog of named changes to a device, and ways to make them.

A change is made from outside, by wrapping the driver, the device or the server's messages.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias, TypeVar

from nnhal.common.hosting.device import PreparedModel
from nnhal.common.hosting.host import Host
from nnhal.common.model.enums import Version
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.model.request import Request
from nnhal.common.support.errors import BadInput
from nnhal.common.support.spelling import suggestion
from nnhal.common.validation.requests import ValidRequest
from nnhal.common.validation.valid_model import Node, ValidModel
from nnhal.hal_v1_0.convert import Wire
from nnhal.server.interception import Behaviour, Handler, Layer, layer_of
from nnhal.server.wrappers import DeviceWrapper, DriverWrapper, PreparedWrapper

_NEWEST = max(Version)
_F = TypeVar("_F", bound=Callable[..., object])
# Edits a message in place, or yields the messages to send instead. A unary call needs exactly one.
Filter: TypeAlias = Callable[[Wire], Iterator[Wire] | None]
Execute: TypeAlias = Callable[[], ExecutionResult]
# Gets the model, the request, whether timing was asked for, and the unchanged execution to call.
Around: TypeAlias = Callable[[ValidModel, Request, bool, Execute], ExecutionResult]


@dataclass
class Parts:
    """What a server is about to serve. An alteration wraps or replaces these."""

    host: Host
    layers: list[Layer] = field(default_factory=list)


@dataclass(frozen=True)
class Alteration:
    """A fault or a quirk. `since` is the first HAL version that has the feature which it changes.

    `until` is the last, for a fault that cannot show later. `clause` says where the HAL allows a
    quirk. Two that `decide` the same thing contradict.
    """

    name: str
    description: str
    since: Version
    install: Callable[[Parts], None]
    clause: str = ""
    decides: str = ""
    until: Version = _NEWEST


class Catalog:
    """The alterations of one kind, which `noun` names in messages."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._declared: dict[str, Alteration] = {}

    def __iter__(self) -> Iterator[Alteration]:
        """Yields the alterations in the order in which they were declared."""
        return iter(self._declared.values())

    def declares(
        self, install: Callable[[Parts, Any], None], since: Version = Version.V1_0, **facts: Any
    ) -> Callable[[_F], _F]:
        """Returns a decorator that registers a function under its name, for `install` to apply."""

        def declare(function: _F) -> _F:
            name = function.__name__.replace("_", "-")
            description = (function.__doc__ or "").strip().partition("\n")[0]
            self._declared[name] = Alteration(
                name, description, since, lambda parts: install(parts, function), **facts
            )
            return function

        return declare

    def on_parts(self, since: Version = Version.V1_0, **facts: Any) -> Callable[[_F], _F]:
        """Returns a decorator that registers a function which changes the Parts itself."""
        return self.declares(lambda parts, install: install(parts), since, **facts)

    def choose(self, names: Iterable[str], version: Version) -> list[Alteration]:
        """Returns the named alterations, each once.

        Raises BadInput if one is unknown or too new for `version`, or if two contradict each other.
        """
        chosen = [self._find(name, version) for name in dict.fromkeys(names)]
        deciders: dict[str, Alteration] = {}
        for each in chosen:
            if each.decides and (other := deciders.setdefault(each.decides, each)) is not each:
                raise BadInput(
                    f"the {self._noun}s {other.name} and {each.name} contradict each other: "
                    f"both decide {each.decides}"
                )
        return chosen

    def _find(self, name: str, version: Version) -> Alteration:
        noun = self._noun
        if name not in self._declared:
            meant = suggestion(name, self._declared)
            hint = f"did you mean {meant}? " if meant else ""
            raise BadInput(f"no {noun} is named {name!r}; {hint}--list-{noun}s shows them")
        if (since := self._declared[name].since) > version:
            raise BadInput(f"the {noun} {name} needs HAL {since}, but the device is {version}")
        if (until := self._declared[name].until) < version:
            raise BadInput(
                f"the {noun} {name} cannot show after HAL {until}, and the device is {version}"
            )
        return self._declared[name]


def listing(alterations: Sequence[Alteration]) -> str:
    """Returns a line for each alteration, with its name and what it does."""
    width = max(len(each.name) for each in alterations)
    return "\n".join(f"{each.name:<{width}}  {each.description}" for each in alterations)


def _place_of(call: Wire, name: str) -> tuple[Wire, str] | None:
    """Finds the field that HAL 1.3 calls `name`. AIDL's may be in a config, or end in _ns."""
    holders, fields = (call, getattr(call, "config", None)), (name, f"{name}_ns")
    return next(((h, f) for h in holders for f in fields if hasattr(h, f)), None)


def setting_of(call: Wire, name: str) -> int | None:
    """Returns a call's setting by its name in HAL 1.3, or None if the call does not give it."""
    if not (place := _place_of(call, name)):
        return None
    holder, field = place
    is_time = holder.DESCRIPTOR.fields_by_name[field].has_presence
    value: int = getattr(holder, field)
    return None if is_time and (value < 0 or not holder.HasField(field)) else value


def change_setting(call: Wire, name: str, value: int | None) -> None:
    """Sets or clears a setting by its name in HAL 1.3, if the call has a place for it."""
    if place := _place_of(call, name):
        place[0].ClearField(place[1])
        if value is not None:
            setattr(*place, value)


def decline(parts: Parts, why_unsupported: Callable[[Node], str | None]) -> None:
    """Makes the driver also decline each operation for which `why_unsupported` gives a reason."""

    class Declining(DriverWrapper):
        def why_unsupported(self, node: Node) -> str | None:
            return why_unsupported(node) or self.inner.why_unsupported(node)

    parts.host.device.driver = Declining(parts.host.device.driver)


def wrap_executions(parts: Parts, around: Around) -> None:
    """Makes every execution, by any call or burst, go through `around`."""

    class Prepared(PreparedWrapper):
        def execute(self, request: ValidRequest, measure: bool) -> ExecutionResult:
            execute = partial(self.inner.execute, request, measure)
            return around(self.model, request.source, measure, execute)

    class Device(DeviceWrapper):
        def prepare(self, model: ValidModel) -> PreparedModel:
            return Prepared(self.inner.prepare(model))

    parts.host.device = Device(parts.host.device)


def filter_incoming(parts: Parts, change: Filter) -> None:
    """Passes every message that a client sends through `change`."""

    def wrap(method: str, handler: Handler, call: Behaviour) -> Behaviour:
        streams = handler.request_streaming
        return lambda request, context: call(_filtered(request, change, streams), context)

    parts.layers.append(layer_of(wrap))


def filter_outgoing(parts: Parts, change: Filter) -> None:
    """Passes every message that the server sends through `change`."""

    def wrap(method: str, handler: Handler, call: Behaviour) -> Behaviour:
        streams = handler.response_streaming
        return lambda request, context: _filtered(call(request, context), change, streams)

    parts.layers.append(layer_of(wrap))


def _filtered(messages: Wire, change: Filter, is_stream: bool) -> Wire:
    if not is_stream:
        return next(change(messages) or iter([messages]))
    return (changed for message in messages for changed in change(message) or [message])
