"""Why a model is partitioned as it is, and what would change that."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from nnhal.client.delegate.fallback import Cause, Fallback
from nnhal.client.delegate.partition import unconvertible
from nnhal.client.delegate.plan import Plan
from nnhal.client.delegate.source import Source
from nnhal.common.model.enums import Version
from nnhal.server.versions import installed_versions

# Reasons that differ only in an index, a shape or a scale have one fix. They may be a device's
# own words, so there are no fields to compare. A version's number is kept.
_PARTICULARS = re.compile(r"\[.*?\]|(?<!HAL )(?<![\w.])-?\d[\d.e-]*")


@dataclass(frozen=True)
class Blocker:
    """Fallbacks with one cause, and what the plan would gain if all of them ran on the device.

    `partitions_saved` and `bytes_saved` are negative if they would form partitions of their own.
    """

    op: str
    cause: Cause
    reason: str
    indexes: Sequence[int]
    work_gained: float
    partitions_saved: int
    bytes_saved: int


@dataclass(frozen=True)
class Explanation:
    """The `plan` on a device, and its `blockers`, most rewarding first.

    `versions` has the plan for a device of each HAL version that declines nothing.
    """

    plan: Plan
    blockers: Sequence[Blocker]
    versions: Sequence[Plan]

    @property
    def needed(self) -> Version | None:
        """The oldest version in which every operation has a HAL form, if there is one."""
        return next((each.version for each in self.versions if not each.fallbacks), None)

    def to_json(self) -> dict[str, Any]:
        plan = self.plan
        kept = ("version", "delegated", "partitions", "work_share", "crossing_bytes")
        return {
            **plan.to_json(),
            "steps": [
                {
                    "on_device": step.on_device,
                    "operations": [op.index for op in step.operators],
                    **dict(zip(("bytes_in", "bytes_out"), plan.traffic(step), strict=True)),
                }
                for step in plan.steps
            ],
            "blockers": [
                asdict(each) | {"cause": each.cause.name.lower()} for each in self.blockers
            ],
            "needed_version": self.needed and str(self.needed),
            "versions": [
                {key: value for key, value in each.to_json().items() if key in kept}
                | {"fallbacks": len(each.fallbacks)}
                for each in self.versions
            ],
        }


def explain(source: Source, plan: Plan) -> Explanation:
    """Ranks what keeps operations off the device, and plans the graph for each HAL version."""
    groups: dict[object, list[Fallback]] = {}
    for each in plan.fallbacks:
        groups.setdefault((each.op, each.cause, _PARTICULARS.sub("", each.reason)), []).append(each)
    blockers = sorted(
        (_blocker(plan, group) for group in groups.values()),
        key=lambda b: (round(b.work_gained, 2), b.partitions_saved, b.bytes_saved, len(b.indexes)),
        reverse=True,
    )
    versions = [Plan.of(plan.model, v, unconvertible(source, v)) for v in installed_versions()]
    return Explanation(plan, blockers, versions)


def _blocker(plan: Plan, group: Sequence[Fallback]) -> Blocker:
    indexes = {each.index for each in group}
    rest = {each.index: each for each in plan.fallbacks if each.index not in indexes}
    devices = {op.index: step.device for step in plan.partitions for op in step.operators}
    fixed = Plan.of(plan.model, plan.version, rest, devices)
    return Blocker(
        group[0].op,
        group[0].cause,
        group[0].reason,
        sorted(indexes),
        fixed.work_share - plan.work_share,
        len(plan.partitions) - len(fixed.partitions),
        plan.crossing_bytes - fixed.crossing_bytes,
    )
