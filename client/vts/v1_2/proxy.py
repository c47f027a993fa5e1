"""The 1.2 interface of the device under test."""

from typing import cast

from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.hal_v1_2.proxy import Proxy


def proxy_of(device: DeviceUnderTest) -> Proxy:
    """The checks of this package run only on interfaces from 1.2 on."""
    return cast(Proxy, device.proxy)
