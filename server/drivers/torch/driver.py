"""What the torch driver reports, and how it prepares a model."""

from collections.abc import Sequence

import torch

from nnhal.common import (
    WORST_PERFORMANCE,
    Capabilities,
    DeviceType,
    Driver,
    Executable,
    Node,
    OperandType,
    PerformanceInfo,
    ValidModel,
)
from nnhal.common.runtime import Array, software_version
from nnhal.server.drivers.torch.cuda import Gpu
from nnhal.server.drivers.torch.devices import find_device
from nnhal.server.drivers.torch.out_of_memory import exhaustion_reported
from nnhal.server.drivers.torch.program import Program
from nnhal.server.drivers.torch.support import why_unsupported

# Not a measurement: it only makes a runtime prefer the GPU for speed, and not for power.
_ON_GPU = PerformanceInfo(exec_time=0.5, power_usage=1.0)


class TorchDriver(Driver):
    """Runs float models in PyTorch, on `device`: "cuda", "cuda:N" or "cpu".

    Raises BadInput if there is no such device.
    """

    name = "nnhal-torch"

    def __init__(self, device: str = "cuda") -> None:
        self._device = find_device(device)
        self._gpu = Gpu(self._device) if self._device.type == "cuda" else None
        hardware = torch.cuda.get_device_name(self._device) if self._gpu else "the CPU"
        self.type = DeviceType.GPU if self._gpu else DeviceType.CPU
        self.version_string = f"{software_version()} with torch {torch.__version__} on {hardware}"
        cost = _ON_GPU if self._gpu else PerformanceInfo()
        kinds = [k for k in sorted(OperandType) if k < OperandType.SUBGRAPH and not k.is_quantized]
        by_type = tuple((kind, cost) for kind in kinds)
        self.capabilities = Capabilities(by_type, cost, cost, WORST_PERFORMANCE, WORST_PERFORMANCE)

    def why_unsupported(self, node: Node) -> str | None:
        return why_unsupported(node)

    def prepare(self, model: ValidModel) -> Executable:
        return _Executable(model, self._device, self._gpu)


class _Executable:
    """Prepares and runs a model, with running out of memory as a HAL status."""

    def __init__(self, model: ValidModel, device: torch.device, gpu: Gpu | None) -> None:
        self._device = device
        with exhaustion_reported(device):
            self._inner = gpu.prepare(model) if gpu else Program(model, device)

    def run(self, inputs: Sequence[Array | None]) -> Sequence[Array]:
        with exhaustion_reported(self._device):
            return self._inner.run(inputs)
