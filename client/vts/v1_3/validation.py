"""Broken uses of what 1.3 adds to models and calls."""

from collections.abc import Callable, Iterator
from functools import partial

from nnhal.client.vts.harness.checks import Checks
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.mutation import Mutant, model_mutation
from nnhal.client.vts.harness.outcomes import Basis, expect, expect_refusal
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.v1_0.edits import set_consumers, set_operand
from nnhal.client.vts.v1_3.proxy import proxy_of
from nnhal.common.model.enums import OperandLifeTime, OperandType, Priority, Version
from nnhal.common.model.graph import Model
from nnhal.common.validation.subgraphs import references
from nnhal.hal_v1_0.convert import Wire

basic_checks = Checks("basic")
checks = Checks("validation")


@basic_checks.once("capabilities-types", Basis.VTS)
def subgraph_has_no_performance(device: DeviceUnderTest) -> None:
    kinds = [kind for kind, _ in device.proxy.capabilities().operand_performance]
    expect(OperandType.SUBGRAPH not in kinds, "operandPerformance lists SUBGRAPH")


@checks.once("priority", Basis.VTS)
def only_known_priorities_are_accepted(device: DeviceUnderTest) -> None:
    model = probe(device).model
    with device.proxy.sent_model(model) as wire:
        for unknown in (-1, len(Priority)):
            preparation = proxy_of(device).with_options(priority=unknown).prepare(wire)
            device.adopt(model, preparation)
            expect_refusal(f"with priority {unknown}, prepareModel", preparation)


@model_mutation(checks, "subgraph-reference", Basis.HAL, by_signature=True)
def wrong_reference(model: Model, version: Version) -> Iterator[Mutant]:
    for index in references(model):
        for change in (
            {"offset": len(model.referenced)},
            {"pool_index": 1},
            {"length": 4},
            {"dimensions": [1]},
            {"type": OperandType.INT32},
            {"lifetime": OperandLifeTime.NO_VALUE, "offset": 0},
        ):
            text = f"{change} on SUBGRAPH operand {index}"
            yield Mutant(text, set_operand(index, **change), next(iter(change)))


@model_mutation(checks, "subgraph", Basis.HAL, by_signature=True)
def broken_subgraph(model: Model, version: Version) -> Iterator[Mutant]:
    for number in range(len(model.referenced)):
        for text, fault in _SUBGRAPH_FAULTS.items():
            yield Mutant(f"subgraph {number} changed to {text}", partial(fault, number), fault)


def _miscount(number: int, wire: Wire) -> None:
    operand = wire.referenced[number].operands[0]
    set_consumers(operand, getattr(operand, "number_of_consumers", 0) + 1)


def _unknown_operation(number: int, wire: Wire) -> None:
    wire.referenced[number].operations[-1].type = 9999


def _refer_to_itself(number: int, wire: Wire) -> None:
    operand = wire.referenced[number].operands.add(
        type=OperandType.SUBGRAPH, lifetime=OperandLifeTime.SUBGRAPH
    )
    operand.location.offset = number


_SUBGRAPH_FAULTS: dict[str, Callable[[int, Wire], object]] = {
    "have nothing in it": lambda n, wire: wire.referenced[n].Clear(),
    "leave an output out of outputIndexes": lambda n, wire: wire.referenced[n].output_indexes.pop(),
    "have a wrong numberOfConsumers": _miscount,
    "have an operation of type 9999": _unknown_operation,
    "refer to itself": _refer_to_itself,
}
