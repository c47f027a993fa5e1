"""Shares a source graph between devices and the host, and runs it."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from nnhal.client.delegate.fallback import Cause, Fallback, Unmappable, require, require_since
from nnhal.client.delegate.graph import SourceOperator, Values
from nnhal.client.delegate.plan import Plan, Step
from nnhal.client.delegate.source import Converted, Execute, Source
from nnhal.client.library.device import Device
from nnhal.client.library.prepared import PreparedModel
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array
from nnhal.common.support.closing import Closing

# What an operation would cost on the device with this number.
Cost = Callable[[SourceOperator, int], float]


class Host(Protocol):
    """Runs the operations that no device takes."""

    def run(self, step: Step, values: Values) -> Values:
        """Returns what `step` writes, given `values` that hold its inputs. Raises BadInput."""

    def close(self) -> None:
        """Frees whatever was kept between runs."""


def partition(source: Source, devices: Sequence[Device], cost: Cost = lambda op, number: 0) -> Plan:
    """Gives each operation to the cheapest of `devices` that takes it, or else to the host.

    Of devices that cost the same, the first has it.
    """
    refused = [_refusals(source, device) for device in devices]
    chosen, fallbacks = {}, {}
    for op in source.graph.live:
        if takers := [number for number, each in enumerate(refused) if op.index not in each]:
            chosen[op.index] = min(takers, key=functools.partial(cost, op))
        else:
            fallbacks[op.index] = refused[0][op.index]
    return Plan.of(source.graph, devices[0].version, fallbacks, chosen)


def _refusals(source: Source, device: Device) -> dict[int, Fallback]:
    """Finds the operations that `device` cannot run, by index."""
    fallbacks = unconvertible(source, device.version)
    convertible = [op for op in source.graph.live if op.index not in fallbacks]
    return fallbacks | _declined(source, device, convertible)


def unconvertible(source: Source, version: Version) -> dict[int, Fallback]:
    """Finds the operations that no device of `version` can run, by index."""
    fallbacks = {}
    for op in source.graph.live:
        try:
            converted = source.convert([op], version)
            require_since(version, converted.version, converted.feature)
            require(converted.inputs, Cause.OPTION, "it has no input but constants and state")
        except Unmappable as error:
            fallbacks[op.index] = Fallback(op.index, op.name, error.cause, str(error))
    return fallbacks


def _declined(
    source: Source, device: Device, operators: Sequence[SourceOperator]
) -> dict[int, Fallback]:
    """Asks the device about `operators`: all at once, or singly if it cannot answer that."""
    if not operators:
        return {}
    converted = source.convert(operators, device.version)
    try:
        answers = converted.declined(device)
    except HalError as error:
        if len(operators) > 1:
            return {i: f for op in operators for i, f in _declined(source, device, [op]).items()}
        answers = {0: f"getSupportedOperations failed: {error}"}
    fallbacks: dict[int, Fallback] = {}
    for position, reason in answers.items():
        op = source.graph.operators[converted.origins[position]]
        part = converted.model.operations[position].type.name
        reason = reason or "it gave no reason"
        reason = reason if part == op.name else f"{part}, in its HAL form: {reason}"
        fallbacks.setdefault(op.index, Fallback(op.index, op.name, Cause.DECLINED, reason))
    return fallbacks


class PartitionedModel(Closing):
    """Runs a plan, once `prepare` has been called. A partition that fails falls back to `host`."""

    def __init__(self, source: Source, plan: Plan, host: Host) -> None:
        self.plan = plan
        self.source, self._host = source, host
        self._prepared: dict[Step, tuple[Converted, PreparedModel]] = {}
        self._replanning = threading.Lock()

    def close(self) -> None:
        """Frees the partitions on the devices, and what the host has kept."""
        self._host.close()
        for _, prepared in self._prepared.values():
            prepared.close()

    def prepare(self, devices: Sequence[Device]) -> None:
        """Prepares each partition on its device. `devices` are those that the plan was made for."""
        for step in self.plan.partitions:
            device = devices[step.device]
            converted = self.source.convert(step.operators, device.version)
            try:
                self._prepared[step] = converted, converted.prepare(device)
            except HalError as error:
                reason = f"it accepted the partition, and then answered {error.status.name}"
                self._fall_back(step, Cause.NOT_PREPARED, f"{reason}: {error}")

    def run_steps(self, inputs: Values, how: Execute | None = None) -> dict[int, Array]:
        """Runs the graph, and returns the inputs together with what each step gives."""
        values = dict(inputs)
        for position in range(len(self.plan.steps)):
            self.check_shapes(self.plan.steps[position], values)
            step = self.plan.steps[position]
            if step.on_device:
                converted, prepared = self._prepared[step]
                values |= converted.execute(prepared, values, how or PreparedModel.execute)
            else:
                values |= self._host.run(step, values)
        return values

    def check_shapes(self, step: Step, values: Values) -> None:
        """Moves a partition to the host if it was prepared for other shapes than its inputs'."""
        for tensor in self._prepared[step][0].inputs if step.on_device else ():
            if tensor.shape not in (None, shape := values[tensor.index].shape):
                fact = f"tensor {tensor.index} came out as {list(shape)}, not as the file declares"
                self._fall_back(step, Cause.SHAPE, fact)

    def _fall_back(self, step: Step, cause: Cause, reason: str) -> None:
        lost = [Fallback(op.index, op.name, cause, reason) for op in step.operators]
        with self._replanning:
            if step in (plan := self.plan).steps:
                self.plan = replace(
                    plan,
                    steps=[Step(False, s.operators) if s is step else s for s in plan.steps],
                    fallbacks=sorted([*plan.fallbacks, *lost], key=lambda each: each.index),
                )
