"""A reusable execution: an IExecution where the device has that, and otherwise plain calls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnhal.client.library.arrays import fit_arrays
from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.execution import Execution
from nnhal.client.library.features import using_options, with_options
from nnhal.client.library.layout import Outputs
from nnhal.common.model.errors import InvalidRequest
from nnhal.common.model.graph import Array
from nnhal.common.model.replies import Mode
from nnhal.common.model.tensor import Tensor
from nnhal.common.support.closing import Closing
from nnhal.common.support.errors import BadInput
from nnhal.hal_v1_0.proxy import Proxy


class ReusableExecution(Closing):
    """From `PreparedModel.create_reusable_execution`: one request, which runs many times.

    Its shapes, device buffers and settings are fixed. It is for one thread at a time.
    """

    def __init__(
        self,
        proxy: Proxy,
        model_id: str,
        mode: Mode,
        execution: Execution,
        first: Sequence[Array | DeviceBuffer | None],
        tensors: Sequence[Tensor],
        measure: bool,
        on_close: Callable[["ReusableExecution"], object],
    ) -> None:
        self._proxy, self._model_id, self._tensors = proxy, model_id, tensors
        self._runner = proxy.runner(model_id, mode)
        self._execution: Execution | None = execution
        self._measure, self._on_close = int(measure), on_close
        self._inputs: tuple[Any, ...] = tuple(
            each.copy() if isinstance(each, np.ndarray) else each for each in first
        )

    @property
    def inputs(self) -> tuple[Array | DeviceBuffer | None, ...]:
        """What each run reads. The arrays are the execution's own, to fill in place."""
        return self._inputs

    def close(self) -> None:
        execution, self._execution = self._execution, None
        if execution:
            self._on_close(self)
            self._runner.close()
            execution.release()

    def run(self, inputs: Sequence[Any] | None = None, *, deadline: float | None = None) -> Outputs:
        """Executes the model, after copying any new `inputs`, of the same shapes, into its own.

        A `deadline`, in seconds, needs HAL 1.3.
        """
        if (execution := self._execution) is None:
            raise BadInput("the reusable execution is closed")
        if inputs is not None:
            self._copy(inputs)
        if deadline is None:
            return execution.run(self._runner, self._inputs, self._measure, True)
        proxy, runner = with_options(self._proxy, deadline=deadline), self._runner
        if runner.mode is not Mode.REUSABLE:
            runner = proxy.runner(self._model_id, runner.mode)
            return execution.run(runner, self._inputs, self._measure, True)
        with using_options(runner, proxy):
            return execution.run(runner, self._inputs, self._measure, True)

    def _copy(self, inputs: Sequence[Any]) -> None:
        given = fit_arrays("input", inputs, self._tensors, kept=DeviceBuffer)
        pairs = list(zip(given, self._inputs, strict=True))
        for position, (new, own) in enumerate(pairs):
            are_arrays = isinstance(new, np.ndarray) and isinstance(own, np.ndarray)
            if not (new.shape == own.shape if are_arrays else new is own):
                raise InvalidRequest(
                    f"input {position} is {_described(new)}, "
                    f"but the execution was created with {_described(own)}"
                )
        for new, own in pairs:
            if new is not own:
                own[...] = new


def _described(value: Array | DeviceBuffer | None) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {list(value.shape)}"
    return "None" if value is None else f"the device buffer of token {value._token}"
