"""The result of comparing a device with an oracle: a tensor's errors, a check, the verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import compare, describe_position
from nnhal.client.delegate.graph import SourceOperator, SourceTensor
from nnhal.client.delegate.plan import Plan
from nnhal.common.model.graph import Array


@dataclass(frozen=True)
class Difference:
    """Summarizes the errors of one tensor in stored values, which are steps if it is quantized.

    `actual` and `expected` are the values at `position`, where the error is largest, or largest
    of those beyond their bound if any is. `bias` is the mean error, and `ratio` the largest share
    of its bound that any error takes. Elements at which the oracle has NaN are not `compared`.
    """

    tensor: SourceTensor
    error: float
    position: tuple[int, ...]
    actual: float
    expected: float
    bias: float
    bound: Tolerance
    spread: float
    ratio: float
    wrong: int
    compared: int
    oracle: str

    @property
    def passed(self) -> bool:
        return self.compared > 0 and not self.wrong

    def describe_bound(self) -> str:
        own = f"{self.bound.atol:.3g}" + f" + {self.bound.rtol:.3g}|x|" * bool(self.bound.rtol)
        if 2 * self.spread <= self.bound.atol:
            return own
        wide = f"{2 * self.spread:.3g}"
        return f"max({wide}, {own})" if self.bound.rtol else wide

    def describe_wrong(self) -> str:
        return f"; {self.wrong} of {self.compared} values are beyond it" if self.wrong else ""

    def describe(self) -> str:
        """Gives the largest error, its position, and the bias."""
        if not self.compared:
            return f"{self.oracle} gives only NaN, so nothing can be compared; try another input"
        if not self.error:
            return "identical"
        unit = f" step{'s' * (self.error != 1)}" * self.tensor.is_quantized
        place = f" at {describe_position(self.position)}" * bool(self.position)
        return (
            f"largest error {self.error:.3g}{unit}{place}: {self.actual:.9g}, "
            f"{self.oracle} has {self.expected:.9g}; bias {self.bias:+.3g}"
        )

    def to_json(self, bounded: bool = True) -> dict[str, Any]:
        numbers = {"max_error": self.error, "actual": self.actual, "expected": self.expected}
        numbers["bias"] = self.bias
        if bounded:
            numbers |= {"bound": max(self.bound.atol, 2 * self.spread), "rtol": self.bound.rtol}
            numbers |= {"spread": self.spread, "wrong": self.wrong}
        return {
            "tensor": self.tensor.index,
            "name": self.tensor.name,
            "coordinates": list(self.position),
            "compared": self.compared,
            **{key: number if math.isfinite(number) else None for key, number in numbers.items()},
        }


def difference(
    tensor: SourceTensor,
    actual: Array,
    expected: Array,
    bound: Tolerance = Tolerance(),  # noqa: B008
    spread: float = 0.0,
    oracle: str = "the oracle",
) -> Difference:
    """Summarizes `compare` with a floor of twice `spread`, leaving out the oracle's NaNs."""
    compared = ~np.isnan(expected.ravel())
    got, wanted = actual.ravel(), expected.ravel()
    signed, limits, wrong = compare(got, wanted, bound, 2 * spread)
    signed, wrong = np.where(compared, signed, 0), wrong & compared
    errors = np.where(np.isnan(signed), np.inf, np.abs(signed))
    with np.errstate(all="ignore"):
        ratios = np.where(errors > 0, errors / limits, 0)
        bias = signed.sum() / max(compared.sum(), 1)
    worst = int(np.argmax(np.where(wrong, errors, -1) if wrong.any() else errors))
    return Difference(
        tensor,
        float(errors[worst]),
        tuple(map(int, np.unravel_index(worst, expected.shape))),
        float(got[worst]),
        float(wanted[worst]),
        float(bias),
        bound,
        spread,
        float(ratios.max()),
        int(wrong.sum()),
        int(compared.sum()),
        oracle,
    )


@dataclass(frozen=True)
class Check:
    """One operation or one partition, run on the inputs that it had in the oracle.

    `error` is the device's message if it failed to run it. `skipped` is its message if it takes
    an operation only together with others. `drift` compares a single operation when it reads what
    the device computed from the partition's start, which shows rounding as it accumulates.
    `inner` describes the first operation of an IF's or a WHILE's subgraphs that is wrong alone.
    """

    operators: Sequence[SourceOperator]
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
        """The source's name of the first operation."""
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
        return f"{worst.describe()}; bound {worst.describe_bound()}{worst.describe_wrong()}"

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
    loop did not end on the first made-up inputs.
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


def _operation_json(check: Check) -> dict[str, Any]:
    return {"index": check.index, "op": check.op, **check.to_json()}
