"""The library's bursts: in shared memory where that is possible, and otherwise on the stream."""

import threading
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nnhal.client.library.layout import Layout, Outgrown, Place
from nnhal.client.library.staging import Outputs, Stagings, own_copy
from nnhal.common.model.graph import Array
from nnhal.common.model.replies import Mode
from nnhal.common.support.errors import BadInput, NoLocalBurst
from nnhal.common.support.shared_memory import (
    SHARE_FOR_POOLS,
    SharedPool,
    require_spare_descriptors,
)
from nnhal.hal_v1_0.proxy import Proxy


class _Shared:
    """A layout in shared memory, on one same-host burst. It takes over pools that still fit."""

    def __init__(self, burst: Any, layout: Layout, earlier: Sequence[SharedPool]) -> None:
        self.burst, self.layout = burst, layout
        self.pools = [
            earlier[at] if at < len(earlier) and len(earlier[at].memory) == size else _pool(size)
            for at, size in enumerate(layout.sizes)
        ]
        self._memory = [pool.memory for pool in self.pools]
        self.inputs = {at: place.view(self._memory) for at, place in layout.input_places.items()}
        self._descriptions = burst.describe(layout.inputs, layout.outputs, self.pools)
        self._places: list[Place] = []
        self._views: list[Array] = []

    def run(self, inputs: Sequence[Any], measure: int, copy: bool) -> Outputs:
        for position, view in self.inputs.items():
            view[...] = inputs[position]  # numpy copies nothing onto the same memory.
        result = self.burst.repeat(self._descriptions[measure])
        if (places := self.layout.output_places(result)) is not self._places:
            self._places, self._views = places, [place.view(self._memory) for place in places]
        outputs = Outputs(map(own_copy, self._views) if copy else self._views)
        outputs.timing = result.timing
        return outputs


def _pool(size: int) -> SharedPool:
    try:
        require_spare_descriptors(SHARE_FOR_POOLS)
        return SharedPool(size)
    except OSError as error:
        raise NoLocalBurst(f"a pool of {size} bytes cannot be shared: {error}") from None


class BurstRunner:
    """A burst of one mode, opened when it is first used and again after it has broken."""

    def __init__(self, proxy: Proxy, model_id: str, mode: Mode) -> None:
        if Mode.BURST not in proxy.modes:
            text = f"HAL {proxy.version} has no burst execution; use {proxy.modes[0]}"
            raise NoLocalBurst(text, False) if mode is Mode.LOCAL_BURST else BadInput(text)
        self._proxy: Any = proxy
        self._model_id, self._mode = model_id, mode
        self._lock = threading.Lock()
        self._stagings = Stagings(proxy.link)
        self._burst: Any = None
        self._shared: _Shared | None = None

    @property
    def is_local(self) -> bool:
        return bool(self._burst and self._burst.is_local)

    def close(self) -> None:
        self.hang_up()
        self._shared = None
        self._stagings.close()

    def hang_up(self) -> None:
        """Ends the burst without waiting for the device."""
        burst, self._burst = self._burst, None
        if burst:
            burst.close()

    def shared_inputs(self, layout: Layout) -> dict[int, Array] | None:
        """The inputs of `layout` in shared memory, by position; None on the stream."""
        with self._lock:
            try:
                return self._share(layout).inputs if self._open().is_local else None
            except NoLocalBurst as reason:
                self._give_up_sharing(reason)
                return None

    def run(self, layout: Layout, inputs: Sequence[Any], measure: int, copy: bool) -> Outputs:
        """Without `copy`, the outputs may be views that the next execution overwrites."""
        with self._lock:
            try:
                burst = self._burst or self._open()
                if burst.is_local:
                    try:
                        return self._share(layout).run(inputs, measure, copy)
                    except NoLocalBurst as reason:  # Raised only before anything has run.
                        self._give_up_sharing(reason)
                        burst = self._open()
                return self._stagings.run(layout, inputs, burst, measure)
            except BaseException:
                if self._burst and self._burst.is_closed:
                    self._burst = None
                raise

    def _open(self) -> Any:
        if self._burst is None and self._mode is Mode.LOCAL_BURST:
            self._burst = self._proxy.local_burst(self._model_id)
        elif self._burst is None:
            self._burst = self._proxy.burst(self._model_id, try_local=self._mode is Mode.BURST)
        return self._burst

    def _share(self, layout: Layout) -> _Shared:
        shared = self._shared
        if not (shared and shared.layout is layout and shared.burst is self._burst):
            earlier = shared.pools if shared else []
            if shared and shared.burst is not self._burst:
                # An execution that timed out may yet write its outputs.
                earlier = earlier[: shared.layout.first_output_pool]
            shared = self._shared = _Shared(self._burst, layout, earlier)
        return shared

    def _give_up_sharing(self, reason: NoLocalBurst) -> None:
        self.hang_up()
        self._shared = None
        if self._mode is Mode.LOCAL_BURST:
            raise reason
        self._mode = Mode.STREAM_BURST


class Burst:
    """From `PreparedModel.open_burst`: fill `inputs` in place, `run`, and read `outputs`.

    If it `is_local`, these arrays are the memory that the device reads and writes. Each run
    overwrites the outputs of the last. It is for one thread at a time.
    """

    def __init__(self, runner: BurstRunner, layout: Layout, first: Sequence[Any]) -> None:
        self._runner, self._layout = runner, layout
        self._is_closed = False
        shared = runner.shared_inputs(layout)
        arrays: list[Any] = list(first)
        for position in layout.input_places:
            arrays[position] = shared[position] if shared else np.empty_like(first[position])
            arrays[position][...] = first[position]
        self._inputs = tuple(arrays)
        self.outputs = Outputs()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def inputs(self) -> tuple[Any, ...]:
        """An array for each input, or None for an omitted one."""
        return self._inputs

    @property
    def is_local(self) -> bool:
        return self._runner.is_local

    def close(self) -> None:
        """Ends the burst. Its arrays keep their values."""
        self._is_closed = True
        self._runner.close()

    def run(self, measure: bool = False) -> Outputs:
        """Executes the model on `inputs`, and returns the new `outputs`."""
        if self._is_closed:
            raise BadInput("the burst is closed")
        while True:
            try:
                self.outputs = self._runner.run(
                    self._layout, self._inputs, int(bool(measure)), False
                )
            except Outgrown as outgrown:
                self._layout = outgrown.layout
            else:
                return self.outputs
