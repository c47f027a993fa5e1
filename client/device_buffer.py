"""A value that stays on the device between executions."""

import math
from typing import Any, Self

import numpy as np

from nnhal.client.arrays import as_stored
from nnhal.common.errors import GeneralFailure, InvalidRequest
from nnhal.common.model import AnyOperandType, Array, Shape, decode
from nnhal.common.replies import Allocation
from nnhal.hal_v1_0.pools import discard


class DeviceBuffer:
    """From `Device.allocate`. Pass it to an execution as an input, or among its `outputs`.

    `shape` is that of the value that was last put in it, or None.
    """

    def __init__(self, proxy: Any, allocation: Allocation, kind: AnyOperandType) -> None:
        self.shape: Shape | None = None
        self._proxy = proxy
        self._id, self._token = allocation.buffer_id, allocation.token
        self._type = kind

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        discard(self._proxy.link, self._id)

    def copy_from(self, values: Any) -> None:
        """Puts an array in the buffer."""
        try:
            array = as_stored(values, self._type)
        except ValueError as error:
            raise InvalidRequest(f"the value {error}") from None
        self.shape = None
        self._proxy.copy_from(self._id, array.ravel().view(np.uint8).data, array.shape).check()
        self.shape = array.shape

    def copy_to(self) -> Array:
        """The buffer's value. Raises GeneralFailure if it has none."""
        if (shape := self.shape) is None:
            raise GeneralFailure("the buffer is uninitialized")
        reply = self._proxy.copy_to(self._id, math.prod(shape) * self._type.dtype.itemsize).check()
        return decode(reply.pools[0], self._type.dtype, shape).copy()
