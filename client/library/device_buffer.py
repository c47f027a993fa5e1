"""A value that stays on the device between executions."""

import math
from typing import Any

import numpy as np

from nnhal.client.library.arrays import as_stored
from nnhal.client.library.features import Proxy13
from nnhal.client.library.remote_object import RemoteObject
from nnhal.common.model.errors import GeneralFailure, InvalidRequest
from nnhal.common.model.graph import AnyOperandType, Array, Shape, decode
from nnhal.common.model.replies import Allocation


class DeviceBuffer(RemoteObject):
    """A tensor on the device, from `Device.allocate`, to use as an input or among `outputs`.

    `shape` is that of the value that was last put in it, or None.
    """

    def __init__(self, proxy: Proxy13, allocation: Allocation, kind: AnyOperandType) -> None:
        super().__init__(proxy.link, allocation.buffer_id)
        self._proxy = proxy
        self.shape: Shape | None = None
        self._token = allocation.token
        self._type = kind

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
        """Returns the buffer's value. Raises GeneralFailure if it has none."""
        if (shape := self.shape) is None:
            raise GeneralFailure("the buffer is uninitialized")
        reply = self._proxy.copy_to(self._id, math.prod(shape) * self._type.dtype.itemsize).check()
        return decode(reply.pools[0], self._type.dtype, shape).copy()
