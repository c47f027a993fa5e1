"""What the library's handles on a device's objects share."""

from nnhal.common.support.closing import Closing
from nnhal.hal_v1_0.transport.link import Link
from nnhal.hal_v1_0.transport.pools import discard


class RemoteObject(Closing):
    """An object on the device, freed by `close` or at the end of a `with` block."""

    def __init__(self, link: Link, object_id: str) -> None:
        self._link = link
        self._id = object_id

    def close(self) -> None:
        discard(self._link, self._id)
