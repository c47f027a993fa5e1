"""The 1.3 interface of the device under test."""

from collections.abc import Iterator
from typing import Any, cast

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Scope
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.common.model.replies import Mode
from nnhal.hal_v1_3.proxy import Proxy


def proxy_of(device: DeviceUnderTest) -> Proxy:
    """Returns the device's proxy as that of 1.3. These checks run only on 1.3 and later."""
    return cast(Proxy, device.proxy)


def with_options(prepared: Prepared, **options: Any) -> Prepared:
    """Returns the same prepared model, to be executed with other CallOptions."""
    return prepared.through(cast(Proxy, prepared.proxy).with_options(**options))


def each_call(scope: Scope, case: Case | None) -> Iterator[tuple[str, tuple[Mode]]]:
    """Yields the execution modes that take deadlines and device buffers."""
    for mode in cast(type[Proxy], scope.proxy).modes_with_options:
        yield mode, (mode,)
