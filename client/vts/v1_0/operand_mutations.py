"""Models with one broken operand."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from nnhal.client.vts.harness.checks import Checks
from nnhal.client.vts.harness.mutation import Mutant, model_mutation
from nnhal.client.vts.harness.outcomes import Basis
from nnhal.client.vts.v1_0 import edits
from nnhal.client.vts.v1_0.edits import set_operand
from nnhal.common.model.enums import OperandLifeTime as LifeTime
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import Model, Operand
from nnhal.common.model.tensor import declared_shape, full_shape
from nnhal.hal_v1_0.convert import Wire

checks = Checks("validation")
_UINT32_MAX = 2**32 - 1
# Making a constant of an operand puts its bytes in the message.
_LARGEST_NEW_CONSTANT = 32 << 10
# Android's VTS lets a device leave the number of these operations' outputs until execution.
_COUNTED_LATE = (
    "SPLIT",
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    "BIDIRECTIONAL_SEQUENCE_RNN",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "UNIDIRECTIONAL_SEQUENCE_RNN",
)


def base_operands(
    model: Model, subgraphs: bool = False
) -> Iterator[tuple[int, Operand, OperandType]]:
    """Yields the operands whose rules every device knows: values, and perhaps `subgraphs` too."""
    end = OperandType.OEM if subgraphs else OperandType.SUBGRAPH
    for index, operand in enumerate(model.operands):
        if isinstance(operand.type, OperandType) and operand.type < end:
            yield index, operand, operand.type


def _can_be_constant(operand: Operand) -> bool:
    shape = full_shape(declared_shape(operand))
    return shape is not None and math.prod(shape) * 4 <= _LARGEST_NEW_CONSTANT


@model_mutation(checks, "operand-type", Basis.VTS)
def unknown_operand_type(model: Model, version: Version) -> Iterator[Mutant]:
    last = max(kind for kind in OperandType if kind.since <= version and kind < OperandType.OEM)
    for index in range(len(model.operands)):
        for code in (-1, last + 1, OperandType.OEM - 1, OperandType.TENSOR_OEM_BYTE + 1):
            yield Mutant(f"type {code} on operand {index}", set_operand(index, type=code))


@model_mutation(checks, "operand-rank", Basis.VTS)
def wrong_rank(model: Model, version: Version) -> Iterator[Mutant]:
    for index, operand, kind in base_operands(model):
        if not kind.is_tensor:
            yield Mutant(f"dimensions [0] on scalar {index}", set_operand(index, dimensions=[0]))
        elif operand.lifetime.is_constant or version < Version.V1_2:
            yield Mutant(f"no dimensions on tensor {index}", set_operand(index, dimensions=[]))


@model_mutation(checks, "operand-scale", Basis.VTS)
def wrong_scale(model: Model, version: Version) -> Iterator[Mutant]:
    for index, operand, kind in base_operands(model, subgraphs=True):
        if kind is OperandType.TENSOR_INT32:
            scales = [-1.0]
        else:
            scales = [0.0, -1.0] if kind.is_quantized and not operand.channel_quant else [1.0]
        for scale in scales:
            text = f"scale {scale:g} on operand {index} ({kind.name})"
            yield Mutant(text, set_operand(index, scale=scale), kind)


@model_mutation(checks, "operand-zero-point", Basis.VTS)
def wrong_zero_point(model: Model, version: Version) -> Iterator[Mutant]:
    for index, _, kind in base_operands(model, subgraphs=True):
        values = [1]
        if kind.is_quantized:
            limits = np.iinfo(kind.dtype)
            values = [limits.min - 1, limits.max + 1] + ([] if "ASYMM" in kind.name else [-1, 1])
        for value in values:
            text = f"zeroPoint {value} on operand {index} ({kind.name})"
            yield Mutant(text, set_operand(index, zero_point=value), (kind, value))


@model_mutation(checks, "operand-lifetime", Basis.VTS)
def wrong_lifetime(model: Model, version: Version) -> Iterator[Mutant]:
    """Makes a computed operand an input or a constant, and the reverse."""
    for index, operand, _ in base_operands(model):
        yield Mutant(f"lifetime 7 on operand {index}", set_operand(index, lifetime=7))
        lifetimes = [LifeTime.TEMPORARY_VARIABLE, LifeTime.MODEL_OUTPUT]
        if operand.lifetime.is_computed:
            lifetimes = [LifeTime.MODEL_INPUT] + [LifeTime.CONSTANT_COPY] * _can_be_constant(
                operand
            )
        for lifetime in lifetimes if operand.lifetime is not LifeTime.NO_VALUE else ():
            text = f"operand {index} made {lifetime.name} from {operand.lifetime.name}"
            yield Mutant(text, partial(edits.set_lifetime, index=index, lifetime=lifetime))


@model_mutation(checks, "operand-input-output", Basis.VTS)
def stale_index_lists(model: Model, version: Version) -> Iterator[Mutant]:
    swaps = {
        LifeTime.CONSTANT_COPY: LifeTime.MODEL_INPUT,
        LifeTime.CONSTANT_REFERENCE: LifeTime.MODEL_INPUT,
        LifeTime.MODEL_INPUT: LifeTime.CONSTANT_COPY,
        LifeTime.MODEL_OUTPUT: LifeTime.TEMPORARY_VARIABLE,
        LifeTime.TEMPORARY_VARIABLE: LifeTime.MODEL_OUTPUT,
    }
    for index, operand, _ in base_operands(model):
        lifetime = swaps.get(operand.lifetime)
        if lifetime is not None and (not lifetime.is_constant or _can_be_constant(operand)):
            text = f"operand {index} made {lifetime.name}, but the index lists unchanged"
            edit = partial(edits.set_lifetime, index=index, lifetime=lifetime, listed=False)
            yield Mutant(text, edit)
    for name, indexes in (("input", model.input_indexes), ("output", model.output_indexes)):
        for extra, fault in [(i, "twice") for i in indexes] + [
            (len(model.operands), "past the end")
        ]:
            text = f"{name}Indexes listing operand {extra} {fault}"
            yield Mutant(text, partial(_list_also, field=f"{name}_indexes", index=extra))


def _list_also(wire: Wire, field: str, index: int) -> None:
    getattr(wire, field).append(index)


@model_mutation(checks, "operand-consumers", Basis.VTS)
def wrong_consumer_count(model: Model, version: Version) -> Iterator[Mutant]:
    for index in range(len(model.operands)):
        count = sum(operation.inputs.count(index) for operation in model.operations)
        for wrong in (count - 1, count + 1) if count else (1,):
            text = f"numberOfConsumers {wrong} on operand {index}, which has {count}"
            yield Mutant(text, set_operand(index, number_of_consumers=wrong))


@model_mutation(checks, "operand-location", Basis.HAL)
def wrong_location(model: Model, version: Version) -> Iterator[Mutant]:
    for index, operand, _ in base_operands(model):
        changes = [{"pool_index": 1}, {"offset": 4}, {"length": 4}]
        if operand.value is not None:
            size = len(operand.value)
            # The last offset wraps round to the pool's start if the end is summed in 32 bits.
            changes = [{"pool_index": 1}, {"length": size - 1}, {"length": size + 1}]
            changes += [{"offset": 2**31}, {"offset": _UINT32_MAX - size + 1}]
        for change in changes:
            text = f"{change} in the location of operand {index} ({operand.lifetime.name})"
            pooled = operand.lifetime is LifeTime.CONSTANT_REFERENCE
            yield Mutant(text, set_operand(index, **change), pooled and str(change.keys()))


@model_mutation(checks, "pools", Basis.PROTOCOL)
def wrong_pools(model: Model, version: Version) -> Iterator[Mutant]:
    lifetimes = {operand.lifetime for operand in model.operands}
    if LifeTime.CONSTANT_REFERENCE in lifetimes:
        yield Mutant("no pools", lambda wire: wire.ClearField("pools"), "missing")
        yield Mutant("a pool of no kind", lambda wire: wire.pools[0].Clear(), "empty")
        yield Mutant("a pool with an unknown id", lambda wire: wire.pools.add(pool_id="?"), "id")
    if LifeTime.CONSTANT_COPY in lifetimes:
        yield Mutant("operandValues a byte short", _shorten_values)


def _shorten_values(wire: Wire) -> None:
    wire.operand_values = wire.operand_values[:-1]


@model_mutation(checks, "remove-operand", Basis.VTS)
def missing_operand(model: Model, version: Version) -> Iterator[Mutant]:
    spared = {i for o in model.operations if o.type.name in _COUNTED_LATE for i in o.outputs}
    for index in range(len(model.operands)):
        if index not in spared:
            yield Mutant(f"operand {index} removed", partial(edits.remove_operand, index=index))
