"""Which operations run where, and in what order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nnhal.client.delegate.fallback import Fallback, NotFullyDelegated
from nnhal.client.delegate.graph import SourceGraph, SourceOperator
from nnhal.common.model.enums import Version


@dataclass(frozen=True, eq=False)
class Step:
    """Operations that run together: on the host, or as a partition on device number `device`."""

    on_device: bool
    operators: Sequence[SourceOperator]
    device: int = 0


def schedule(
    model: SourceGraph, off_device: Collection[int], devices: Mapping[int, int] | None = None
) -> list[Step]:
    """Groups the operations into steps. Each is on device 0, unless `devices` has its index.

    The host and the devices take turns, and each runs all that it can. Running an operation early
    never holds another back, so for one device no order has fewer partitions. The host goes
    first, because its turns are not counted.
    """
    devices = devices or {}
    sides = 2 + max(devices.values(), default=0)
    turns: dict[int, int] = {}
    steps: dict[int, list[SourceOperator]] = {}
    last_stateful = 0
    for op in model.live:
        turn = max((turns.get(index, 0) for index in op.reads), default=0)
        stateful = model.shares_state(op)
        turn = max(turn, last_stateful) if stateful else turn
        side = 0 if op.index in off_device else 1 + devices.get(op.index, 0)
        turn += (side - turn) % sides
        last_stateful = turn if stateful else last_stateful
        turns.update(dict.fromkeys(op.outputs, turn))
        steps.setdefault(turn, []).append(op)
    in_order = ((turn % sides, steps[turn]) for turn in sorted(steps))
    return [Step(side > 0, operators, max(side - 1, 0)) for side, operators in in_order]


@dataclass(frozen=True, eq=False)
class Plan:
    """How a model is shared between devices and the host.

    `operations` is the sum of `delegated`, `folded` and the number of `fallbacks`.
    """

    model: SourceGraph
    version: Version
    steps: Sequence[Step]
    fallbacks: Sequence[Fallback]

    @classmethod
    def of(
        cls,
        model: SourceGraph,
        version: Version,
        fallbacks: Mapping[int, Fallback],
        devices: Mapping[int, int] | None = None,
    ) -> "Plan":
        ordered = [fallbacks[index] for index in sorted(fallbacks)]
        return cls(model, version, schedule(model, fallbacks, devices), ordered)

    @property
    def operations(self) -> int:
        return len(self.model.operators)

    @property
    def folded(self) -> int:
        return self.operations - len(self.model.live)

    @property
    def delegated(self) -> int:
        return sum(len(step.operators) for step in self.partitions)

    @property
    def partitions(self) -> list[Step]:
        return [step for step in self.steps if step.on_device]

    @property
    def shortfall(self) -> str | None:
        """A sentence that counts the fallbacks and names the first, or None if there is none."""
        if not self.fallbacks:
            return None
        first = self.fallbacks[0]
        return (
            f"{len(self.fallbacks)} of {self.operations} operations cannot run on the device; "
            f"the first is {first.index} ({first.op}): {first.cause}: {first.reason}"
        )

    @property
    def work_share(self) -> float:
        """The device's share of the arithmetic, from 0 to 1, by an estimate."""
        on_device = sum(self.model.work(op) for s in self.partitions for op in s.operators)
        return on_device / max(sum(map(self.model.work, self.model.live)), 1)

    @property
    def crossing_bytes(self) -> int:
        """The bytes that go to and from the device in one run."""
        return sum(sum(self.traffic(step)) for step in self.partitions)

    def traffic(self, step: Step) -> tuple[int, int]:
        """Returns the numbers of bytes that enter and leave a step."""
        ends = self.model.needed_by(step.operators), self.model.given_by(step.operators)
        enter, leave = (sum(self.model.tensors[index].nbytes for index in end) for end in ends)
        return enter, leave

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model.name,
            "version": str(self.version),
            "operations": self.operations,
            "delegated": self.delegated,
            "folded": self.folded,
            "partitions": len(self.partitions),
            "stateful": self.model.is_stateful,
            "relaxed": self.model.is_relaxed_on(self.version),
            "work_share": self.work_share,
            "crossing_bytes": self.crossing_bytes,
            "fallbacks": [each.to_json() for each in self.fallbacks],
        }


def require_all_on_device(plan: Plan) -> None:
    """Raises NotFullyDelegated, which names the first fallback, if there is one."""
    if plan.shortfall:
        raise NotFullyDelegated(f"{plan.model.name}: {plan.shortfall}")
