"""Running on a GPU: a CUDA graph for a static program, and eager launches for any other."""

import logging
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from nnhal.common import Executable, ValidModel
from nnhal.common.runtime import Array
from nnhal.server.drivers.torch.kernel import torch_dtype
from nnhal.server.drivers.torch.program import Program, is_out_of_memory

_WARM_UPS = 2
_log = logging.getLogger("nnhal.server")
# Held to launch anything, though not to wait for it. The precision switches belong to the whole
# process, which may also have only one capture under way.
_launching = threading.Lock()
# Destroying a graph during a capture spoils the capture, and the collector may run at any time.
# So a released model's graph waits here until the lock is free.
_retired: list[object] = []


def _empty_retired() -> None:
    while _retired and _launching.acquire(blocking=False):
        try:
            _retired.clear()
        finally:
            _launching.release()


@contextmanager
def precision(relaxed: bool) -> Iterator[None]:
    """Sets PyTorch's switches for a model, and puts them back. A graph keeps what it captured.

    A strict model does without cuDNN, which may choose Winograd or FFT convolutions even with TF32
    off. Nothing sums in float16, so the switches for that do not matter.
    """
    backends: Any = torch.backends  # Its modules replace themselves with untyped objects.
    mode = "tf32" if relaxed else "ieee"
    switches = (
        (backends.cuda.matmul, "fp32_precision", mode),
        (backends.cudnn.conv, "fp32_precision", mode),
        (backends.cudnn, "enabled", relaxed),
        (backends.cudnn, "benchmark", False),
    )
    with ExitStack() as restore:
        for owner, name, value in switches:
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def _turn(device: torch.device) -> Iterator[None]:
    """Takes this thread's turn to launch work on `device`."""
    try:
        with _launching, torch.cuda.device(device):
            yield
    finally:
        _empty_retired()


def _pinned_like(value: torch.Tensor) -> torch.Tensor:
    return torch.empty(value.shape, dtype=value.dtype, pin_memory=True)


class Gpu:
    """Prepares models for one CUDA device."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._side_stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    def prepare(self, model: ValidModel) -> Executable:
        with _turn(self._device), precision(model.relaxed):
            program = Program(model, self._device, avoid_cudnn=not model.relaxed)
            if program.is_static:
                try:
                    return Replayed(_Recording(program, self._device, self._side_stream))
                except RuntimeError as error:
                    if is_out_of_memory(error):
                        raise
                    _log.warning("a model runs eagerly, as its capture failed: %s", str(error))
            return Eager(program, self._device)


class Eager:
    """Launches a program's kernels anew in each execution."""

    def __init__(self, program: Program, device: torch.device) -> None:
        self._program = program
        self._device = device

    def run(self, inputs: Sequence[Array | None]) -> list[Array]:
        with _turn(self._device), precision(self._program.model.relaxed):
            return self._program.run(inputs)


class _Recording:
    """A captured CUDA graph, and every tensor whose address it holds."""

    def __init__(self, program: Program, device: torch.device, side: torch.cuda.Stream) -> None:
        self.device = device
        self.program = program  # It owns the weights.
        wanted = program.inputs.values()
        self.inputs = [torch.zeros(t.shape, dtype=torch_dtype(t), device=device) for t in wanted]
        self.graph = torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        # torch.cuda.graph does not put the stream back if the capture fails. This does.
        with torch.cuda.stream(side):
            for _ in range(_WARM_UPS):  # Libraries load kernels and make handles on first use.
                self._launch()
            # cuBLAS caches a workspace for each stream, which destroying any graph captured there
            # may free. With none cached, the capture takes its own, from the graph's own pool.
            torch._C._cuda_clearCublasWorkspaces()
            try:
                # Other threads may be waiting for their results meanwhile.
                with torch.cuda.graph(self.graph, stream=side, capture_error_mode="thread_local"):
                    self.outputs = self._launch()
            except Exception:
                self.graph.reset()  # Now, under the lock: the traceback outlives it.
                raise
            finally:
                torch._C._cuda_clearCublasWorkspaces()
        self.staged_inputs = [_pinned_like(value) for value in self.inputs]
        self.staged_outputs = [_pinned_like(value) for value in self.outputs]
        self.done = torch.cuda.Event()  # type: ignore[no-untyped-call]

    def _launch(self) -> list[torch.Tensor]:
        indexes = [tensor.index for tensor in self.program.inputs.values()]
        results = self.program.launch(dict(zip(indexes, self.inputs, strict=True)), {})
        return [result.clone(memory_format=torch.contiguous_format) for result in results]


class Replayed:
    """Replays a static program's CUDA graph. With one set of buffers, executions take turns."""

    def __init__(self, recording: _Recording) -> None:
        # Only this list holds the recording, so that it can be handed over without being destroyed.
        self._held = [recording]
        self._buffers = threading.Lock()
        weakref.finalize(self, _release, self._held).atexit = False

    def run(self, inputs: Sequence[Array | None]) -> list[Array]:
        (recording,) = self._held
        with self._buffers:
            for at, staged in zip(recording.program.inputs, recording.staged_inputs, strict=True):
                np.copyto(staged.numpy(), np.asarray(inputs[at]))
            with _turn(recording.device):
                for value, staged in zip(recording.inputs, recording.staged_inputs, strict=True):
                    value.copy_(staged, non_blocking=True)
                recording.graph.replay()
                for value, staged in zip(recording.outputs, recording.staged_outputs, strict=True):
                    staged.copy_(value, non_blocking=True)
                recording.done.record()
            recording.done.synchronize()
            return [staged.numpy().copy() for staged in recording.staged_outputs]


def _release(held: list[_Recording]) -> None:
    _retired.append(held.pop())
    _empty_retired()
