"""Memory that two processes on one Linux host share, as sealed memfds."""

import fcntl
import functools
import mmap
import os
import resource
import socket
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# Each mapping holds a descriptor, and Linux allows about 65,000 mappings.
_MOST_DESCRIPTORS = 32768
# New bursts stop first, so that those which are open can still have their pools.
SHARE_FOR_BURSTS, SHARE_FOR_POOLS = 0.5, 0.75
# What one SCM_RIGHTS message can carry.
MOST_DESCRIPTORS = 253
_PACKET_BYTES = 1 << 16


@functools.cache
def boot_id() -> str:
    """Returns the id of the running Linux kernel, or "" if memory cannot be shared here."""
    if hasattr(os, "memfd_create") and hasattr(os, "eventfd"):
        with suppress(OSError):
            return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def require_spare_descriptors(share: float) -> None:
    """Raises OSError if more than `share` of the allowed file descriptors are in use.

    The rest are kept for gRPC's connections.
    """
    used, limit = len(os.listdir("/proc/self/fd")), resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if used > share * min(limit, _MOST_DESCRIPTORS):
        raise OSError(f"{used} file descriptors are in use, of {limit} (ulimit -n)")


class SharedPool:
    """A zero-filled memfd, which another process can map from `descriptor`. Raises OSError.

    `memory`, and any view of it, stays valid after the pool has gone.
    """

    def __init__(self, size: int, seal: bool = True) -> None:
        self.descriptor = os.memfd_create("nnhal", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, size)
        if seal:
            seals = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
            fcntl.fcntl(self.descriptor, fcntl.F_ADD_SEALS, seals)
        self.memory = memoryview(mmap.mmap(self.descriptor, size))


class _Mapping(mmap.mmap):
    memfd: tuple[int, int]  # Its device and inode.


def identity_of(pool: object) -> tuple[int, int]:
    """Returns a key that two pools share if they are the same memory, though mapped twice."""
    mapping = pool.obj if isinstance(pool, memoryview) else None
    return mapping.memfd if isinstance(mapping, _Mapping) else (-1, id(pool))


def map_sealed(descriptor: int, size: int) -> mmap.mmap:
    """Maps the first `size` bytes of another process's memfd. Raises ValueError if it is unsafe.

    Touching a page that the owner has truncated, or a huge page that the system lacks, is SIGBUS.
    """
    try:
        seals = fcntl.fcntl(descriptor, fcntl.F_GET_SEALS)
    except OSError:
        raise ValueError("is not a memfd") from None
    if not seals & fcntl.F_SEAL_SHRINK:
        raise ValueError("is not sealed with F_SEAL_SHRINK")
    facts = os.fstat(descriptor)  # After the seals, when the size can no longer fall.
    if facts.st_dev != _memfd_device():
        raise ValueError("is not a memfd of ordinary pages")
    if not 0 < size <= facts.st_size:
        raise ValueError(f"has size {size}, must have from 1 to its memfd's {facts.st_size}")
    try:
        mapping = _Mapping(descriptor, size)
    except PermissionError:
        raise ValueError("is not writable") from None
    mapping.memfd = (facts.st_dev, facts.st_ino)
    return mapping


def receive_packet(connection: socket.socket) -> tuple[bytes, list[int]]:
    """Returns a packet, empty after a hang-up, and its descriptors to close. Raises OSError."""
    space = socket.CMSG_SPACE(4 * MOST_DESCRIPTORS)
    # socket.recv_fds drops its flags, and the descriptors would pass to child processes.
    packet, parts, _, _ = connection.recvmsg(_PACKET_BYTES, space, socket.MSG_CMSG_CLOEXEC)
    rights = (data for _, kind, data in parts if kind == socket.SCM_RIGHTS)
    return packet, [number for data in rights for number in memoryview(data).cast("i")]


def close_all(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


@functools.cache
def _memfd_device() -> int:
    pool = SharedPool(1)
    return os.fstat(pool.descriptor).st_dev
