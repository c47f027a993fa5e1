"""The driver contract: what a device needs to know how to do. It has no gRPC and no versions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nnhal.common.enums import DeviceType, OperandType
from nnhal.common.extension import Extension
from nnhal.common.model import Array
from nnhal.common.node import Node
from nnhal.common.validation import ValidModel


@dataclass(frozen=True)
class PerformanceInfo:
    """Costs relative to the client's CPU. Both are above 0, and lower is better."""

    exec_time: float = 1.0
    power_usage: float = 1.0


_LARGEST = float(np.finfo(np.float32).max)
WORST_PERFORMANCE = PerformanceInfo(_LARGEST, _LARGEST)


@dataclass(frozen=True)
class Capabilities:
    """Performance by operand type, on relaxed float32, and of IF and WHILE themselves.

    What an interface is too old to report is None.
    """

    operand_performance: Sequence[tuple[OperandType, PerformanceInfo]] = tuple(
        (kind, PerformanceInfo()) for kind in OperandType if kind < OperandType.SUBGRAPH
    )
    relaxed_scalar: PerformanceInfo | None = PerformanceInfo()
    relaxed_tensor: PerformanceInfo | None = PerformanceInfo()
    if_performance: PerformanceInfo | None = PerformanceInfo()
    while_performance: PerformanceInfo | None = PerformanceInfo()

    @classmethod
    def of_types(cls, by_type: Sequence[tuple[OperandType, PerformanceInfo]]) -> "Capabilities":
        """Capabilities that say nothing else."""
        return cls(by_type, None, None, None, None)

    def of(self, kind: OperandType) -> PerformanceInfo:
        """The performance on one type; the worst possible if it is not listed."""
        return dict(self.operand_performance).get(kind, WORST_PERFORMANCE)


class Executable(Protocol):
    """A prepared model."""

    def run(self, inputs: Sequence[Array | None]) -> Sequence[Array]:
        """The outputs, in the model's order and dtypes. May be called from many threads at once.

        `inputs` are read-only and valid only during the call; None is an omitted one. Raise a
        HalError to choose the status; anything else becomes GENERAL_FAILURE.
        """


class Driver(ABC):
    """A device's own part. It sees only models and requests that are already validated."""

    name: str = "nnhal-driver"
    type: DeviceType = DeviceType.OTHER
    version_string: str = "1"
    capabilities: Capabilities = Capabilities()
    extensions: Sequence[Extension] = ()

    @abstractmethod
    def why_unsupported(self, node: Node) -> str | None:
        """Why the driver declines this operation, or None as a promise that it can run it."""

    @abstractmethod
    def prepare(self, model: ValidModel) -> Executable:
        """Compiles a model of which the driver declined no operation."""
