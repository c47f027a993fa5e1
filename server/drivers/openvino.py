"""OpenVINO as a device under test, through its reader of .tflite files. See docs/runtimes.md."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from nnhal.common import BadInput, DeviceType
from nnhal.common.runtime import import_extra, software_version
from nnhal.server.drivers.lowering.driver import Declined, ModelFile, Run, RuntimeDriver, one_line
from nnhal.server.drivers.lowering.options import check_choice, check_threads, passed_on

__all__ = ["OpenVinoDriver"]

_TYPES = {"CPU": DeviceType.CPU, "GPU": DeviceType.GPU, "NPU": DeviceType.ACCELERATOR}
_CONVERTER = "openvino.tools.ovc"


class OpenVinoDriver(RuntimeDriver):
    """Runs models on one of OpenVINO's devices, such as "CPU" or "GPU.1".

    `threads` is for the CPU. `options` are the device's properties, each written "property.KEY".
    """

    name = "nnhal-openvino"

    def __init__(self, *, device: str = "CPU", threads: int = 1, **options: str) -> None:
        (self._properties,) = passed_on("openvino", options, "device, threads", "property")
        check_threads("openvino", threads)
        self._device, self._kind = device, device.partition(".")[0]
        check_choice("openvino", "device", self._kind, _TYPES)
        openvino = _import_without_telemetry()
        import_extra("ai_edge_litert.schema_py_generated", "openvino")
        self._core = openvino.Core()
        present = self._core.available_devices
        if not {device, f"{device}.0"}.intersection(present):
            raise BadInput(f"driver openvino: there is no {device}; it finds {', '.join(present)}")
        if self._kind == "CPU":
            # Pinned, the threads of all prepared models would share the first cores.
            own = {"INFERENCE_NUM_THREADS": str(threads), "ENABLE_CPU_PINNING": "NO"}
            self._properties = own | self._properties
        try:
            self._core.set_property(device, self._properties)
        except RuntimeError as error:
            raise BadInput(f"driver openvino: {device} refuses: {one_line(error)}") from None
        # A processor without float16 takes a hint of it as one of bfloat16.
        self._has_float16 = "FP16" in self._core.get_property(device, "OPTIMIZATION_CAPABILITIES")
        self.type = _TYPES[self._kind]
        release = openvino.get_version().partition("-")[0]
        self.version_string = f"{software_version()} (OpenVINO {release}, {device})"

    def compile(self, file: ModelFile) -> Run:
        with tempfile.TemporaryDirectory(prefix="nnhal-") as folder:
            path = Path(folder, "model.tflite")  # The reader takes nothing but such a path.
            path.write_bytes(file.content)
            model = self._core.read_model(path)
        properties = self._precision(file) | self._properties
        request = self._core.compile_model(model, self._device, properties).create_infer_request()
        sources = [request.get_tensor(each.name).data for each in file.inputs]
        results = [request.get_tensor(each.name) for each in file.outputs]

        def run(inputs: Any) -> list[Any]:
            for source, array in zip(sources, inputs, strict=True):
                np.copyto(source, array)
            request.infer(share_outputs=True)
            return [result.data for result in results]

        return run

    def _precision(self, file: ModelFile) -> dict[str, str]:
        """Overrides the default, which may be bfloat16: too coarse even for a relaxed model."""
        if self._kind != "NPU":
            is_half = file.relaxed and self._has_float16
            return {"INFERENCE_PRECISION_HINT": "f16" if is_half else "f32"}
        if not file.relaxed and any(t.dtype == np.float32 for t in file.inputs + file.outputs):
            raise Declined("an NPU computes in float16, and the model is not relaxed")
        return {}


def _import_without_telemetry() -> Any:
    """Imports OpenVINO without its model converter, whose import alone reports to Intel."""
    is_hidden = _CONVERTER not in sys.modules
    if is_hidden:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # This fails its import.
    try:
        return import_extra("openvino", "openvino")
    finally:
        if is_hidden:
            del sys.modules[_CONVERTER]
