"""Messages that differ only in their tensors' bytes, made and recognised without being walked.

Reading or building a message field by field in Python costs as much as gRPC does to carry it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from nnhal.common.model.graph import Buffer
from nnhal.hal_v1_0.convert import Wire

# Beyond this, moving the bytes costs more than a stencil saves.
STENCIL_BYTES = 64 << 10


class Stencil:
    """A message with a hole for each `bytes` field that is not empty, in the wire's order."""

    def __init__(self, message: Wire) -> None:
        self._parse = type(message).FromString
        whole, other = message.SerializeToString(), type(message)()
        other.CopyFrom(message)
        self.sizes = []
        for owner, name in _filled(other):
            data = np.frombuffer(getattr(owner, name), np.uint8)
            setattr(owner, name, (~data).tobytes())
            self.sizes.append(len(data))
        # The holes are where the two differ, and a tag lies between any two of them.
        differs = np.frombuffer(whole, np.uint8) != np.frombuffer(
            other.SerializeToString(), np.uint8
        )
        edges = [0, *(np.flatnonzero(np.diff(differs, append=False)) + 1).tolist(), len(whole)]
        self._fixed = [(whole[a:b], a) for a, b in zip(edges[::2], edges[1::2], strict=True)]
        self._holes = [slice(a, b) for a, b in zip(edges[1:-1:2], edges[2::2], strict=True)]
        self._length = len(whole)
        self._parts: list[Buffer] = [b""] * (len(edges) - 1)
        self._parts[::2] = [text for text, _ in self._fixed]

    def fill(self, contents: Sequence[Buffer]) -> Wire:
        """The message with `contents`, which must be of the holes' `sizes`."""
        parts = self._parts.copy()
        parts[1::2] = contents
        return self._parse(b"".join(parts))

    def match(self, serialized: bytes) -> list[bytes] | None:
        """What a message has in the holes, if it is otherwise the very same."""
        if len(serialized) != self._length:
            return None
        for text, start in self._fixed:
            if not serialized.startswith(text, start):
                return None
        return list(map(serialized.__getitem__, self._holes))


def _filled(message: Wire) -> Iterator[tuple[Wire, str]]:
    for field, value in message.ListFields():
        if field.type == FieldDescriptor.TYPE_BYTES and value:
            yield message, field.name
        elif field.type == FieldDescriptor.TYPE_MESSAGE:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _filled(inner)
