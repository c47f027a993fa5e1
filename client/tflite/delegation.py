"""Running a model on a device, with LiteRT for what the device does not take."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

from nnhal.client.library.device import Device
from nnhal.client.library.prepared import PreparedModel
from nnhal.client.tflite.convert import Converted, Execute, convert, unconvertible
from nnhal.client.tflite.excerpt import Excerpt
from nnhal.client.tflite.fallback import Cause, Fallback, NotFullyDelegated
from nnhal.client.tflite.graph import Operator, TfliteModel
from nnhal.client.tflite.inputs import fit_inputs
from nnhal.client.tflite.plan import Plan, Step
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array


def delegate(model: TfliteModel, device: Device, require_full: bool = False) -> "DelegatedModel":
    """Partitions `model` and prepares each partition on `device`.

    With `require_full`, raises NotFullyDelegated if any operation would run in LiteRT.
    """
    fallbacks = unconvertible(model, device.version)
    fallbacks |= _declined(model, device, [op for op in model.live if op.index not in fallbacks])
    with ExitStack() as undo:
        delegated = undo.enter_context(DelegatedModel(Plan.of(model, device.version, fallbacks)))
        for step in delegated.plan.partitions:
            delegated._prepare(device, step)
        if require_full:
            require_all_on_device(delegated.plan)
        undo.pop_all()
    return delegated


def require_all_on_device(plan: Plan) -> None:
    """Raises NotFullyDelegated, which names the first fallback."""
    if plan.shortfall:
        raise NotFullyDelegated(f"{plan.model.name}: {plan.shortfall}")


def _declined(
    model: TfliteModel, device: Device, operators: Sequence[Operator]
) -> dict[int, Fallback]:
    """Asks about all of `operators` at once; if the device cannot answer that, about each."""
    if not operators:
        return {}
    converted = convert(model, operators, device.version)
    try:
        answers = device.declined(converted.model)
    except HalError as error:
        if len(operators) > 1:
            return {i: f for op in operators for i, f in _declined(model, device, [op]).items()}
        answers = {0: f"getSupportedOperations failed: {error}"}
    fallbacks: dict[int, Fallback] = {}
    for position, reason in answers.items():
        op = model.operators[converted.origins[position]]
        part = converted.model.operations[position].type.name
        reason = reason or "it gave no reason"
        reason = reason if part == op.name else f"{part}, in its HAL form: {reason}"
        fallbacks.setdefault(op.index, Fallback(op.index, op.name, Cause.DECLINED, reason))
    return fallbacks


class DelegatedModel:
    """A model from `delegate`, ready to run. `plan` says what runs where."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._prepared: dict[Step, tuple[Converted, PreparedModel]] = {}
        self._excerpts: dict[Step, Excerpt] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the partitions on the device."""
        for _, prepared in self._prepared.values():
            prepared.close()

    def run(self, inputs: Sequence[Any]) -> list[Array]:
        """The model's outputs, given an array for each input. Any state starts from zero.

        Raises BadInput if an input does not fit or LiteRT fails, and HalError if the device does.
        """
        return self._run(inputs, PreparedModel.execute)

    def _run(self, inputs: Sequence[Any], how: Execute) -> list[Array]:
        model = self.plan.model
        values = dict(zip(model.input_indexes, fit_inputs(model, inputs), strict=True))
        for position in range(len(self.plan.steps)):
            self._check_shapes(values, self.plan.steps[position : position + 1])
            step = self.plan.steps[position]
            if step.on_device:
                converted, prepared = self._prepared[step]
                values |= converted.execute(prepared, values, how)
            else:
                values |= self._excerpt(step).run(values)
        values |= {t.index: t.data.copy() for t in model.outputs if t.data is not None}
        if missing := [index for index in model.output_indexes if index not in values]:
            values |= Excerpt(model, [], missing).run({})
        return [values[index] for index in model.output_indexes]

    def _prepare(self, device: Device, step: Step) -> None:
        converted = convert(self.plan.model, step.operators, device.version)
        try:
            self._prepared[step] = converted, device.prepare(converted.model)
        except HalError as error:
            reason = f"it accepted the partition, and then answered {error.status.name}: {error}"
            self._give_up(step, Cause.NOT_PREPARED, reason)

    def _check_shapes(self, values: Mapping[int, Array], steps: Sequence[Step] = ()) -> None:
        """A shape that depends on values was presumed to be as the file declares it."""
        for step in steps or self.plan.steps:
            inputs = self._prepared[step][0].inputs if step.on_device else ()
            if wrong := [t.index for t in inputs if values[t.index].shape != t.shape]:
                shape = list(values[wrong[0]].shape)
                fact = f"tensor {wrong[0]} came out as {shape}, not as the file declares"
                self._give_up(step, Cause.SHAPE, fact)

    def _give_up(self, step: Step, cause: Cause, reason: str) -> None:
        plan = self.plan
        lost = [Fallback(op.index, op.name, cause, reason) for op in step.operators]
        self.plan = replace(
            plan,
            steps=[replace(s, on_device=False) if s is step else s for s in plan.steps],
            fallbacks=sorted([*plan.fallbacks, *lost], key=lambda fallback: fallback.index),
        )

    def _excerpt(self, step: Step) -> Excerpt:
        if step not in self._excerpts:
            model, operators = self.plan.model, list(step.operators)
            outputs = list(model.given_by(operators))
            if stateful := [op.index for op in operators if model.shares_state(op)]:
                # State cannot pass between interpreters, so what built it up is run again, and
                # what that reads is kept for later steps.
                outputs = list({*outputs, *(index for op in operators for index in op.outputs)})
                earlier = [op for op in model.live if op.index < stateful[0]]
                operators += filter(model.shares_state, earlier)
                operators.sort(key=lambda op: op.index)
            outputs = [index for index in outputs if not model.tensors[index].is_opaque]
            self._excerpts[step] = Excerpt(model, operators, outputs)
        return self._excerpts[step]
