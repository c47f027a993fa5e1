"""The 1.2 interface of the device under test."""

from typing import cast

from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.hal_v1_2.proxy import Proxy


def proxy_of(device: DeviceUnderTest) -> Proxy:
    """Returns the device's proxy as that of 1.2. These checks run only on 1.2 and later."""
    return cast(Proxy, device.proxy)
