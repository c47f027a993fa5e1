"""Runs a file on LiteRT's GPU accelerator."""

import math
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from nnhal.common import BadInput
from nnhal.common.flatbuffer import TfliteWriter
from nnhal.common.runtime import Array, import_extra
from nnhal.server.drivers.lowering.driver import Declined, ModelFile, Run, one_line


class Gpu:
    """The process's GPU, used by one thread at a time. Raises BadInput if there is none."""

    def __init__(self) -> None:
        self._litert = import_extra("ai_edge_litert.compiled_model", "litert")
        self._lock = threading.RLock()
        writer = TfliteWriter()
        x, y = [writer.tensor([1, 4])], [writer.tensor([1, 4])]
        writer.operator("ABS", x, y)
        try:
            self._environment = self._litert.Environment.create()
            self.compile(ModelFile(writer.finish(x, y), (), (), relaxed=False))
        except (Declined, RuntimeError) as error:
            raise BadInput(
                f"driver litert: the GPU does not start; on Linux it needs a Vulkan driver and "
                f"its loader ({one_line(error)})"
            ) from None

    def compile(self, file: ModelFile) -> Run:
        litert = self._litert
        # With the CPU allowed, what the GPU leaves is told apart from what it fails to compile.
        options = litert.Options(
            litert.HardwareAccelerator.GPU | litert.HardwareAccelerator.CPU,
            gpu_options=litert.GpuOptions(enforce_f32=not file.relaxed),
        )
        with self._lock:
            model = litert.CompiledModel.from_buffer(file.content, None, self._environment, options)
            if not model.is_fully_accelerated():
                model.close()
                raise Declined("the GPU leaves it to LiteRT's CPU")
            return _Compiled(model, file, self._lock)


class _Compiled:
    """A model on the GPU, with its buffers. It is run, and freed, only under the GPU's lock."""

    def __init__(self, model: Any, file: ModelFile, lock: AbstractContextManager[Any]) -> None:
        self._model, self._outputs, self._lock = model, file.outputs, lock
        self._sources: list[Any] = []
        self._results: list[Any] = []
        self._sources += model.create_input_buffers(0)
        self._results += model.create_output_buffers(0)

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        with self._lock:
            for buffer, array in zip(self._sources, inputs, strict=True):
                buffer.write(array)
            self._model.run_by_index(0, self._sources, self._results)
            return [
                buffer.read(math.prod(output.shape), output.dtype)
                for buffer, output in zip(self._results, self._outputs, strict=True)
            ]

    def __del__(self) -> None:
        with self._lock:
            self._sources.clear()
            self._results.clear()
            self._model.close()
