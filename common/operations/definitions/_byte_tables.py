"""An element-wise function of 8-bit tensors, computed once for every byte and then looked up."""

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor

_BYTES = np.arange(256, dtype=np.uint8)


def every_byte(x: Tensor) -> Tensor:
    """Returns `x` with all 256 byte values as data, from which to compute a `look_up` table."""
    return x.holding(_BYTES.view(x.dtype))


def every_pair(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Returns `x` and `y` with data that broadcast to all byte pairs, for `look_up_pair`."""
    return x.holding(_BYTES.view(x.dtype)[:, None]), every_byte(y)


def look_up(table: Array, x: Tensor) -> Array:
    return np.asarray(table.take(x.data.view(np.uint8)))


def look_up_pair(table: Array, x: Tensor, y: Tensor) -> Array:
    """Returns the table's entry for each pair of elements, with broadcasting."""
    rows = x.data.view(np.uint8).astype(np.uint16) << 8
    return np.asarray(table.take(rows | y.data.view(np.uint8)))
