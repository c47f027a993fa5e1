"""The torch driver: its device, what it reports and declines, and how it prepares a model."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import torch

from nnhal.common import (
    WORST_PERFORMANCE,
    BadInput,
    Capabilities,
    DeviceType,
    Driver,
    Executable,
    Node,
    NotKnownYet,
    OperandType,
    PerformanceInfo,
    ValidModel,
)
from nnhal.common.runtime import Array, RuleViolation, software_version, wrong_type
from nnhal.server.drivers.torch.cuda import Gpu
from nnhal.server.drivers.torch.lowerings import LOWERINGS
from nnhal.server.drivers.torch.lowerings.geometry import WINDOWED, trimmed_window
from nnhal.server.drivers.torch.lowerings.pointwise import CONVERSIONS
from nnhal.server.drivers.torch.program import Program, exhaustion_reported

# Not a measurement: it only makes a runtime prefer the GPU for speed, and not for power.
_ON_GPU = PerformanceInfo(exec_time=0.5, power_usage=1.0)
_ANYWHERE = [OperandType[f"TENSOR_{name}"] for name in ("FLOAT32", "FLOAT16", "INT32", "BOOL8")]
_IN_CONVERSIONS = _ANYWHERE + [kind for kind in OperandType if "QUANT8" in kind.name]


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


def why_unsupported(node: Node) -> str | None:
    if (name := node.type.name) not in LOWERINGS:
        return f"there is no lowering of {name} to PyTorch"
    if reason := wrong_type(node, _IN_CONVERSIONS if name in CONVERSIONS else _ANYWHERE):
        return reason
    if name in WINDOWED:
        try:
            with suppress(NotKnownYet):
                trimmed_window(node, node.model_tensors)
        except RuleViolation as violation:
            return node.invalid(violation).fact
    return None


class _Executable:
    """Prepares and runs a model, with running out of memory as a HAL status."""

    def __init__(self, model: ValidModel, device: torch.device, gpu: Gpu | None) -> None:
        self._device = device
        with exhaustion_reported(device):
            self._inner = gpu.prepare(model) if gpu else Program(model, device)

    def run(self, inputs: Sequence[Array | None]) -> Sequence[Array]:
        with exhaustion_reported(self._device):
            return self._inner.run(inputs)


def find_device(name: str) -> torch.device:
    """Returns the device of that name, or raises a BadInput that says why there is none."""
    if name == "cpu":
        return torch.device("cpu")
    if not (parts := re.fullmatch(r"cuda(?::([0-9]{1,9}))?", name)):
        raise BadInput(f"driver torch: option device is {name!r}, must be cpu, cuda or cuda:N")
    if why := _why_absent(index := int(parts[1] or 0)):
        raise BadInput(
            f"driver torch cannot use {name}: {why}; "
            "to run on the CPU, add --driver-option device=cpu"
        )
    return torch.device("cuda", index)


def _why_absent(index: int) -> str | None:
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        return f"PyTorch {torch.__version__} is a CPU build"
    # PyTorch gives the cause, such as a driver that is too old, only as a warning.
    with warnings.catch_warnings(record=True) as causes:
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count:
        cause = f" ({' '.join(str(causes[0].message).split())})" if causes else ""
        return f"PyTorch finds no CUDA device{cause}"
    return f"the last CUDA device is cuda:{count - 1}" if index >= count else None
