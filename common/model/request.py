"""The canonical request: where the inputs and outputs of an execution lie."""

from collections.abc import Sequence
from typing import NamedTuple

from nnhal.common.model.graph import Buffer, Shape


class DataLocation(NamedTuple):
    """A range of bytes in one of a list of pools."""

    pool_index: int = 0
    offset: int = 0
    length: int = 0

    def fault(self, pools: Sequence[Buffer]) -> str | None:
        """Returns why this is not a range of one of `pools`, or None."""
        if self.pool_index >= len(pools):
            return f"is in pool {self.pool_index}, but there are {len(pools)} pools"
        size = len(pools[self.pool_index])
        if (end := self.offset + self.length) > size:
            return f"is at bytes {self.offset} to {end} of pool {self.pool_index}, which has {size}"
        return None


class RequestArgument(NamedTuple):
    """One input or output of an execution. `padding` counts the bytes after its location.

    A device may touch those but puts no value there, so it needs them only to check the request.
    """

    has_no_value: bool = False
    location: DataLocation = DataLocation()
    dimensions: Shape = ()
    padding: int = 0


class Request(NamedTuple):
    """The arguments of an execution. The pools that hold outputs must be writable."""

    inputs: Sequence[RequestArgument]
    outputs: Sequence[RequestArgument]
    pools: Sequence[Buffer]
