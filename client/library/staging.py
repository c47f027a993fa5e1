"""Getting an execution's arrays to the device and back over gRPC."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnhal.client.library.layout import Layout
from nnhal.common.model.graph import Array, Buffer
from nnhal.common.model.replies import NO_TIMING, Execution, Timing
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import Runner, write_request
from nnhal.hal_v1_0.repeater import Repeater
from nnhal.hal_v1_0.transport.link import Link
from nnhal.hal_v1_0.transport.message_template import STENCIL_BYTES
from nnhal.hal_v1_0.transport.pools import SentPools, write_pool


class Outputs(list[Any]):
    """An array for each output in the model's order, or the DeviceBuffer that it went to.

    `timing` is the execution's.
    """

    timing: Timing = NO_TIMING


def own_copy(view: Array) -> Array:
    # The HAL reads any non-zero byte as true; numpy needs exactly 1.
    return np.asarray(view.view(np.uint8) != 0) if view.dtype.kind == "b" else view.copy()


class Staging:
    """The pools of a layout, which the device can see until it is closed."""

    def __init__(self, link: Link, layout: Layout) -> None:
        self.layout = layout
        self._link = link
        self._sent = SentPools(link, layout.sizes)
        self.close = self._sent.close
        self._template = write_request(layout.inputs, layout.outputs, self._sent)
        self._ids = self._sent.ids
        self.has_registered = any(self._ids)
        self._is_small = not self.has_registered and sum(layout.sizes) <= STENCIL_BYTES
        self._runner: Runner | None = None
        self._repeater: Repeater | None = None
        # For each pool of inputs: their positions, and the padding before each.
        self._parts: list[list[tuple[int, bytes]]] = [[] for _ in range(layout.first_output_pool)]
        ends = [0] * layout.first_output_pool
        for position in layout.input_places:
            pool, offset, length = layout.inputs[position].location
            self._parts[pool].append((position, bytes(offset - ends[pool])))
            ends[pool] = offset + length

    def run(self, runner: Runner, inputs: Sequence[Any], measure: int) -> Outputs:
        """Raises the execution's error, or Outgrown."""
        if measure or runner is not self._runner:
            self._runner, self._repeater = runner, None
        elif self._is_small:
            self._repeater = self._repeater or runner.repeater(self.request(inputs))
            if self._repeater:
                return self.outputs(self._repeater([_joined(p, inputs) for p in self._parts]))
        return self.outputs(runner.execute(self.request(inputs), measure))

    def request(self, inputs: Sequence[Any]) -> Wire:
        """A Request that has `inputs`, or names the pools to which they have now been written."""
        request = type(self._template)()
        request.CopyFrom(self._template)
        for index, parts in enumerate(self._parts):
            if not (pool_id := self._ids[index]):
                request.pools[index].data = _joined(parts, inputs)
            elif len(parts) == 1:
                write_pool(self._link, pool_id, inputs[parts[0][0]].ravel().view(np.uint8).data)
            else:
                write_pool(self._link, pool_id, _joined(parts, inputs))
        return request

    def outputs(self, result: Execution) -> Outputs:
        """Raises the error of `result`, or Outgrown."""
        outputs = Outputs()
        outputs.timing = result.timing
        fetched: dict[int, Buffer] = {}
        for position, (pool, offset, dtype, shape) in enumerate(self.layout.output_places(result)):
            if pool >= len(self._ids):
                buffer: Any = self.layout.arguments.outputs[position]
                buffer.shape = shape
                outputs.append(buffer)
                continue
            if pool not in fetched:
                fetched[pool] = self._sent.fetch(pool, result)
            view: Array = np.ndarray(shape, dtype, fetched[pool], offset)
            is_own = self._ids[pool] and view.nbytes == self.layout.sizes[pool]
            outputs.append(view if is_own and dtype.kind != "b" else own_copy(view))
        return outputs


def _joined(parts: Sequence[tuple[int, bytes]], inputs: Sequence[Array]) -> bytes:
    return b"".join([padding + inputs[position].tobytes() for position, padding in parts])


class Stagings:
    """Runs one model's executions over gRPC, and keeps the pools of a layout that is repeated."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._latest: Layout | None = None
        self._idle: list[Staging] = []

    def close(self) -> None:
        self._latest = None
        while staging := self._take():
            staging.close()

    def run(self, layout: Layout, inputs: Sequence[Any], runner: Runner, measure: int) -> Outputs:
        if not (is_repeat := layout is self._latest):
            self.close()
            self._latest = layout
        staging = self._take()
        if staging and staging.layout is not layout:  # Another thread has just put it there.
            staging.close()
            staging = None
        staging = staging or Staging(self._link, layout)
        try:
            outputs = staging.run(runner, inputs, measure)
        except BaseException:  # The device may still be writing to the pools.
            staging.close()
            raise
        if (is_repeat or not staging.has_registered) and layout is self._latest and not self._idle:
            self._idle.append(staging)
        else:
            staging.close()
        return outputs

    def _take(self) -> Staging | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None
