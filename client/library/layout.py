"""Where the arguments of a request lie in its pools, and the outputs that are read from there."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnhal.client.library.arrays import require_fit
from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.graph import MAX_OPERAND_BYTES, Array, Buffer, Shape
from nnhal.common.model.replies import NO_TIMING, ExecutionResult, OutputShape, Timing
from nnhal.common.model.request import DataLocation, RequestArgument
from nnhal.common.model.tensor import PartialShape, Tensor, full_shape
from nnhal.common.support.errors import ProtocolError
from nnhal.hal_v1_0.transport.link import CHUNK_BYTES

_SHARED_POOL_BYTES = 32 * CHUNK_BYTES
_ALIGNMENT = 16


class Arguments(NamedTuple):
    """A request's inputs, as shapes, buffers or None, and its outputs, as sizes or buffers.

    With `state_shapes`, the request gives the outputs' `shapes` to the device.
    """

    inputs: Sequence[Shape | DeviceBuffer | None]
    outputs: Sequence[DeviceBuffer | int]
    shapes: Sequence[PartialShape]
    state_shapes: bool


class Place(NamedTuple):
    """Where an array lies in a request's pools, and its type and shape."""

    pool: int
    offset: int
    dtype: np.dtype[np.generic]
    shape: Shape

    def view(self, pools: Sequence[Buffer] | Mapping[int, Buffer]) -> Array:
        return np.ndarray(self.shape, self.dtype, pools[self.pool], self.offset)


class Outputs(list[Any]):
    """An array for each output in the model's order, or the DeviceBuffer that it went to.

    `timing` is the execution's.
    """

    timing: Timing = NO_TIMING


def own_copy(view: Array) -> Array:
    """Returns a copy of an output that lies in a pool."""
    # The HAL reads any non-zero byte as true; numpy needs exactly 1.
    return np.asarray(view.view(np.uint8) != 0) if view.dtype.kind == "b" else view.copy()


class Layout:
    """The pools of a request: `sizes` for the inputs, then from `first_output_pool` the outputs.

    Small arrays share a pool, as each pool costs time; a large one has its own, to save a copy.
    `tokens` follow the pools.
    """

    def __init__(
        self, arguments: Arguments, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        self.arguments = arguments
        self._tensors = inputs, outputs
        self.sizes: list[int] = []
        self.tokens: tuple[int, ...] = ()
        given = self._place(
            math.prod(each) * tensor.dtype.itemsize if isinstance(each, tuple) else None
            for each, tensor in zip(arguments.inputs, inputs, strict=True)
        )
        self.first_output_pool = len(self.sizes)
        rooms = self._place(max(e, 1) if isinstance(e, int) else None for e in arguments.outputs)
        self.input_places = {
            at: Place(location.pool_index, location.offset, inputs[at].dtype, shape)
            for at, location in given.items()
            if isinstance(shape := arguments.inputs[at], tuple)
        }
        self.inputs = [
            self._argument(each, given.get(at), each if isinstance(each, tuple) else None)
            for at, each in enumerate(arguments.inputs)
        ]
        stated = [full_shape(s) if arguments.state_shapes else None for s in arguments.shapes]
        self.outputs = [
            self._argument(each, rooms.get(at), stated[at])
            for at, each in enumerate(arguments.outputs)
        ]
        # What a right device reports, and where the outputs then are, if every shape is known.
        known = [OutputShape(s, True) for s in map(full_shape, arguments.shapes) if s is not None]
        self._reports = known if len(known) == len(outputs) else None
        self._places = self._reports and self._checked_places(ExecutionResult(shapes=known))

    def output_places(self, result: ExecutionResult) -> list[Place]:
        """Returns where a successful execution has put each output. Raises ProtocolError."""
        if self._places and result.shapes == self._reports:
            return self._places
        return self._checked_places(result)

    def _checked_places(self, result: ExecutionResult) -> list[Place]:
        if len(result.shapes) not in (0, count := len(self.outputs)):
            raise ProtocolError(f"the device gave {len(result.shapes)} shapes for {count}")
        return [self._output_place(at, result) for at in range(count)]

    def enlarged(self, result: ExecutionResult) -> "Layout":
        """Returns a layout with more room for short outputs, or raises the error of `result`."""
        if (larger := self._larger(result)) == self.arguments.outputs:
            result.check()
        return Layout(self.arguments._replace(outputs=larger), *self._tensors)

    def _place(self, sizes: Iterable[int | None]) -> dict[int, DataLocation]:
        locations, shared = {}, None
        for position, size in enumerate(sizes):
            if size is None:
                continue
            index = shared if size < CHUNK_BYTES else None
            if index is None or self.sizes[index] > _SHARED_POOL_BYTES:
                index = len(self.sizes)
                self.sizes.append(0)
                shared = index if size < CHUNK_BYTES else shared
            offset = self.sizes[index] + -self.sizes[index] % _ALIGNMENT
            self.sizes[index] = offset + size
            locations[position] = DataLocation(index, offset, size)
        return locations

    def _argument(
        self, each: object, location: DataLocation | None, dimensions: Shape | None
    ) -> RequestArgument:
        if isinstance(each, DeviceBuffer):
            location = DataLocation(len(self.sizes) + len(self.tokens))
            self.tokens += (each._token,)
        if location is None:
            return RequestArgument(has_no_value=True)
        return RequestArgument(False, location, dimensions or ())

    def _output_place(self, position: int, result: ExecutionResult) -> Place:
        known = self.arguments.shapes[position]
        shape = result.shapes[position].dimensions if result.shapes else full_shape(known)
        try:
            if shape is None:
                raise ValueError("has no reported shape")
            require_fit(shape, known)
        except ValueError as error:
            raise ProtocolError(f"the device's output {position} {error}") from None
        pool, offset, room = self.outputs[position].location
        dtype = self._tensors[1][position].dtype
        if pool < len(self.sizes) and math.prod(shape) * dtype.itemsize > room:
            raise ProtocolError(f"output {position} is said to be {list(shape)}, past its room")
        return Place(pool, offset, dtype, shape)

    def _larger(self, result: ExecutionResult) -> list[DeviceBuffer | int]:
        """Returns the outputs, with more room for the short ones of unknown shape."""
        outputs = list(self.arguments.outputs)
        is_short = result.status is ErrorStatus.OUTPUT_INSUFFICIENT_SIZE
        reports = result.shapes if is_short and len(result.shapes) == len(outputs) else ()
        for at, (dimensions, is_sufficient) in enumerate(reports):
            room, is_known = outputs[at], full_shape(self.arguments.shapes[at]) is not None
            if isinstance(room, int) and not (is_sufficient or is_known):
                needed = math.prod(dimensions) * self._tensors[1][at].dtype.itemsize
                outputs[at] = min(needed if needed > room else 4 * room, MAX_OPERAND_BYTES)
        return outputs
