"""The result of comparing a device with an oracle: each check, and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from nnhal.client.delegate.difference import Difference
from nnhal.client.delegate.graph import SourceOperator, SourceTensor
from nnhal.client.delegate.plan import Plan

_MOST_NAMED = 4


@dataclass(frozen=True)
class Check:
    """One operation, a group or a partition, run on the inputs that it had in the oracle.

    `error` is the device's message if it failed to run it. `skipped` is its message if it takes
    an operation only together with others. `drift` compares a single operation when it reads what
    the device computed from the partition's start, which shows rounding as it accumulates.
    `inner` describes the first operation of an IF's or a WHILE's subgraphs that is wrong alone.
    A `warning` is about what the HAL allows, and fails the check only if that is `strict`.

    A partition's `outputs` are only drift if nothing in it is wrong. Its `culprit` is the smallest
    group that is wrong together. One that `needs_context` was judged on the device's own values
    just before its end, so no case can show its fault.
    """

    operators: Sequence[SourceOperator]
    outputs: Sequence[Difference] = ()
    error: str | None = None
    skipped: str | None = None
    drift: Sequence[Difference] = ()
    inner: str | None = None
    warning: str | None = None
    strict: bool = False
    is_drift: bool = False
    culprit: "Check | None" = None
    needs_context: bool = False

    @property
    def index(self) -> int:
        """The index of the first operation in the main subgraph."""
        return self.operators[0].index

    @property
    def op(self) -> str:
        """The source's name of the first operation."""
        return self.operators[0].name

    @property
    def outcome(self) -> str:
        """One of "passed", "failed" and "skipped"."""
        if self.skipped is not None:
            return "skipped"
        faulted = self.inner or self.culprit or (self.strict and self.warning)
        right = self.outputs and all(d.passed for d in self.outputs) and not faulted
        return "passed" if right else "failed"

    @property
    def is_wrong(self) -> bool:
        """Whether the device failed or gave a wrong value, and not just nothing to compare."""
        return self.error is not None or any(each.is_wrong for each in self.outputs)

    @property
    def worst(self) -> Difference | None:
        return max(self.outputs, key=lambda d: (not d.passed, d.ratio), default=None)

    def describe(self) -> str:
        if self.inner:
            return self.inner
        if self.culprit:
            return f"{self.culprit.describe_operators()}: {self.culprit.describe()}"
        if (worst := self.worst) is None:
            return f"the device failed: {self.error}" if self.error else f"skipped: {self.skipped}"
        if self.is_drift:
            return "drift: " * bool(worst.error) + worst.describe()
        advice = f"; {self.warning}" if self.warning and worst.passed else ""
        return f"{worst.describe()}; bound {worst.describe_bound()}{worst.describe_wrong()}{advice}"

    def describe_operators(self) -> str:
        names = [f"{op.index} ({op.name})" for op in self.operators]
        if len(names) > _MOST_NAMED:
            return f"{len(names)} operations together, from {names[0]} to {names[-1]}"
        *others, last = names
        return f"operations {', '.join(others)} and {last} together" if others else last

    def to_json(self) -> dict[str, Any]:
        outputs = [each.to_json() for each in self.outputs]
        return {"outcome": self.outcome, "message": self.describe(), "outputs": outputs}


@dataclass(frozen=True)
class OutputComparison:
    """An output of the whole model. `top_classes` has the device's and the oracle's, by row."""

    tensor: SourceTensor
    difference: Difference | None
    note: str = ""
    top_classes: tuple[list[int], list[int]] | None = None
    top_agrees: bool | None = None


@dataclass(frozen=True)
class NonFinite:
    """The first operation with an infinity or NaN in its result, and on which side."""

    operator: SourceOperator
    on_device: bool
    in_oracle: bool
    oracle: str

    @property
    def in_litert(self) -> bool:
        """`in_oracle`, by the name that nnhal.client.tflite has published."""
        return self.in_oracle

    def describe(self) -> str:
        sides = ["on the device"] * self.on_device + [f"in {self.oracle}"] * self.in_oracle
        return f"{self.operator}, {' and '.join(sides)}{' only' * (len(sides) == 1)}"


@dataclass(frozen=True)
class ParityReport:
    """The checks and the verdict. `error` is the message if the whole model did not run.

    `kernels` is the set that the oracle ran on, if it has several. `inputs_redrawn` says that a
    loop did not end on the first made-up inputs. `spread_inputs` counts the inputs compared on.
    """

    plan: Plan
    require_full: bool = False
    kernels: Enum | None = None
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
    def warnings(self) -> list[str]:
        """A text for each operation that is right, but not as a client would like it."""
        advised = (c for c in self.operations if c.warning and not c.is_wrong)
        return [f"{check.operators[0]} has {check.warning}" for check in advised]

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
            "first_wrong": wrong and _operation_json(wrong),
            "failure": self.failure,
            "warnings": self.warnings,
            **self.plan.to_json(),
            "oracle": self.kernels and self.kernels.name.lower(),
            "inputs_redrawn": self.inputs_redrawn,
            "first_non_finite": non_finite
            and {
                "index": non_finite.operator.index,
                "op": non_finite.operator.name,
                "on_device": non_finite.on_device,
                f"in_{non_finite.oracle.lower()}": non_finite.in_oracle,
            },
            "operation_checks": list(map(_operation_json, self.operations)),
            "partition_checks": [
                _group_json(check) | {"wrong_group": check.culprit and _group_json(check.culprit)}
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


def _operation_json(check: Check) -> dict[str, Any]:
    return {"index": check.index, "op": check.op, **check.to_json()}


def _group_json(check: Check) -> dict[str, Any]:
    return {"operations": [op.index for op in check.operators], **check.to_json()}
