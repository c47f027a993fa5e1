"""Delegates, explains and checks a .tflite model, with LiteRT as the host and the oracle."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import cast

import numpy.typing as npt

from nnhal.client.delegate import explain as explanation
from nnhal.client.delegate.compare import compare
from nnhal.client.delegate.graph import Values
from nnhal.client.delegate.parity_report import ParityReport
from nnhal.client.delegate.partition import PartitionedModel, partition
from nnhal.client.delegate.plan import Plan, require_all_on_device
from nnhal.client.delegate.source import Execute
from nnhal.client.library.device import Device
from nnhal.client.tflite.convert import source_of
from nnhal.client.tflite.graph import TfliteModel
from nnhal.client.tflite.inputs import fit_inputs
from nnhal.client.tflite.litert.submodel import LiteRtHost, Submodel
from nnhal.client.tflite.oracle import LiteRtOracle, trace
from nnhal.common.model.graph import Array


class DelegatedModel(PartitionedModel):
    """A model from `delegate`, ready to run. `plan` says what runs where."""

    def __init__(self, plan: Plan) -> None:
        self._model = cast(TfliteModel, plan.model)
        self._unwritten: Values = {}
        super().__init__(source_of(self._model), plan, LiteRtHost(self._model))

    def run(self, inputs: Sequence[npt.ArrayLike]) -> list[Array]:
        """Returns the model's outputs, given an array for each input. Any state starts from zero.

        Raises BadInput if an input does not fit or LiteRT fails, and HalError if the device does.
        """
        return self._run(inputs)

    def _run(self, inputs: Sequence[npt.ArrayLike], how: Execute | None = None) -> list[Array]:
        model = self._model
        given = zip(model.input_indexes, fit_inputs(model, inputs), strict=True)
        values = self.run_steps(dict(given), how)
        return [values[index] for index in model.output_indexes]

    def run_steps(self, inputs: Values, how: Execute | None = None) -> dict[int, Array]:
        """Adds the outputs that no step writes: constants, and variables that nothing uses."""
        model, values = self._model, super().run_steps(inputs, how)
        values |= {t.index: t.data.copy() for t in model.outputs if t.data is not None}
        if missing := [index for index in model.output_indexes if index not in values]:
            self._unwritten = self._unwritten or Submodel(model, [], missing).run({})
            values |= {index: self._unwritten[index].copy() for index in missing}
        return values


def delegate(model: TfliteModel, device: Device, require_full: bool = False) -> DelegatedModel:
    """Partitions `model` and prepares each partition on `device`.

    With `require_full`, raises NotFullyDelegated if any operation would run in LiteRT.
    """
    with ExitStack() as undo:
        delegated = undo.enter_context(DelegatedModel(partition(source_of(model), [device])))
        delegated.prepare([device])
        if require_full:
            require_all_on_device(delegated.plan)
        undo.pop_all()
    return delegated


def explain(model: TfliteModel, device: Device) -> explanation.Explanation:
    """Partitions and prepares `model` for `device`, without running it."""
    with delegate(model, device) as delegated:
        return explanation.explain(delegated.source, delegated.plan)


def parity(
    model: TfliteModel,
    device: Device,
    inputs: Sequence[npt.ArrayLike] | None = None,
    *,
    seed: int = 0,
    ramp: bool = False,
    require_full: bool = False,
    strict: bool = False,
) -> ParityReport:
    """Compares `device` with LiteRT's reference kernels, or its default ones if those cannot run.

    Without `inputs`, they are random from `seed`, or a `ramp`. With `require_full`, any fallback
    fails the verdict, and with `strict` any warning. Raises BadInput if the inputs do not fit or
    LiteRT cannot run the model.
    """
    inputs = None if inputs is None else fit_inputs(model, inputs)
    with delegate(model, device) as delegated:
        if not delegated.plan.partitions:
            return ParityReport(delegated.plan, require_full)
        known = trace(model, inputs, seed, ramp)
        report = compare(delegated, [device], LiteRtOracle(model, known), strict)
    return replace(
        report, require_full=require_full, kernels=known.kernels, inputs_redrawn=known.redrawn
    )
