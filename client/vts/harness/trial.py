"""A case's request, laid out in pools so that stray writes and unwritten outputs are detected."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array, Buffer, Shape, decode
from nnhal.common.model.request import DataLocation, RequestArgument

_GUARD_BYTES = 16
_PADDED_TO = 64
# These bytes are no plausible result, and not what a careless device would write.
_GUARD_PATTERN = bytes(range(0xA1, 0xA1 + 23))
# NaNs and extreme integers, which spoil a result that was computed from them.
_PADDING_PATTERN = b"\xff\xff\xff\x7f" * (_PADDED_TO // 4)


@dataclass(frozen=True)
class Layout:
    """How a request places its arguments.

    `short` gives output 0 one byte too few. `spare` bytes are added to each output. `mixed` puts
    inputs and outputs in one pool, last first, and aligned to 4 bytes only. `stated` puts the
    dimensions in the request even where the model has them. `padded` aligns and pads each argument
    to 64 bytes, for an interface that has padding.
    """

    short: bool = False
    spare: int = 0
    mixed: bool = False
    stated: bool = False
    padded: bool = False

    def with_padding(self) -> "Layout":
        """Returns this layout for an interface that has padding, where no length may be spare.

        A mixed layout stays tight, so that a write just past an output still shows.
        """
        return replace(self, spare=0, padded=not self.mixed)


class Trial:
    """The arguments and pools of a request. Guard bytes surround each argument."""

    def __init__(self, case: Case, layout: Layout, reports_shapes: bool) -> None:
        self.case = case
        self.layout = layout
        self.pools = [bytearray() for _ in range(1 if layout.mixed else 2)]
        model = case.model
        pending: list[tuple[int, bytes, Shape] | None] = []
        for index, values in zip(model.input_indexes, case.inputs, strict=True):
            if values is None:
                pending.append(None)
                continue
            stated = layout.stated or values.shape != model.operands[index].dimensions
            pending.append((0, values.tobytes(), values.shape if stated else ()))
        for position, expected in enumerate(case.outputs):
            # A zero-sized output gets a byte, since length 0 would mean the whole pool.
            filling = (unlike(expected.values) or b"\xff") + b"\xff" * layout.spare
            if layout.short and position == 0:
                filling = filling[:-1]
            declared = model.operands[model.output_indexes[position]].dimensions
            stated = layout.stated or not (reports_shapes or expected.shape == declared)
            known = stated and expected.values.shape == expected.shape
            pending.append((len(self.pools) - 1, filling, expected.values.shape if known else ()))
        order = -1 if layout.mixed else 1
        arguments = [self._place(each) for each in pending[::order]][::order]
        self.inputs, self.outputs = arguments[: len(case.inputs)], arguments[len(case.inputs) :]
        for pool in self.pools:
            self._guard(pool)

    @property
    def output_pool(self) -> int:
        return len(self.pools) - 1

    def output(self, position: int, pools: Mapping[int, Buffer], shape: Shape) -> Array:
        """Reads an output from the returned pools. `shape` must fit the output's location."""
        location, dtype = self.outputs[position].location, self.case.outputs[position].values.dtype
        start, size = location.offset, math.prod(shape) * dtype.itemsize
        return decode(memoryview(pools[location.pool_index])[start : start + size], dtype, shape)

    def stray_write(self, pools: Mapping[int, Buffer]) -> str | None:
        """Describes the first change to `pools` outside the outputs, or returns None."""
        for index, pool in pools.items():
            changed = np.frombuffer(pool, np.uint8) != np.frombuffer(self.pools[index], np.uint8)
            for location in (argument.location for argument in self.outputs):
                if location.pool_index == index:
                    changed[location.offset : location.offset + location.length] = False
            for _, (at, offset, length), _, padding in (*self.inputs, *self.outputs):
                if at == index:
                    changed[offset + length : offset + length + padding] = False
            if changed.any():
                where = self._describe(index, int(changed.argmax()))
                return f"the device wrote {where} ({np.count_nonzero(changed)} bytes changed)"
        return None

    def _describe(self, pool_index: int, offset: int) -> str:
        places = []
        for side, arguments in (("input", self.inputs), ("output", self.outputs)):
            for position, (omitted, (pool, start, length), *_) in enumerate(arguments):
                if omitted or pool != pool_index:
                    continue
                name, past = f"{side} {position}", offset - (start + length) + 1
                if offset < start:
                    places.append((start - offset, f"{start - offset} bytes before {name}"))
                elif past > 0:
                    places.append((past, f"{past} bytes past the end of {name}"))
                else:
                    places.append((0, f"to byte {offset - start} of {name}"))
        return min(places, default=(0, f"to byte {offset} of pool {pool_index}"))[1]

    def _place(self, pending: tuple[int, bytes, Shape] | None) -> RequestArgument:
        if pending is None:
            return RequestArgument(has_no_value=True)
        pool_index, contents, dimensions = pending
        pool = self.pools[pool_index]
        self._guard(pool)
        location = DataLocation(pool_index, len(pool), len(contents))
        padding = -len(contents) % _PADDED_TO if self.layout.padded else 0
        pool += contents + _PADDING_PATTERN[:padding]
        return RequestArgument(False, location, dimensions, padding)

    def _guard(self, pool: bytearray) -> None:
        end = len(pool) + _GUARD_BYTES
        alignment = _PADDED_TO if self.layout.padded else 16
        end += (4 - end) % 8 if self.layout.mixed else -end % alignment
        start = len(pool) % len(_GUARD_PATTERN)
        pool += (_GUARD_PATTERN * 5)[start : start + end - len(pool)]


def unlike(expected: Array) -> bytes:
    """Returns bytes in which each element is far from `expected`, so an unwritten one fails."""
    if expected.dtype.kind == "f":
        return b"\xff" * expected.nbytes  # NaNs.
    if expected.dtype.kind == "b":
        return (~expected).tobytes()
    raw = np.frombuffer(expected.tobytes(), np.uint8).reshape(-1, expected.dtype.itemsize).copy()
    raw[:, -1] ^= 0x80
    return raw.tobytes()
