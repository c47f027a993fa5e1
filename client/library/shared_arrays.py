"""An execution's arrays in memory that the device shares, for a same-host burst."""

from collections.abc import Sequence

from nnhal.client.library.features import LocalBurstRunner
from nnhal.client.library.layout import Layout, Outputs, own_copy
from nnhal.common.model.graph import Array
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.support.errors import NoLocalBurst
from nnhal.common.support.shared_memory import (
    SHARE_FOR_POOLS,
    SharedPool,
    require_spare_descriptors,
)


class SharedArrays:
    """The pools of a layout on one burst, starting with `input_pools` if those exist already.

    Raises NoLocalBurst.
    """

    is_registered = False

    def __init__(
        self, burst: LocalBurstRunner, layout: Layout, input_pools: Sequence[SharedPool]
    ) -> None:
        self.pools = [*input_pools, *map(_new_pool, layout.sizes[len(input_pools) :])]
        self._burst, self._layout = burst, layout
        self._memory = [pool.memory for pool in self.pools]
        self.inputs = {at: place.view(self._memory) for at, place in layout.input_places.items()}
        self._requests = burst.describe(layout.inputs, layout.outputs, self.pools)
        # The latest reply, what it says, and the outputs where it puts them.
        self._reply: bytes | None = None
        self._result = ExecutionResult()
        self._outputs: list[Array] = []

    def run(self, runner: object, inputs: Sequence[Array], measure: int) -> ExecutionResult:
        for position, view in self.inputs.items():
            view[...] = inputs[position]  # numpy copies nothing onto the same memory.
        reply = self._burst.exchange_serialized(self._requests[measure])
        if reply != self._reply:
            result = self._burst.read_serialized(reply)
            if result.status:
                return result
            places = self._layout.output_places(result)
            self._outputs = [place.view(self._memory) for place in places]
            self._reply, self._result = reply, result
        return self._result

    def outputs(self, result: ExecutionResult, copy: bool) -> Outputs:
        """Returns the outputs of the latest run, which has succeeded with `result`."""
        outputs = Outputs(map(own_copy, self._outputs) if copy else self._outputs)
        outputs.timing = result.timing
        return outputs


def _new_pool(size: int) -> SharedPool:
    try:
        require_spare_descriptors(SHARE_FOR_POOLS)
        return SharedPool(size)
    except OSError as error:
        raise NoLocalBurst(f"a pool of {size} bytes cannot be shared: {error}") from None
