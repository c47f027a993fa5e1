"""The 1.3 interface of the device under test."""

from collections.abc import Iterator
from typing import Any, cast

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Scope
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.common.model.replies import Mode
from nnhal.hal_v1_3.proxy import Proxy


def proxy_of(device: DeviceUnderTest) -> Proxy:
    """The checks of this package run only on interfaces from 1.3 on."""
    return cast(Proxy, device.proxy)


def with_options(prepared: Prepared, **options: Any) -> Prepared:
    """The same prepared model, executed with other CallOptions."""
    return Prepared(
        cast(Proxy, prepared.proxy).with_options(**options), prepared.model, prepared.id
    )


def each_call(scope: Scope, case: Case | None) -> Iterator[tuple[str, tuple[Mode]]]:
    """The ways to execute that 1.3 has its own form of. A burst is still that of 1.2."""
    for mode in (Mode.ASYNC, Mode.SYNC, Mode.FENCED):
        yield mode, (mode,)
