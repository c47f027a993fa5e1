"""The performance that a device reports."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnhal.common.model.enums import OperandType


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
        """Returns capabilities that report only performance by operand type."""
        return cls(by_type, None, None, None, None)

    def of(self, kind: OperandType) -> PerformanceInfo:
        """Returns the performance on one type, or the worst possible if it is not listed."""
        return dict(self.operand_performance).get(kind, WORST_PERFORMANCE)
