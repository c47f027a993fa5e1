"""An accelerated CPU device: models lowered to TFLite and run by LiteRT. See docs/xnnpack.md."""

import functools
import os
import sys
from contextlib import suppress
from importlib import metadata

from nnhal.common import DeviceType, Node
from nnhal.common.flatbuffer import TfliteWriter
from nnhal.common.runtime import import_extra, software_version
from nnhal.server.drivers.litert.interpreter import Kernels
from nnhal.server.drivers.lowering import tflite
from nnhal.server.drivers.lowering.driver import ModelFile, Run, RuntimeDriver
from nnhal.server.drivers.lowering.options import check_threads

__all__ = ["XnnpackDriver"]


class XnnpackDriver(RuntimeDriver):
    """Runs models in LiteRT with XNNPACK. Each execution uses `threads` threads."""

    name = "nnhal-xnnpack"
    type = DeviceType.CPU
    _dialect = tflite.Dialect.XNNPACK

    def __init__(self, threads: int = 1) -> None:
        check_threads("xnnpack", threads)
        _silence_greeting()
        self._kernels = Kernels("AUTO", threads)
        self.version_string = f"{software_version()} (LiteRT {metadata.version('ai-edge-litert')})"

    def why_unsupported(self, node: Node) -> str | None:
        # LiteRT runs all that this dialect writes, so shapes and parameters may come late.
        return tflite.why_unsupported(node, "LiteRT", self._dialect)

    def compile(self, file: ModelFile) -> Run:
        return self._kernels.compile(file)


@functools.cache
def _silence_greeting() -> None:
    """Starts the process's first XNNPACK delegate, which LiteRT announces on standard error."""
    litert, writer = import_extra("ai_edge_litert.interpreter", "xnnpack"), TfliteWriter()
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
