"""What can be timed, a case and a .tflite model, and the checks of their outputs."""

from collections.abc import Sequence

import numpy as np

from nnhal.client.cases import Case, Tolerance
from nnhal.client.cases.bounds.estimate import HALF
from nnhal.client.cases.compare import mismatch
from nnhal.client.delegate.difference import difference
from nnhal.client.delegate.plan import require_all_on_device
from nnhal.client.delegate.source import Execute
from nnhal.client.library.device import Device
from nnhal.client.library.prepared import PreparedModel
from nnhal.client.tflite.delegation import delegate, parity
from nnhal.client.tflite.graph import TfliteModel
from nnhal.client.tflite.litert.submodel import LiteRtTimer
from nnhal.client.tflite.oracle import trace
from nnhal.client.tflite.text_report import brief_plan
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import InvalidModel, InvalidRequest
from nnhal.common.model.graph import Array, Shape
from nnhal.common.support.errors import BadFile, BadInput, NnhalError
from nnhal.common.validation.simplify import for_version


class NoResult(NnhalError):
    """The device did not run the model, or got it wrong, so a time would mislead."""


class CaseWorkload:
    """A case, judged by its expected outputs."""

    _prepared: PreparedModel
    time_litert = None

    def __init__(self, case: Case) -> None:
        self._case, self._place = case, f"{case.source}: case {case.name!r}"
        # The sizes to state in a request, for an interface that cannot report them.
        self.output_shapes: Sequence[Shape] | None = None
        if case.expect_failure:
            raise BadFile(f"{self._place} is expectFailure, so it has no execution to time")
        try:
            for_version(case.model, max(Version))
        except InvalidModel as error:
            raise BadFile(f"{self._place}: {error}") from None

    def prepare(self, device: Device) -> None:
        case = self._case
        try:
            declined = device.declined(case.model)
        except InvalidModel as error:
            remedy = "give a newer --version, or a --target that has one"
            raise BadInput(f"{self._place}: {error}; {remedy}") from None
        for index, reason in declined.items():
            operation = f"operation {index} ({case.model.operations[index].type.name})"
            why = reason or "it gave no reason"
            raise NoResult(f"{self._place}: the device declines {operation}: {why}")
        if device.version < Version.V1_2:
            self.output_shapes = [expected.values.shape for expected in case.outputs]
        self._prepared = device.prepare(case.model)

    def run(self, how: Execute) -> Sequence[Array]:
        try:
            return how(self._prepared, self._case.inputs)
        except InvalidRequest as error:
            raise BadFile(f"{self._place}: {error}") from None

    def fault(self, outputs: Sequence[Array]) -> str | None:
        """Describes how the outputs of a run are wrong, or returns None."""
        return mismatch(self._case, outputs)

    def describe(self) -> list[str]:
        return [f"case {self._case.name}: every run gave its expected outputs"]

    def to_json(self) -> dict[str, object]:
        return {"case": self._case.name}


class TfliteWorkload:
    """A whole model, fallbacks included. LiteRT judges the first run, and that run the others."""

    output_shapes: Sequence[Shape] | None = None

    def __init__(
        self, model: TfliteModel, inputs: Sequence[Array] | None, seed: int, require_full: bool
    ) -> None:
        self._model, self._seed, self._require_full = model, seed, require_full
        known = trace(model, inputs, seed).values
        self._inputs = [known[index] for index in model.input_indexes]
        self._in_litert = [known[index] for index in model.output_indexes]
        self._first: Sequence[Array] | None = None
        self.time_litert = LiteRtTimer(model, self._inputs)

    def prepare(self, device: Device) -> None:
        self._device, self._delegated = device, delegate(self._model, device)
        self._require_delegation()

    def run(self, how: Execute) -> Sequence[Array]:
        return self._delegated._run(self._inputs, how)

    def fault(self, outputs: Sequence[Array]) -> str | None:
        if self._first is not None:
            gap = self._gap(outputs, self._first)
            return gap and f"{gap} from the first run's"
        self._first = outputs
        self._require_delegation()  # A run may find that a partition has to fall back.
        if not self._gap(outputs, self._in_litert):
            return None
        # Rounding builds up in a deep model, and only the slower judgement can tell that apart.
        if failure := parity(self._model, self._device, self._inputs, seed=self._seed).failure:
            return failure
        # Parity made runs of its own, so it vouches for this one only if the two are alike.
        gap = self._gap(outputs, self._delegated.run(self._inputs))
        return gap and f"{gap} from that of a run that passes parity"

    def describe(self) -> list[str]:
        plan = self._delegated.plan
        whole = "the times are of the whole model, with LiteRT's part as hal-client run does it"
        checked = "every run agreed with the first, and that with LiteRT"
        alone = "litert is the file in LiteRT alone, on this machine, with XNNPACK on one thread"
        return [*brief_plan(plan), *[whole] * bool(plan.fallbacks), checked, alone]

    def to_json(self) -> dict[str, object]:
        return self._delegated.plan.to_json()

    def _require_delegation(self) -> None:
        plan = self._delegated.plan
        if not plan.partitions:
            why = plan.shortfall or "it has no operation that is not folded"
            raise NoResult(f"{self._model.name}: nothing runs on the device to be timed: {why}")
        if self._require_full:
            require_all_on_device(plan)

    def _gap(self, outputs: Sequence[Array], wanted: Sequence[Array]) -> str | None:
        """Describes the first output beyond one operation's tolerance, or returns None."""
        for position, tensor in enumerate(self._model.outputs):
            actual, expected = outputs[position], wanted[position]
            if are_identical([actual], [expected]):
                continue
            if actual.shape != expected.shape or actual.dtype.kind not in "fiu":
                return f"output {position} differs"
            is_half = self._model.is_relaxed_on(self._device.version) or actual.dtype == np.float16
            floats = Tolerance(HALF.atol, HALF.rtol) if is_half else Tolerance(1e-5, 1e-5)
            bound = floats if actual.dtype.kind == "f" else Tolerance(int(tensor.is_quantized))
            if not (gap := difference(tensor, actual, expected, bound)).passed:
                return f"output {position} differs by {gap.error:.3g}"
        return None


# A model with its inputs. Call `prepare` first; what it prepares is freed with the device.
Workload = CaseWorkload | TfliteWorkload


def are_identical(these: Sequence[Array], those: Sequence[Array]) -> bool:
    """Whether two runs gave the same bits, so that a verdict on one holds for the other."""
    return len(these) == len(those) and all(
        a.shape == b.shape and a.tobytes() == b.tobytes() for a, b in zip(these, those, strict=True)
    )
