"""One execution's arguments: from arrays and device buffers to a request, and back."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nnhal.client.arrays import require_fit
from nnhal.client.device_buffer import DeviceBuffer
from nnhal.common.errors import ProtocolError
from nnhal.common.model import Array, Shape, decode
from nnhal.common.replies import Execution, Timing
from nnhal.common.request import DataLocation, RequestArgument
from nnhal.common.tensor import PartialShape, Tensor, full_shape
from nnhal.hal_v1_0.link import Link
from nnhal.hal_v1_0.pools import PoolContents, SentPools, lay_out
from nnhal.hal_v1_0.proxy import write_request


class Outputs(list[Any]):
    """An array for each output in the model's order, or the DeviceBuffer that it went to.

    `timing` is the execution's.
    """

    timing: Timing = Timing()


class StagedRequest:
    """A request whose pools the device can see until it is closed.

    An output is a buffer, or its room in bytes. With `state_shapes`, the request has `shapes`.
    """

    def __init__(
        self,
        link: Link,
        inputs: Sequence[Array | DeviceBuffer | None],
        outputs: Sequence[DeviceBuffer | int],
        shapes: Sequence[PartialShape],
        state_shapes: bool,
    ) -> None:
        self._outputs, self._shapes = outputs, shapes
        pools: list[PoolContents] = []
        arrays = [
            each.ravel().view(np.uint8).data for each in inputs if isinstance(each, np.ndarray)
        ]
        sizes = [max(each, 1) for each in outputs if isinstance(each, int)]
        places = iter([*lay_out(arrays, pools), *lay_out(sizes, pools)])
        tokens: list[int] = []

        def argument(each: object, dimensions: Shape | None) -> RequestArgument:
            if each is None:
                return RequestArgument(has_no_value=True)
            if not isinstance(each, DeviceBuffer):
                return RequestArgument(False, next(places), dimensions or ())
            tokens.append(each._token)
            return RequestArgument(
                False, DataLocation(len(pools) + len(tokens) - 1), dimensions or ()
            )

        given = [
            argument(each, each.shape if isinstance(each, np.ndarray) else ()) for each in inputs
        ]
        self._rooms = [
            argument(each, full_shape(shape) if state_shapes else ())
            for each, shape in zip(outputs, shapes, strict=True)
        ]
        self.tokens = tuple(tokens)
        self._sent = SentPools(link, pools)
        self.request = write_request(given, self._rooms, self._sent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._sent.close()

    def outputs(self, result: Execution, tensors: Sequence[Tensor]) -> Outputs:
        """What `result` gave for the model's output `tensors`. Raises its error, if it has one."""
        if len(result.check().shapes) not in (0, len(tensors)):
            raise ProtocolError(f"the device gave {len(result.shapes)} shapes for {len(tensors)}")
        outputs = Outputs()
        outputs.timing = result.timing
        fetched: dict[int, memoryview] = {}
        for position, (tensor, target) in enumerate(zip(tensors, self._outputs, strict=True)):
            shape = self._shape(position, result)
            if isinstance(target, DeviceBuffer):
                target.shape = shape
                outputs.append(target)
                continue
            index, offset, room = self._rooms[position].location
            if (size := math.prod(shape) * tensor.dtype.itemsize) > room:
                raise ProtocolError(f"output {position} is said to be {list(shape)}, past its room")
            if index not in fetched:
                fetched[index] = memoryview(self._sent.fetch(index, result))
            outputs.append(
                decode(fetched[index][offset : offset + size], tensor.dtype, shape).copy()
            )
        return outputs

    def _shape(self, position: int, result: Execution) -> Shape:
        known = self._shapes[position]
        shape = result.shapes[position].dimensions if result.shapes else full_shape(known)
        try:
            if shape is None:
                raise ValueError("has no reported shape")
            require_fit(shape, known)
        except ValueError as error:
            raise ProtocolError(f"the device's output {position} {error}") from None
        return shape
