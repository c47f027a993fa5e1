"""Handing a registered pool's memory to a client on the same host. host.proto has the rules."""

import hmac
import re
import secrets
import socket
from contextlib import suppress

from nnhal.common.hosting.host import Caller
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.common.support.closing import Closing
from nnhal.common.support.shared_memory import (
    SHARE_FOR_POOLS,
    SharedPool,
    boot_id,
    close_all,
    map_sealed,
    receive_packet,
    require_spare_descriptors,
)
from nnhal.hal_v1_0.convert import Wire

# Any process can send to the socket, and must not keep a client reading.
_MOST_DATAGRAMS = 16


def _new_socket() -> socket.socket:
    if not boot_id():
        raise OSError("sharing memory needs Linux")
    require_spare_descriptors(SHARE_FOR_POOLS)
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)


def _address(name: str) -> str:
    return f"\0nnhal-pool-{name}"


class PoolInbox(Closing):
    """The socket at which a client waits for one pool. `sharing` is its PoolSharing message.

    Raises OSError if memory cannot be shared here.
    """

    def __init__(self) -> None:
        name, self._key = secrets.token_hex(16), secrets.token_bytes(32)
        self.sharing = {"name": name, "key": self._key}
        self._socket = _new_socket()
        self._socket.bind(_address(name))

    def close(self) -> None:
        self._socket.close()

    def take(self, size: int) -> memoryview | None:
        """Maps the memory that the device has sent, if any. Raises ValueError if it is unsafe."""
        with suppress(OSError):
            for _ in range(_MOST_DATAGRAMS):
                key, descriptors = receive_packet(self._socket)
                try:
                    if descriptors and hmac.compare_digest(key, self._key):
                        return memoryview(map_sealed(descriptors[0], size))
                finally:
                    close_all(descriptors)
        return None


def shared_pool(caller: Caller, size: int, sharing: Wire) -> memoryview | None:
    """Returns a new pool whose memory the client has too, or None if that cannot be."""
    host = caller.host
    # With the prefix, a client cannot steer the device to another program's socket.
    is_valid = re.fullmatch("[0-9a-f]{32}", sharing.name) and 16 <= len(sharing.key) <= 256
    if not (is_valid and size and host.limits.local_bursts):
        return None
    host.limits.require("pool_bytes", size, "a pool has {} bytes")
    with (
        host.memory.claim(size + BOOKKEEPING_BYTES, "a pool") as claim,
        suppress(OSError),
        _new_socket() as connection,
    ):
        connection.connect(_address(sharing.name))
        pool = SharedPool(size)
        socket.send_fds(connection, [sharing.key], [pool.descriptor])
        claim.pass_to(pool.memory.obj)
        return pool.memory
    return None
