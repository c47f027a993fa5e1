"""The messages of writePool and readPool, made and read without protobuf's copies of their data.

Protobuf copies a bytes field twice on its way in, and three times on its way out.
"""

import functools
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from nnhal.common.model.graph import Buffer
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.stubs import host_pb2
from nnhal.hal_v1_0.transport.link import CHUNK_BYTES


class Chunk:
    """Stands in for a PoolChunk or a ReadPoolReply: its `data`, and a message with the rest."""

    def __init__(self, fields: Wire, data: Buffer) -> None:
        self._fields, self.data = fields, data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fields, name)

    def SerializeToString(self) -> bytes:
        parts = self._fields.SerializeToString(), _data_header(len(self.data)), self.data
        return b"".join(parts)


def parse_chunk(kind: type[Wire], message: bytes) -> Wire:
    """Reads a message of either `kind`. Raises DecodeError."""
    header = _data_header(CHUNK_BYTES)
    start = len(message) - CHUNK_BYTES - len(header)
    if start >= 0 and message.startswith(header, start):
        # If what comes before is whole fields, the header is a field's and not part of some data.
        with suppress(DecodeError):
            return Chunk(kind.FromString(message[:start]), memoryview(message)[-CHUNK_BYTES:])
    return kind.FromString(message)


@functools.lru_cache(64)
def _data_header(size: int) -> bytes:
    """Returns the tag and length that precede `size` bytes of `data`, which is field 3 of both."""
    return bytes(host_pb2.PoolChunk(data=bytes(size)).SerializeToString()[:-size])
