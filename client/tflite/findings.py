"""What `parity` finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nnhal.client.tflite.difference import Difference
from nnhal.client.tflite.graph import Operator, Tensor
from nnhal.client.tflite.litert import Kernels
from nnhal.client.tflite.plan import Plan


@dataclass(frozen=True)
class Check:
    """One operation or one partition, run on the inputs that it had in LiteRT.

    `error` is the device's message if it failed to run it. `skipped` is its message if it takes
    an operation only together with others. `drift` compares a single operation when it reads what
    the device computed from the partition's start, which shows rounding as it accumulates.
    `inner` describes the first operation of an IF's or a WHILE's subgraphs that is wrong alone.
    """

    operators: Sequence[Operator]
    outputs: Sequence[Difference] = ()
    error: str | None = None
    skipped: str | None = None
    drift: Sequence[Difference] = ()
    inner: str | None = None

    @property
    def index(self) -> int:
        """The index of the first operation in the main subgraph."""
        return self.operators[0].index

    @property
    def op(self) -> str:
        """The TFLite name of the first operation."""
        return self.operators[0].name

    @property
    def outcome(self) -> str:
        """One of "passed", "failed" and "skipped"."""
        if self.skipped is not None:
            return "skipped"
        right = self.outputs and all(d.passed for d in self.outputs) and not self.inner
        return "passed" if right else "failed"

    @property
    def worst(self) -> Difference | None:
        return max(self.outputs, key=lambda d: (not d.passed, d.ratio), default=None)

    def describe(self) -> str:
        if self.inner:
            return self.inner
        if (worst := self.worst) is None:
            return f"the device failed: {self.error}" if self.error else f"skipped: {self.skipped}"
        beyond = f"; {worst.wrong} of {worst.compared} values are beyond it" * bool(worst.wrong)
        return f"{worst.describe()}; bound {worst.describe_bound()}{beyond}"

    def to_json(self) -> dict[str, Any]:
        outputs = [each.to_json() for each in self.outputs]
        return {"outcome": self.outcome, "message": self.describe(), "outputs": outputs}


@dataclass(frozen=True)
class OutputComparison:
    """An output of the whole model. `top_classes` has the device's and LiteRT's, for each row."""

    tensor: Tensor
    difference: Difference | None
    note: str = ""
    top_classes: tuple[list[int], list[int]] | None = None
    top_agrees: bool | None = None


@dataclass(frozen=True)
class NonFinite:
    """The first operation with an infinity or NaN in its result, and on which side."""

    operator: Operator
    on_device: bool
    in_litert: bool

    def describe(self) -> str:
        sides = ["on the device"] * self.on_device + ["in LiteRT"] * self.in_litert
        return f"{self.operator}, {' and '.join(sides)}{' only' * (len(sides) == 1)}"


@dataclass(frozen=True)
class ParityReport:
    """The result of `parity`. `error` is the device's message if the whole model did not run."""

    plan: Plan
    require_full: bool = False
    kernels: Kernels | None = None
    operations: Sequence[Check] = field(default=(), repr=False)
    partitions: Sequence[Check] = field(default=(), repr=False)
    outputs: Sequence[OutputComparison] = field(default=(), repr=False)
    first_non_finite: NonFinite | None = None
    spread_inputs: int = 0
    error: str | None = None
    inputs_redrawn: bool = False

    @property
    def first_wrong(self) -> Check | None:
        """The first operation that is wrong in isolation."""
        return next((check for check in self.operations if check.outcome == "failed"), None)

    @property
    def failure(self) -> str | None:
        """Why the verdict is "failed", or None."""
        if not self.partitions:
            return "nothing ran on the device, so nothing was compared"
        if wrong := self.first_wrong:
            return f"the first wrong operation is {wrong.index} ({wrong.op}): {wrong.describe()}"
        for number, check in enumerate(self.partitions):
            if check.outcome != "passed":
                alone = "no operation is wrong in isolation"
                return f"partition {number} is wrong, though {alone}: {check.describe()}"
        if self.error is not None:
            return f"the whole model did not run: {self.error}"
        return self.plan.shortfall if self.require_full else None

    @property
    def passed(self) -> bool:
        return self.failure is None

    def to_json(self) -> dict[str, Any]:
        wrong, non_finite = self.first_wrong, self.first_non_finite
        return {
            "verdict": "passed" if self.passed else "failed",
            "first_wrong": wrong and {"index": wrong.index, "op": wrong.op, **wrong.to_json()},
            "failure": self.failure,
            **self.plan.to_json(),
            "oracle": self.kernels and self.kernels.name.lower(),
            "inputs_redrawn": self.inputs_redrawn,
            "first_non_finite": non_finite
            and {
                "index": non_finite.operator.index,
                "op": non_finite.operator.name,
                "on_device": non_finite.on_device,
                "in_litert": non_finite.in_litert,
            },
            "operation_checks": [
                {"index": check.index, "op": check.op, **check.to_json()}
                for check in self.operations
            ],
            "partition_checks": [
                {"operations": [op.index for op in check.operators], **check.to_json()}
                for check in self.partitions
            ],
            "outputs": [
                {
                    "name": each.tensor.name,
                    **(each.difference.to_json(bounded=False) if each.difference else {}),
                    "note": each.note,
                    "top_class_agrees": each.top_agrees,
                }
                for each in self.outputs
            ],
        }
