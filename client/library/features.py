"""Reaching what HAL 1.3 adds to a proxy, without depending on that package being installed."""

from typing import Any

from nnhal.common.model.enums import Version
from nnhal.common.support.errors import BadInput
from nnhal.hal_v1_0.proxy import Proxy


def newer(proxy: Proxy, feature: str) -> Any:
    """`proxy` as one of 1.3 or later. Raises BadInput, naming `feature`, if it is older."""
    if proxy.version < Version.V1_3:
        raise BadInput(f"{feature} needs HAL 1.3, but the interface in use is {proxy.version}")
    return proxy


def with_options(proxy: Proxy, **options: Any) -> Proxy:
    """`proxy` with those CallOptions that are given; None and () are not."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    for name in ("deadline", "loop_timeout", "duration"):
        if not given.get(name, 0) >= 0:
            raise BadInput(f"{name} is {given[name]}, must be at least 0 seconds")
    if not given:
        return proxy
    feature = next(iter(given)).replace("tokens", "a device buffer")
    changed: Proxy = newer(proxy, feature).with_options(**given)
    return changed
