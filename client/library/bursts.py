"""The library's bursts: in shared memory where that is possible, and otherwise on the stream."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from nnhal.client.library.execution import Execution
from nnhal.client.library.features import BurstRunner, require_bursts, using_options
from nnhal.client.library.layout import Outputs
from nnhal.common.model.graph import Array
from nnhal.common.model.replies import Mode
from nnhal.common.support.closing import Closing
from nnhal.common.support.errors import BadInput, NoLocalBurst
from nnhal.hal_v1_0.proxy import Proxy


class BurstConnection:
    """A burst on the device, opened when it is first used and again after it has broken.

    In the mode BURST it moves to the stream if memory cannot be shared, and in the mode REUSABLE
    it is an IExecution instead. It serves one execution at a time.
    """

    def __init__(self, proxy: Proxy, model_id: str, mode: Mode) -> None:
        self._proxy = require_bursts(proxy, mode)
        self._model_id, self._mode = model_id, mode
        self._runner: BurstRunner | None = None

    @property
    def is_local(self) -> bool:
        return self._runner is not None and self._runner.mode is Mode.LOCAL_BURST

    def close(self) -> None:
        """Ends the burst without waiting for the device."""
        runner, self._runner = self._runner, None
        if runner:
            runner.close()

    def shared_inputs(self, execution: Execution) -> dict[int, Array]:
        """Returns the inputs' arrays in shared memory by position, or none on the stream."""
        try:
            return execution.shared_inputs(self._open())
        except NoLocalBurst as reason:
            self._give_up_sharing(reason)
            return {}

    def run(
        self, execution: Execution, inputs: Sequence[Array], measure: int, copy: bool
    ) -> Outputs:
        """Runs `execution` on this burst."""
        try:
            try:
                return execution.run(self._runner or self._open(), inputs, measure, copy)
            except NoLocalBurst as reason:  # Raised only before anything has run.
                self._give_up_sharing(reason)
                return execution.run(self._open(), inputs, measure, copy)
        except BaseException:
            if self._runner and self._runner.is_closed:
                self._runner = None
            raise

    def run_with_options(
        self, proxy: Proxy, execution: Execution, inputs: Sequence[Array], measure: int
    ) -> Outputs:
        """Runs `execution` with the CallOptions of `proxy`, on an IBurst or an IExecution."""
        with using_options(self._runner or self._open(), proxy):
            return self.run(execution, inputs, measure, True)

    def _open(self) -> BurstRunner:
        if self._mode is Mode.REUSABLE:
            self._runner = cast(
                BurstRunner, cast(Proxy, self._proxy).runner(self._model_id, self._mode)
            )
        elif self._mode is Mode.LOCAL_BURST:
            self._runner = self._proxy.local_burst(self._model_id)
        else:
            self._runner = self._proxy.burst(self._model_id, try_local=self._mode is Mode.BURST)
        return self._runner

    def _give_up_sharing(self, reason: NoLocalBurst) -> None:
        self.close()
        if self._mode is Mode.LOCAL_BURST:
            raise reason
        self._mode = Mode.STREAM_BURST


class Burst(Closing):
    """From `PreparedModel.open_burst`: fill `inputs` in place, `run`, and read `outputs`.

    If it `is_local`, these arrays are the memory that the device reads and writes. Each run
    overwrites the outputs of the last. It is for one thread at a time.
    """

    def __init__(
        self, connection: BurstConnection, execution: Execution, first: Sequence[Array | None]
    ) -> None:
        self._connection = connection
        self._execution: Execution | None = execution
        shared = connection.shared_inputs(execution)
        for position, view in shared.items():
            view[...] = first[position]
        self._inputs = tuple(
            shared[at] if at in shared else None if each is None else np.array(each)
            for at, each in enumerate(first)
        )
        self._arrays = cast(Sequence[Array], self._inputs)  # Omitted inputs are never read.
        self.outputs = Outputs()

    @property
    def inputs(self) -> tuple[Array | None, ...]:
        """An array for each input, or None for an omitted one."""
        return self._inputs

    @property
    def is_local(self) -> bool:
        return self._connection.is_local

    def close(self) -> None:
        """Ends the burst. Its arrays keep their values."""
        execution, self._execution = self._execution, None
        self._connection.close()
        if execution:
            execution.release()

    def run(self, measure: bool = False) -> Outputs:
        """Executes the model on `inputs`, and returns the new `outputs`."""
        if (execution := self._execution) is None:
            raise BadInput("the burst is closed")
        self.outputs = self._connection.run(execution, self._arrays, 1 if measure else 0, False)
        return self.outputs
