"""Getting a client's pools to the device and back, inline or registered by their size."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from nnhal.common.model.graph import Buffer
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.support.closing import Closing
from nnhal.common.support.errors import NnhalError, ProtocolError
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.stubs import host_pb2, types_pb2
from nnhal.hal_v1_0.transport.link import CHUNK_BYTES, Link, checked

# A pool's bytes, or the size of one whose first contents do not matter.
PoolContents: TypeAlias = Buffer | int
# What one message carries inline: well below the 4 MiB at which gRPC stacks stop by default.
INLINE_BYTES = 2 << 20
_FRAMING_BYTES = 16
# What one call moves, so that a timeout bounds a part of a pool and not the whole of it.
_CALL_BYTES = 32 * CHUNK_BYTES
_MOST_BYTES = 4 << 30


def register_pool(link: Link, size: int) -> str:
    request = host_pb2.RegisterPoolRequest(size=size)
    return str(checked(link.call(link.host.registerPool, request)).pool_id)


def write_pool(link: Link, pool_id: str, data: Buffer) -> None:
    view = memoryview(data)

    def chunk(offset: int) -> bytes:
        fields = host_pb2.PoolChunk(pool_id=pool_id, offset=offset).SerializeToString()
        part = view[offset : offset + CHUNK_BYTES]
        return b"".join((fields, _data_header(len(part)), part))

    for start in range(0, len(view), _CALL_BYTES):
        offsets = range(start, min(start + _CALL_BYTES, len(view)), CHUNK_BYTES)
        checked(link.call(link.write_pool, map(chunk, offsets)))


def read_into(link: Link, pool_id: str, contents: memoryview) -> int:
    """Fills `contents` from a pool that should be as large. Returns how many bytes came."""
    size = 0
    method = link.read_pool if len(contents) <= _CALL_BYTES else link.read_part_of_pool
    for chunk in _chunks(link, method, pool_id):
        if (end := size + len(chunk)) > len(contents):
            return end
        contents[size:end] = chunk
        size = end
    return size


def read_pool(link: Link, pool_id: str) -> bytearray:
    contents = bytearray()
    for chunk in _chunks(link, link.read_part_of_pool, pool_id):
        contents += chunk
        if len(contents) > _MOST_BYTES:
            raise ProtocolError("readPool goes on past the HAL's 32-bit sizes")
    return contents


def _chunks(link: Link, method: Callable[..., Any], pool_id: str) -> Iterator[Buffer]:
    offset, has_more = 0, True
    while has_more:
        request, has_more = host_pb2.ReadPoolRequest(pool_id=pool_id, offset=offset), False
        with closing(link.replies(method, request)) as replies:
            for reply in replies:
                if has_more := offset >= request.offset + _CALL_BYTES:
                    break
                yield (chunk := _data_of(reply))
                offset += len(chunk)


@functools.lru_cache(64)
def _data_header(size: int) -> bytes:
    """Returns the tag and length that precede `size` bytes of `data` in a chunk's message."""
    return bytes(host_pb2.PoolChunk(data=bytes(size)).SerializeToString()[:-size])


def _data_of(reply: bytes) -> Buffer:
    if len(reply) > CHUNK_BYTES and reply[:-CHUNK_BYTES] == _data_header(CHUNK_BYTES):
        return memoryview(reply)[-CHUNK_BYTES:]
    try:
        return bytes(checked(host_pb2.ReadPoolReply.FromString(reply)).data)
    except (DecodeError, UnicodeError):
        raise ProtocolError("readPool sent bytes that are not a ReadPoolReply") from None


def release(link: Link, object_id: str) -> None:
    checked(link.call(link.host.release, host_pb2.ReleaseRequest(id=object_id)))


def discard(link: Link, object_id: str) -> None:
    """Releases an object if it can; otherwise the end of the session will."""
    with suppress(NnhalError):
        link.call(link.host.release, host_pb2.ReleaseRequest(id=object_id), min(link.timeout, 5))


def _size_of(pool: PoolContents) -> int:
    return pool if isinstance(pool, int) else len(pool)


class SentPools(Closing):
    """Pools as Memory messages, which are valid on the device until the `with` block ends.

    Those that do not fit a message's `room`, or all if `register` is set, are registered.
    """

    def __init__(
        self,
        link: Link,
        pools: Sequence[PoolContents],
        register: bool = False,
        room: float = INLINE_BYTES,
    ) -> None:
        self._link = link
        self._sizes = [_size_of(pool) for pool in pools]
        self.memories: list[Wire] = []
        self.ids = [""] * len(pools)
        room = -1 if register else room
        try:
            for index, (pool, size) in enumerate(zip(pools, self._sizes, strict=True)):
                if size <= room:
                    room -= size + _FRAMING_BYTES
                    inline = {"size": pool} if isinstance(pool, int) else {"data": bytes(pool)}
                    self.memories.append(types_pb2.Memory(**inline))
                    continue
                pool_id = self.ids[index] = register_pool(link, size)
                self.memories.append(types_pb2.Memory(pool_id=pool_id))
                if not isinstance(pool, int):
                    write_pool(link, pool_id, pool)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for pool_id in filter(None, self.ids):
            discard(self._link, pool_id)

    def fetch(self, index: int, result: ExecutionResult) -> Buffer:
        """Returns a pool's contents after `result`, from the device or from the result itself."""
        pool_id, size = self.ids[index], self._sizes[index]
        contents: Buffer | None = result.pools.get(index)
        if pool_id:
            contents = np.empty(size, np.uint8).data
            came = read_into(self._link, pool_id, contents)
        elif contents is None:
            raise ProtocolError(f"pool {index} holds an output, but did not come back")
        else:
            came = len(contents)
        if came != size:
            raise ProtocolError(f"pool {index} came back with {came} bytes, not {size}")
        return contents
