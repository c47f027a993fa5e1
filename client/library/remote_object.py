"""What the library's handles on a device's objects share."""

from typing import Any, Self

from nnhal.hal_v1_0.transport.pools import discard


class RemoteObject:
    """An object on the device, freed by `close` or at the end of a `with` block."""

    def __init__(self, proxy: Any, object_id: str) -> None:
        self._proxy = proxy
        self._id = object_id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        discard(self._proxy.link, self._id)
