"""Models with one broken operation."""

from collections.abc import Iterator
from functools import partial

from nnhal.client.vts.harness.checks import Checks
from nnhal.client.vts.harness.mutation import Mutant, model_mutation
from nnhal.client.vts.harness.outcomes import Basis
from nnhal.client.vts.v1_0 import edits
from nnhal.client.vts.v1_0.operand_mutations import base_operands
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.graph import Model, Operation
from nnhal.common.model.operation_type import OperationType
from nnhal.hal_v1_0.convert import Wire

checks = Checks("validation")


def _operations(model: Model) -> Iterator[tuple[int, Operation, str]]:
    for number, operation in enumerate(model.operations):
        yield number, operation, f"operation {number} ({operation.type.name})"


def _slots(model: Model, side: str) -> Iterator[tuple[int, int, int, str]]:
    """Yields operation index, position, operand index and name for all "inputs" or "outputs"."""
    for number, operation, name in _operations(model):
        for position, index in enumerate(getattr(operation, side)):
            yield number, position, index, f"{side[:-1]} {position} of {name}"


def _splice(wire: Wire, number: int, side: str, at: slice, indexes: list[int]) -> None:
    getattr(wire.operations[number], side)[at] = indexes
    edits.recount(wire)


@model_mutation(checks, "execution-order", Basis.VTS)
def read_before_written(model: Model, version: Version) -> Iterator[Mutant]:
    read = {index for operation in model.operations for index in operation.inputs}
    for number, operation, name in _operations(model):
        move = partial(edits.move_operation, source=number)
        if any(model.operands[index].lifetime.is_computed for index in operation.inputs):
            yield Mutant(f"{name} moved first", partial(move, destination=0), "first")
        if read.intersection(operation.outputs):
            yield Mutant(f"{name} moved last", partial(move, destination=len(model.operations)))


@model_mutation(checks, "add-writer", Basis.VTS)
def two_writers(model: Model, version: Version) -> Iterator[Mutant]:
    for number, position, _, name in _slots(model, "outputs"):
        yield Mutant(f"a second writer of {name}", partial(_clone, number=number, shared=position))


def _clone(wire: Wire, number: int, shared: int) -> None:
    clone = wire.operations.add()
    clone.CopyFrom(wire.operations[number])
    for position, index in enumerate(clone.outputs):
        if position != shared:
            fresh = edits.add_operand(wire, OperandLifeTime.TEMPORARY_VARIABLE, like=index)
            clone.outputs[position] = fresh
    edits.recount(wire)


@model_mutation(checks, "remove-write", Basis.VTS)
def no_writer(model: Model, version: Version) -> Iterator[Mutant]:
    for number, position, index, name in _slots(model, "outputs"):
        text = f"{name} redirected, so that nothing writes operand {index}"
        yield Mutant(text, partial(_redirect, number=number, position=position))


def _redirect(wire: Wire, number: int, position: int) -> None:
    outputs = wire.operations[number].outputs
    outputs[position] = edits.add_operand(
        wire, OperandLifeTime.TEMPORARY_VARIABLE, outputs[position]
    )


@model_mutation(checks, "operation-operand-type", Basis.VTS, by_signature=True)
def operand_of_another_type(model: Model, version: Version) -> Iterator[Mutant]:
    kinds = [k for k in OperandType if k.since <= version and k < OperandType.SUBGRAPH]
    # The input that LSH_PROJECTION hashes has "no restriction on DataType".
    hashed = {o.inputs[1] for o in model.operations if o.type is OperationType.LSH_PROJECTION}
    for index, _, own in base_operands(model):
        for kind in kinds:
            if kind is not own and index not in hashed:
                text = f"operand {index} made {kind.name} from {own.name}"
                yield Mutant(text, partial(edits.set_type, index=index, kind=kind), index)


@model_mutation(checks, "operation-type", Basis.VTS)
def unknown_operation(model: Model, version: Version) -> Iterator[Mutant]:
    oem = OperationType.OEM_OPERATION
    # An operation of a later version of the same interface is known, and may only be declined.
    newest = max(each for each in Version if each.package == version.package)
    last = max(kind for kind in OperationType if kind.since <= newest and kind < oem)
    # From 1.2, -1 is an extension's operation, and Android's VTS no longer sends it.
    codes = [-1] * (version < Version.V1_2) + [last + 1, oem - 1, oem + 1]
    for number, _, name in _operations(model):
        for code in codes:
            yield Mutant(
                f"type {code} on {name}", edits.set_fields("operations", number, type=code), code
            )


def _stray_index(model: Model, version: Version, side: str) -> Iterator[Mutant]:
    for number, position, _, name in _slots(model, side):
        at, stray = slice(position, position + 1), len(model.operands)
        edit = partial(_splice, number=number, side=side, at=at, indexes=[stray])
        yield Mutant(f"operand {stray}, which does not exist, as {name}", edit)


def _one_fewer(model: Model, version: Version, side: str) -> Iterator[Mutant]:
    for number, position, _, name in _slots(model, side):
        at = slice(position, position + 1)
        edit = partial(_splice, number=number, side=side, at=at, indexes=[])
        is_last = position + 1 == len(getattr(model.operations[number], side))
        yield Mutant(f"{name} removed", edit, is_last)


def _one_more(model: Model, version: Version, side: str) -> Iterator[Mutant]:
    for number, _, name in _operations(model):
        # An operation with an optional axis takes one more INT32, but no operation takes both.
        for kind in (OperandType.INT32, OperandType.TENSOR_INT32):
            text = f"an operand of type {kind.name} appended to the {side} of {name}"
            yield Mutant(text, partial(_append, number=number, side=side, kind=kind))


def _append(wire: Wire, number: int, side: str, kind: OperandType) -> None:
    lifetime = OperandLifeTime.MODEL_INPUT if side == "inputs" else OperandLifeTime.MODEL_OUTPUT
    index = edits.add_operand(wire, lifetime)
    edits.set_type(wire, index, kind)
    getattr(wire.operations[number], side).append(index)
    edits.recount(wire)


for _side in ("inputs", "outputs"):
    model_mutation(checks, f"operation-{_side[:-1]}-index", Basis.VTS)(
        partial(_stray_index, side=_side)
    )
    for _verb, _mutation in (("remove", _one_fewer), ("add", _one_more)):
        _declare = model_mutation(
            checks, f"{_verb}-operation-{_side[:-1]}", Basis.VTS, by_signature=True
        )
        _declare(partial(_mutation, side=_side))


@model_mutation(checks, "remove-operation", Basis.VTS)
def missing_operation(model: Model, version: Version) -> Iterator[Mutant]:
    for number, _, name in _operations(model):
        yield Mutant(f"{name} removed", partial(_remove, number=number))


def _remove(wire: Wire, number: int) -> None:
    del wire.operations[number]
    edits.recount(wire)
