"""Getting an execution's arrays to the device and back over gRPC."""

from collections.abc import Sequence

import numpy as np

from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.features import BurstRunner
from nnhal.client.library.layout import Layout, Outputs, own_copy
from nnhal.common.model.graph import Array, Buffer
from nnhal.common.model.replies import ExecutionResult
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import Runner, write_request
from nnhal.hal_v1_0.transport.link import Link
from nnhal.hal_v1_0.transport.pools import SentPools


class SentArrays:
    """The pools of a layout, inline or registered, which the device can see until it is closed."""

    def __init__(self, link: Link, layout: Layout, burst: BurstRunner | None = None) -> None:
        self._layout = layout
        self._sent = SentPools(link, layout.sizes, share=True)
        self.close = self._sent.close
        self._template = write_request(layout.inputs, layout.outputs, self._sent)
        self._ids = self._sent.ids
        self.is_registered = any(self._ids)
        # A slot would keep a registered pool alive on the device after its release.
        self._bound = burst.bind(self._template) if burst and not self.is_registered else None
        # For each pool of inputs: their positions, and the padding before each.
        self._parts: list[list[tuple[int, bytes]]] = [[] for _ in range(layout.first_output_pool)]
        ends = [0] * layout.first_output_pool
        for position in layout.input_places:
            pool, offset, length = layout.inputs[position].location
            self._parts[pool].append((position, bytes(offset - ends[pool])))
            ends[pool] = offset + length

    def run(self, runner: Runner, inputs: Sequence[Array], measure: int) -> ExecutionResult:
        if self._bound:
            return self._bound({i: _joined(p, inputs) for i, p in enumerate(self._parts)}, measure)
        return runner.execute(self.request(inputs), measure)

    def request(self, inputs: Sequence[Array]) -> Wire:
        """Returns a Request with `inputs`, after writing those that go to registered pools."""
        request = type(self._template)()
        request.CopyFrom(self._template)
        for index, parts in enumerate(self._parts):
            if not self._ids[index]:
                request.pools[index].data = _joined(parts, inputs)
            elif len(parts) == 1:
                self._sent.write(index, inputs[parts[0][0]].ravel().view(np.uint8).data)
            else:
                self._sent.write(index, _joined(parts, inputs))
        return request

    def outputs(self, result: ExecutionResult, copy: bool = True) -> Outputs:
        """Returns the outputs of a successful execution. They are always the caller's own."""
        outputs = Outputs()
        outputs.timing = result.timing
        fetched: dict[int, Buffer] = {}
        for position, (pool, offset, dtype, shape) in enumerate(self._layout.output_places(result)):
            if isinstance(buffer := self._layout.arguments.outputs[position], DeviceBuffer):
                buffer.shape = shape
                outputs.append(buffer)
                continue
            if pool not in fetched:
                fetched[pool] = self._sent.fetch(pool, result)
            view: Array = np.ndarray(shape, dtype, fetched[pool], offset)
            is_own = self._ids[pool] and view.nbytes == self._layout.sizes[pool]
            outputs.append(view if is_own and dtype.kind != "b" else own_copy(view))
        return outputs


def _joined(parts: Sequence[tuple[int, bytes]], inputs: Sequence[Array]) -> bytes:
    return b"".join([padding + inputs[position].tobytes() for position, padding in parts])
