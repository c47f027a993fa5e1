"""One of ONNX Runtime's execution providers as a device under test. See docs/runtimes.md."""

import os
from typing import Any

from nnhal.common import BadInput, DeviceType
from nnhal.common.runtime import import_extra, software_version
from nnhal.server.drivers.lowering import onnx
from nnhal.server.drivers.lowering.driver import Declined, ModelFile, Run, RuntimeDriver, one_line
from nnhal.server.drivers.lowering.options import check_threads, passed_on

__all__ = ["OnnxRuntimeDriver"]

_SUFFIX = "ExecutionProvider"
_CPU = f"CPU{_SUFFIX}"
_NO_FALLBACK = "session.disable_cpu_ep_fallback"
_FATAL_ONLY = 4  # Its errors reach the client as messages.


class OnnxRuntimeDriver(RuntimeDriver):
    """Runs models on `provider`, such as "CUDA", and declines what that leaves to the CPU.

    `options` are the provider's, each written "provider.KEY", and the session's, "session.KEY".
    """

    name = "nnhal-onnxruntime"
    format = "onnx"

    def __init__(self, *, provider: str = "CPU", threads: int = 1, **options: str) -> None:
        groups = passed_on("onnxruntime", options, "provider, threads", "provider", "session")
        self._options, self._threads = groups[0], threads
        # Not every key of a session starts with "session.".
        self._entries = {k if "." in k else f"session.{k}": v for k, v in groups[1].items()}
        check_threads("onnxruntime", threads)
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read as the library starts.
        self._runtime = import_extra("onnxruntime", "onnxruntime")
        self._runtime.disable_telemetry_events()
        super().__init__()
        present = {
            name.removesuffix(_SUFFIX).lower(): name
            for name in self._runtime.get_available_providers()
        }
        if (key := provider.removesuffix(_SUFFIX).lower()) not in present:
            has = ", ".join(name.removesuffix(_SUFFIX) for name in present.values())
            raise BadInput(f"driver onnxruntime: there is no provider {provider!r}; it has {has}")
        self._provider = present[key]
        self._check_provider()
        if self._provider != _CPU:
            self._entries[_NO_FALLBACK] = "1"
        self.type = DeviceType.CPU if self._provider == _CPU else DeviceType.ACCELERATOR
        release = self._runtime.__version__
        self.version_string = f"{software_version()} (ONNX Runtime {release}, {self._provider})"

    def _check_provider(self) -> None:
        """Raises BadInput unless the provider starts. ONNX Runtime would go on without it."""
        text = f"{onnx.HEADER} graph (float[1] x) => (float[1] y) {{ y = Abs(x) }}"
        try:
            session = self._session(onnx.library().parser.parse_model(text).SerializeToString())
            fault = None if self._provider in session.get_providers() else "its log says why"
        except Exception as error:  # Its errors have no base class of their own.
            fault = one_line(error)
        if fault:
            raise BadInput(f"driver onnxruntime: {self._provider} does not start: {fault}")

    def _session(self, content: bytes) -> Any:
        settings = self._runtime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = self._threads, _FATAL_ONLY
        for key, value in self._entries.items():
            settings.add_session_config_entry(key, value)
        providers = [(self._provider, self._options)]
        return self._runtime.InferenceSession(content, settings, providers, enable_fallback=False)

    def compile(self, file: ModelFile) -> Run:
        try:
            session = self._session(file.content)
        except Exception as error:
            if "fallback to CPU EP has been explicitly disabled" in str(error):
                raise Declined(f"{self._provider} leaves it to the CPU provider") from None
            raise
        sources, results = ([each.name for each in side] for side in (file.inputs, file.outputs))
        return lambda inputs: session.run(results, dict(zip(sources, inputs, strict=True)))
