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

    def __init__(self, target: str, others: Sequence[Device]) -> None:
        self._target, self.connection = target, _connect(target)
        info = self.connection.info()
        self.capabilities = info.capabilities
        self.has_cache = bool(info.num_model_cache or info.num_data_cache)
        self.type = info.type or _UNKNOWN_TYPE
        self.version_string = info.version_string or "UNKNOWN"
        self.feature_level = self.connection.version.feature_level
        stem, taken = info.name or "nnhal-device", {each.name for each in others}
        names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
        self.name = next(name for name in names if name not in taken)

    def wait(self) -> None:
        self.reconnected().info()

    def reconnected(self) -> Connection:
        """Returns the connection, which is a new one if the device has died and come back."""
        with _connecting:
            if self.connection.is_lost:
                self.connection = _connect(self._target)
            return self.connection


REFERENCE = Device()
settings = functools.cache(Settings.read)


def all_devices() -> Sequence[Device]:
    """Connects on first use. Raises if a device cannot be reached, lest its absence go unseen."""
    with _connecting:
        return _connected()


@functools.cache
def _connected() -> Sequence[Device]:
    devices: list[Remote] = []
    try:
        for target in settings().targets:
            devices.append(Remote(target, [*devices, REFERENCE]))
    except BaseException:
        for device in devices:
            device.connection.close()
        raise
    return (*devices, REFERENCE)


def _connect(target: str) -> Connection:
    given = settings()
    return connect(target, given.version, given.timeout, given.credentials)
