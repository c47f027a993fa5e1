"""Getting a client's pools to the device and back, inline or registered by their size."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, TypeAlias, cast

import numpy as np
from google.protobuf.message import DecodeError

from nnhal.common.model.graph import Buffer
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.support.closing import Closing
from nnhal.common.support.errors import NnhalError, ProtocolError
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.stubs import host_pb2, types_pb2
from nnhal.hal_v1_0.transport.chunks import Chunk, parse_chunk
from nnhal.hal_v1_0.transport.link import CHUNK_BYTES, Link, checked
from nnhal.hal_v1_0.transport.sharing import PoolInbox

# A pool's bytes, or the size of one whose first contents do not matter.
PoolContents: TypeAlias = Buffer | int
# What one message carries inline: well below the 4 MiB at which gRPC stacks stop by default.
INLINE_BYTES = 2 << 20
_FRAMING_BYTES = 16
# What one call moves, so that a timeout bounds a part of a pool and not the whole of it.
_CALL_BYTES = 32 * CHUNK_BYTES
_MOST_BYTES = 4 << 30


def register_pool(link: Link, size: int, **fields: Any) -> str:
    request = host_pb2.RegisterPoolRequest(size=size, **fields)
    return str(checked(link.call(link.host.registerPool, request)).pool_id)


def register_shared_pool(link: Link, size: int) -> tuple[str, memoryview | None]:
    """Returns a new pool's id, and its memory if the device is on this host and shares it."""
    try:
        inbox = PoolInbox()
    except OSError:
        return register_pool(link, size), None
    with inbox:
        pool_id = register_pool(link, size, sharing=inbox.sharing)
        try:
            return pool_id, inbox.take(size)
        except ValueError as error:
            discard(link, pool_id)
            raise ProtocolError(f"the memory that registerPool shared {error}") from None


def write_pool(link: Link, pool_id: str, data: Buffer) -> None:
    view = memoryview(data)

    def chunk(offset: int) -> bytes:
        fields = host_pb2.PoolChunk(pool_id=pool_id, offset=offset)
        return Chunk(fields, view[offset : offset + CHUNK_BYTES]).SerializeToString()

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


def _data_of(reply: bytes) -> Buffer:
    try:
        return cast(Buffer, checked(parse_chunk(host_pb2.ReadPoolReply, reply)).data)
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


def _copy(source: Buffer, target: memoryview) -> None:
    np.asarray(target)[:] = np.frombuffer(source, np.uint8)  # Unlike a memoryview, without the GIL.


class SentPools(Closing):
    """Pools as Memory messages, which are valid on the device until the `with` block ends.

    Those that do not fit a message's `room`, or all if `register` is set, are registered. With
    `share`, a device on this host may hand over their memory, which saves sending it.
    """

    def __init__(
        self,
        link: Link,
        pools: Sequence[PoolContents],
        register: bool = False,
        room: float = INLINE_BYTES,
        share: bool = False,
    ) -> None:
        self._link = link
        self._sizes = [_size_of(pool) for pool in pools]
        self.memories: list[Wire] = []
        self.ids = [""] * len(pools)
        self._shared: list[memoryview | None] = [None] * len(pools)
        room = -1 if register else room
        try:
            for index, (pool, size) in enumerate(zip(pools, self._sizes, strict=True)):
                if size <= room:
                    room -= size + _FRAMING_BYTES
                    inline = {"size": pool} if isinstance(pool, int) else {"data": bytes(pool)}
                    self.memories.append(types_pb2.Memory(**inline))
                    continue
                if share:
                    self.ids[index], self._shared[index] = register_shared_pool(link, size)
                else:
                    self.ids[index] = register_pool(link, size)
                self.memories.append(types_pb2.Memory(pool_id=self.ids[index]))
                if not isinstance(pool, int):
                    self.write(index, pool)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for pool_id in filter(None, self.ids):
            discard(self._link, pool_id)

    def write(self, index: int, data: Buffer) -> None:
        """Puts `data` at the start of a registered pool."""
        if memory := self._shared[index]:
            _copy(data, memory[: len(data)])
        else:
            write_pool(self._link, self.ids[index], data)

    def fetch(self, index: int, result: ExecutionResult) -> Buffer:
        """Returns a copy of a pool after `result`, from the device or from the result itself."""
        pool_id, size = self.ids[index], self._sizes[index]
        contents: Buffer | None = result.pools.get(index)
        if pool_id:
            contents = np.empty(size, np.uint8).data
            if memory := self._shared[index]:
                _copy(memory, contents)
                return contents
            came = read_into(self._link, pool_id, contents)
        elif contents is None:
            raise ProtocolError(f"pool {index} holds an output, but did not come back")
        else:
            came = len(contents)
        if came != size:
            raise ProtocolError(f"pool {index} came back with {came} bytes, not {size}")
        return contents
