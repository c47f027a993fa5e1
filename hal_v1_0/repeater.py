"""A client's executions that are like the last but for their bytes."""

from collections.abc import Callable, Sequence

from nnhal.common.model.graph import Buffer
from nnhal.common.model.replies import NO_TIMING, Execution
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.transport.message_template import Stencil


class Repeater:
    """Sends `message` with other inline data. `exchange` gives a reply, and `read` its meaning.

    It is for one thread, and each result may take the place of the last.
    """

    def __init__(
        self, message: Wire, exchange: Callable[[Wire], Wire], read: Callable[[Wire], Execution]
    ) -> None:
        self._fill = Stencil(message).fill
        self._exchange, self._read = exchange, read
        self._last: tuple[Stencil, Execution] | None = None

    def __call__(self, contents: Sequence[Buffer]) -> Execution:
        reply = self._exchange(self._fill(contents))
        if self._last:
            stencil, result = self._last
            if (pools := stencil.match(reply.SerializeToString())) is not None:
                result.pools = dict(zip(result.pools, pools, strict=True))
                return result
        result = self._read(reply)
        if result.pools and not result.status and result.timing == NO_TIMING:
            stencil = Stencil(reply)
            if stencil.sizes == [len(pool) for pool in result.pools.values()]:
                self._last = (stencil, result)
        return result
