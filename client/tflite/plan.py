"""Which operations run where, and in what order."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nnhal.client.tflite.fallback import Fallback
from nnhal.client.tflite.graph import Operator, TfliteModel
from nnhal.common.model.enums import Version

# The weights of each layer, and the axis of its output channels.
_WEIGHTED = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": -1, "FULLY_CONNECTED": 0, "BATCH_MATMUL": -1}


@dataclass(frozen=True, eq=False)
class Step:
    """Operations that run together: a partition on the device, or a stretch in LiteRT."""

    on_device: bool
    operators: Sequence[Operator]


def schedule(model: TfliteModel, off_device: Collection[int]) -> list[Step]:
    """Steps with as few partitions as the graph allows.

    Each side in turn takes all that it can. Running an operation early never holds another back,
    so no order has fewer turns; and LiteRT goes first, because its turns are not counted.
    """
    turns: dict[int, int] = {}
    steps: dict[int, list[Operator]] = {}
    last_stateful = 0
    for op in model.live:
        turn = max((turns.get(index, 0) for index in op.reads), default=0)
        stateful = model.shares_state(op)
        turn = max(turn, last_stateful) if stateful else turn
        turn += turn % 2 == (op.index in off_device)  # Odd turns are the device's.
        last_stateful = turn if stateful else last_stateful
        turns.update(dict.fromkeys(op.outputs, turn))
        steps.setdefault(turn, []).append(op)
    return [Step(bool(turn % 2), operators) for turn, operators in sorted(steps.items())]


@dataclass(frozen=True, eq=False)
class Plan:
    """How a model is shared between a device and LiteRT.

    `operations` is the sum of `delegated`, `folded` and the number of `fallbacks`.
    """

    model: TfliteModel
    version: Version
    steps: Sequence[Step]
    fallbacks: Sequence[Fallback]

    @classmethod
    def of(cls, model: TfliteModel, version: Version, fallbacks: Mapping[int, Fallback]) -> "Plan":
        ordered = [fallbacks[index] for index in sorted(fallbacks)]
        return cls(model, version, schedule(model, fallbacks), ordered)

    @property
    def operations(self) -> int:
        return len(self.model.operators)

    @property
    def folded(self) -> int:
        return len(self.model.folded)

    @property
    def delegated(self) -> int:
        return sum(len(step.operators) for step in self.partitions)

    @property
    def partitions(self) -> list[Step]:
        return [step for step in self.steps if step.on_device]

    @property
    def shortfall(self) -> str | None:
        """How the plan falls short of running the whole model on the device, or None."""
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
        on_device = sum(_work(self.model, op) for s in self.partitions for op in s.operators)
        return on_device / max(sum(_work(self.model, op) for op in self.model.live), 1)

    @property
    def crossing_bytes(self) -> int:
        """What goes to and from the device in one run."""
        return sum(sum(self.traffic(step)) for step in self.partitions)

    def traffic(self, step: Step) -> tuple[int, int]:
        """The bytes that enter and leave a step."""

        def total(indexes: Iterable[int]) -> int:
            return sum(self.model.tensors[index].nbytes for index in indexes)

        operators = step.operators
        return total(self.model.needed_by(operators)), total(self.model.given_by(operators))

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model.name,
            "version": str(self.version),
            "operations": self.operations,
            "delegated": self.delegated,
            "folded": self.folded,
            "partitions": len(self.partitions),
            "stateful": self.model.is_stateful,
            "work_share": self.work_share,
            "crossing_bytes": self.crossing_bytes,
            "fallbacks": [each.to_json() for each in self.fallbacks],
        }


def _work(model: TfliteModel, op: Operator) -> int:
    """Multiply-adds for a layer with weights, and the elements written for anything else."""
    inputs = [model.tensors[index] for index in op.reads]
    written = sum(model.tensors[index].size for index in op.outputs)
    if op.name in _WEIGHTED and len(inputs) > 1 and (shape := inputs[1].shape):
        terms = shape[-2:][0] if op.name == "BATCH_MATMUL" else 0
        return written * (terms or inputs[1].size // max(shape[_WEIGHTED[op.name]], 1))
    if op.name == "TRANSPOSE_CONV" and len(inputs) > 2 and (shape := inputs[2].shape):
        return inputs[2].size * inputs[1].size // max(shape[-1], 1)
    if op.name.endswith(("LSTM", "RNN", "SVDF")) and inputs and (shape := inputs[0].shape):
        weights = sum(tensor.size for tensor in inputs[1:] if tensor.is_constant)
        return inputs[0].size // max(shape[-1], 1) * weights
    return written
