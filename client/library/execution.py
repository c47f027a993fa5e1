"""An execution in the client: a request's layout, planned once and then run many times."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from nnhal.client.library.arrays import fit_arrays
from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.features import BurstRunner, LocalBurstRunner
from nnhal.client.library.layout import Layout, Outputs
from nnhal.client.library.planning import plan_layout
from nnhal.client.library.sent_arrays import SentArrays
from nnhal.client.library.shared_arrays import SharedArrays
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.replies import Mode
from nnhal.common.support.shared_memory import SharedPool
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.proxy import Runner
from nnhal.hal_v1_0.transport.link import Link


class Execution:
    """A layout for one prepared model, and the pools that carry it. For one thread at a time.

    `key` identifies the arguments that it was planned for.
    """

    def __init__(self, link: Link, layout: Layout, key: object = None) -> None:
        self.key = key
        self.layout = layout
        self._link = link
        self._arrays: SentArrays | SharedArrays | None = None
        # These outlive the other pools, because an open burst's inputs are views of them.
        self._shared_inputs: Sequence[SharedPool] = ()
        self._has_run = False

    def run(self, runner: Runner, inputs: Sequence[Array], measure: int, copy: bool) -> Outputs:
        """Returns the outputs, after giving more room to any of unknown shape that were short.

        Without `copy`, they may be views that the next run overwrites.
        """
        try:
            while True:
                arrays = self._arrays or self._open(runner)
                if not (result := arrays.run(runner, inputs, measure)).status:
                    outputs = arrays.outputs(result, copy)
                    break
                self.release()
                self.layout = self.layout.enlarged(result)
        except BaseException:  # The device may still be writing to the pools.
            self.release()
            raise
        if not self._has_run and arrays.is_registered:  # A single run leaves nothing on the device.
            self.release()
        self._has_run = True
        return outputs

    def shared_inputs(self, runner: Runner) -> dict[int, Array]:
        """Returns the inputs' arrays in shared memory by position, or none if it is not used."""
        if runner.mode is not Mode.LOCAL_BURST:
            return {}
        return cast(SharedArrays, self._arrays or self._open(runner)).inputs

    def release(self) -> None:
        """Frees the pools on the device. The next run makes new ones."""
        arrays, self._arrays = self._arrays, None
        if isinstance(arrays, SentArrays):
            arrays.close()

    def _open(self, runner: Runner) -> SentArrays | SharedArrays:
        if runner.mode is Mode.LOCAL_BURST:
            shared = SharedArrays(cast(LocalBurstRunner, runner), self.layout, self._shared_inputs)
            self._arrays = shared
            self._shared_inputs = shared.pools[: self.layout.first_output_pool]
        else:
            can_bind = runner.mode in (Mode.STREAM_BURST, Mode.REUSABLE)
            burst = cast(BurstRunner, runner) if can_bind else None
            self._arrays = SentArrays(self._link, self.layout, burst)
        return self._arrays


class Executions:
    """Finds the execution for a call's arguments, or makes one. Threads may share it."""

    def __init__(self, link: Link, model: ValidModel) -> None:
        self._link, self._model = link, model
        self._idle: list[Execution] = []
        self._is_closed = False

    def take(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[DeviceBuffer | None] | None,
        output_shapes: Sequence[Shape] | None,
        state_shapes: bool,
    ) -> tuple[Execution, Sequence[Any]]:
        """Returns an execution for the caller alone, and the inputs as the model stores them.

        With `state_shapes`, the request gives the outputs' shapes. Raises InvalidRequest.
        """
        key = _key_of(inputs, outputs, output_shapes, state_shapes)
        if execution := self._take_idle(key):
            return execution, inputs
        given = fit_arrays("input", inputs, self._model.inputs, kept=DeviceBuffer)
        key = _key_of(given, outputs, output_shapes, state_shapes)
        if execution := self._take_idle(key):
            return execution, given
        layout = plan_layout(self._model, given, outputs, output_shapes, state_shapes)
        self._drop_idle()
        return Execution(self._link, layout, key), given

    def put_back(self, execution: Execution) -> None:
        """Keeps an execution for the next call. Only one keeps its pools."""
        if self._idle or self._is_closed:
            execution.release()
        if not self._is_closed:
            self._idle.append(execution)

    def close(self) -> None:
        self._is_closed = True
        self._drop_idle()

    def _take_idle(self, key: object) -> Execution | None:
        try:
            execution = self._idle.pop(0)
        except IndexError:
            return None
        if execution.key == key:
            return execution
        self._idle.insert(0, execution)
        return None

    def _drop_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().release()


def _key_of(
    inputs: Sequence[Any],
    outputs: Sequence[DeviceBuffer | None] | None,
    output_shapes: Sequence[Shape] | None,
    state_shapes: bool,
) -> list[object] | None:
    """Returns all that a layout depends on, or None if the inputs are not yet arrays."""
    if type(inputs) not in (list, tuple):
        return None
    key: list[object] = [
        state_shapes,
        None if outputs is None else [*map(id, outputs)],  # The layout keeps these alive.
        None if output_shapes is None else [*map(tuple, output_shapes)],
    ]
    for each in inputs:
        if type(each) is np.ndarray:
            key.append((each.shape, each.dtype))
        elif each is None:
            key.append(None)
        elif isinstance(each, DeviceBuffer):
            key.append((id(each), each.shape))
        else:
            return None
    return key
