"""ANeuralNetworksDevice: the devices that the library is given, and then its own."""

import functools
import threading
from collections.abc import Sequence

from nnhal.client.library.device import Device as Connection
from nnhal.client.library.device import connect
from nnhal.client.ndk.settings import Settings
from nnhal.common.model.enums import DeviceType, Version
from nnhal.common.nnapi.codes import REFERENCE_DEVICE
from nnhal.common.support.about import software_version

FEATURE_LEVEL = max(Version).feature_level
_UNKNOWN_TYPE = 0
_connecting = threading.Lock()


class Device:
    """The reference device, which runs in the program's process. Any other is a Remote."""

    name: str = REFERENCE_DEVICE
    type: int = DeviceType.CPU
    version_string: str = software_version()
    feature_level: int = FEATURE_LEVEL

    def wait(self) -> None:
        """Raises unless the device is alive."""


class Remote(Device):
    """A HAL device. Its name is its own, with a number if one of `others` has the same."""

    def __init__(self, connection: Connection, others: Sequence[Device]) -> None:
        self.connection, info = connection, connection.info()
        self.capabilities = info.capabilities
        self.has_cache = bool(info.num_model_cache or info.num_data_cache)
        self.type = info.type or _UNKNOWN_TYPE
        self.version_string = info.version_string or "UNKNOWN"
        self.feature_level = connection.version.feature_level
        stem, taken = info.name or "nnhal-device", {each.name for each in others}
        names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
        self.name = next(name for name in names if name not in taken)

    def wait(self) -> None:
        self.connection.info()


REFERENCE = Device()
settings = functools.cache(Settings.read)


def all_devices() -> Sequence[Device]:
    """Connects on first use. Raises if a device cannot be reached, lest its absence go unseen."""
    with _connecting:
        return _connected()


@functools.cache
def _connected() -> Sequence[Device]:
    given, devices = settings(), list[Remote]()
    try:
        for target in given.targets:
            connection = connect(target, given.version, given.timeout, given.credentials)
            devices.append(Remote(connection, [*devices, REFERENCE]))
    except BaseException:
        for device in devices:
            device.connection.close()
        raise
    return (*devices, REFERENCE)
