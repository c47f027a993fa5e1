"""An accelerated CPU device: models lowered to TFLite and run by LiteRT. See docs/xnnpack.md."""

import functools
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np

from nnhal.common import (
    WORST_PERFORMANCE,
    BadInput,
    Capabilities,
    DeviceType,
    Driver,
    Executable,
    GeneralFailure,
    Node,
    ValidModel,
)
from nnhal.common.flatbuffer import TfliteWriter
from nnhal.common.runtime import Array, claim_memory, import_extra, software_version
from nnhal.server.drivers.lowering import tflite

__all__ = ["XnnpackDriver"]

_MAX_THREADS = 256
# XNNPACK's kernels may read this far past the end of a constant.
_OVERREAD_BYTES = 128


class XnnpackDriver(Driver):
    """Runs models in LiteRT with XNNPACK. Each execution uses `threads` threads."""

    name = "nnhal-xnnpack"
    type = DeviceType.CPU
    # What it runs, it runs as fast as a client's own CPU would with LiteRT.
    capabilities = Capabilities(
        tuple(
            (kind, WORST_PERFORMANCE if kind in tflite.UNSUPPORTED_TYPES else even)
            for kind, even in Capabilities().operand_performance
        ),
        if_performance=WORST_PERFORMANCE,
        while_performance=WORST_PERFORMANCE,
    )

    def __init__(self, threads: int = 1) -> None:
        if not isinstance(threads, int) or not 1 <= threads <= _MAX_THREADS:
            raise BadInput(
                f"driver xnnpack: option threads is {threads!r}, must be from 1 to {_MAX_THREADS}"
            )
        _silence_greeting()
        self._threads = threads
        self.version_string = f"{software_version()} (LiteRT {metadata.version('ai-edge-litert')})"

    def why_unsupported(self, node: Node) -> str | None:
        return tflite.why_unsupported(node, "LiteRT")

    def prepare(self, model: ValidModel) -> Executable:
        return tflite.TfliteExecutable(model, functools.partial(_Program, threads=self._threads))


class _Program:
    """Runs a file. Calls that overlap each get an interpreter, which later calls reuse."""

    def __init__(self, file: tflite.TfliteFile, threads: int) -> None:
        self._file, self._threads = file, threads
        self._inputs, self._outputs = file.indexes(file.inputs), file.indexes(file.outputs)
        self._content = file.write() + bytes(_OVERREAD_BYTES)
        self._idle = [self._start()]

    def _start(self) -> Any:
        try:
            interpreter = _litert().Interpreter(
                model_content=self._content, num_threads=self._threads
            )
            claim_memory(self._file.interpreter_bytes, "an interpreter", holder=interpreter)
            interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as error:
            raise _failure(error) from None
        return interpreter

    def run(self, inputs: Sequence[Array], buffers: Sequence[Array | None]) -> list[Array]:
        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = self._start()
        for index, array in zip(self._inputs, inputs, strict=True):
            interpreter.set_tensor(index, array)
        try:
            interpreter.invoke()
        except RuntimeError as error:
            raise _failure(error) from None
        outputs = []
        for index, buffer in zip(self._outputs, buffers, strict=True):
            if buffer is not None:
                np.copyto(buffer, interpreter.tensor(index)().reshape(buffer.shape))
            outputs.append(interpreter.get_tensor(index) if buffer is None else buffer)
        self._idle.append(interpreter)
        return outputs


def _litert() -> Any:
    """Returns LiteRT's interpreter module. Raises BadInput if it is not installed."""
    return import_extra("ai_edge_litert.interpreter", "xnnpack")


def _failure(error: Exception) -> GeneralFailure:
    return GeneralFailure(f"LiteRT failed: {' '.join(str(error).split())}")


@functools.cache
def _silence_greeting() -> None:
    """Starts the process's first XNNPACK delegate, which LiteRT announces on standard error."""
    litert, writer = _litert(), TfliteWriter()
    x, y = [writer.tensor([1])], [writer.tensor([1])]
    writer.operator("ABS", x, y)
    with suppress(AttributeError, ValueError):  # There may be no standard error.
        sys.stderr.flush()
    with open(os.devnull, "wb") as nowhere:
        kept = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            litert.Interpreter(model_content=writer.finish(x, y), num_threads=1).allocate_tensors()
        finally:
            os.dup2(kept, 2)
            os.close(kept)
