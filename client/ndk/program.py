"""Shares a model between devices, and runs the parts in order."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from nnhal.client.delegate.fallback import Unmappable
from nnhal.client.delegate.graph import SourceOperator
from nnhal.client.delegate.partition import partition
from nnhal.client.delegate.plan import Plan, Step
from nnhal.client.delegate.source import Source
from nnhal.client.library.layout import Outputs
from nnhal.client.ndk.devices import REFERENCE, Device, Remote
from nnhal.client.ndk.errors import bad_data, log
from nnhal.client.ndk.finished import FinishedModel
from nnhal.client.ndk.source import SPARE_INPUT, source_of
from nnhal.client.ndk.steps import Call, Preferences, ReferenceStep, RemoteStep, Value
from nnhal.common.model.capabilities import WORST_PERFORMANCE, Capabilities, PerformanceInfo
from nnhal.common.model.enums import ExecutionPreference, OperandType, Version
from nnhal.common.model.graph import Model, Operation
from nnhal.common.model.operation_type import OperationType
from nnhal.common.validation.models import validate_model


def supported_operations(model: FinishedModel, devices: Sequence[Device]) -> list[bool]:
    """Returns whether any of `devices` runs each operation, in the program's order."""
    refused = set(model.order)
    if REFERENCE in devices:
        refused = {model.order[position] for position in model.valid.undefined}
    if refused and (remotes := _remotes(devices)):
        plan = _plan(model, source_of(model.valid, model.order), remotes)
        refused &= {fallback.index for fallback in plan.fallbacks}
    return [number not in refused for number in range(len(model.order))]


class Program:
    """A model whose `steps` are prepared. The reference, if it is among the devices, has the rest.

    `plan` has the operations of each step, and numbers the `remotes`. Without those it is None.
    """

    def __init__(self, model: FinishedModel, devices: Sequence[Device], wishes: Preferences):
        self._model, self.remotes = model.valid.model, _remotes(devices)
        self.steps: list[ReferenceStep | RemoteStep] = []
        self.plan: Plan | None = None
        flaw: object = model.flaw
        if self.remotes and not flaw:
            source = source_of(model.valid, model.order)
            plan = _plan(model, source, self.remotes, wishes.preference)
            if plan.shortfall and REFERENCE not in devices:
                raise bad_data(plan.shortfall)
            try:
                self._prepare(source, plan, wishes)
            except Unmappable as error:
                log.info("the model cannot be shared between devices: %s", flaw := error)
        if not self.steps:
            if REFERENCE not in devices:
                raise bad_data(f"no device takes the model: {flaw}")
            ends = self._model.input_indexes, self._model.output_indexes
            self.steps = [ReferenceStep(model.valid, *ends, model.flaw)]

    def run(self, inputs: Sequence[Value], call: Call) -> Outputs:
        """Returns the model's outputs. They have a timing if there is one step."""
        values = dict(zip(self._model.input_indexes, inputs, strict=True))
        values[len(self._model.operands)] = SPARE_INPUT
        for step in self.steps:
            results = step.run([values[index] for index in step.inputs], call)
            values.update(zip(step.outputs, results, strict=True))
        outputs = Outputs(values[index] for index in self._model.output_indexes)
        if len(self.steps) == 1:
            outputs.timing = results.timing
        return outputs

    def close(self) -> None:
        for step in self.steps:
            step.close()

    def _prepare(self, source: Source, plan: Plan, wishes: Preferences) -> None:
        """Prepares every step, unless the plan leaves all to the reference."""
        if plan.partitions:
            with ExitStack() as prepared:
                steps = (self._prepared(source, step, wishes) for step in plan.steps)
                self.steps = [prepared.enter_context(closing(step)) for step in steps]
                self.plan = plan
                prepared.pop_all()
        _log_plan(plan, self.remotes)

    def _prepared(
        self, source: Source, step: Step, wishes: Preferences
    ) -> ReferenceStep | RemoteStep:
        if step.on_device:
            device = self.remotes[step.device]
            converted = source.convert(step.operators, device.connection.version)
            return RemoteStep(device, converted, wishes)
        converted = source.convert(step.operators, max(Version))
        inputs, outputs = ([t.index for t in end] for end in (converted.inputs, converted.outputs))
        return ReferenceStep(validate_model(converted.model), inputs, outputs, None)


def _remotes(devices: Sequence[Device]) -> list[Remote]:
    return [device for device in devices if isinstance(device, Remote)]


def _plan(
    model: FinishedModel,
    source: Source,
    remotes: Sequence[Remote],
    preference: ExecutionPreference = ExecutionPreference.FAST_SINGLE_ANSWER,
) -> Plan:
    graph = model.valid.model
    operations = dict(zip(model.order, graph.operations, strict=True))

    def cost(op: SourceOperator, number: int) -> float:
        found = _performance(remotes[number].capabilities, graph, operations[op.index])
        return found.power_usage if preference is ExecutionPreference.LOW_POWER else found.exec_time

    return partition(source, [device.reconnected() for device in remotes], cost)


def _performance(device: Capabilities, model: Model, operation: Operation) -> PerformanceInfo:
    """Returns what a device reports for control flow, or else for the first tensor's type."""
    flow = {OperationType.IF: device.if_performance, OperationType.WHILE: device.while_performance}
    if operation.type in flow:
        return flow[operation.type] or WORST_PERFORMANCE
    types = (model.operands[index].type for index in operation.inputs + operation.outputs)
    kind = next((each for each in types if each.is_tensor), OperandType.TENSOR_FLOAT32)
    if model.relaxed and kind is OperandType.TENSOR_FLOAT32 and device.relaxed_tensor:
        return device.relaxed_tensor
    return device.of(kind) if isinstance(kind, OperandType) else WORST_PERFORMANCE


def _log_plan(plan: Plan, remotes: Sequence[Remote]) -> None:
    for step in plan.partitions:
        count, name = len(step.operators), remotes[step.device].name
        log.info("%d of %d operations run on %s", count, plan.operations, name)
    for each in plan.fallbacks:
        fact = each.index, each.op, REFERENCE.name, each.cause, each.reason
        log.info("operation %d (%s) runs on %s: %s: %s", *fact)
