"""AIDL's signed and 64-bit fields: negative values, and those that are valid only if cut short."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.vts.aidl.calls import calls_of, one_for_every_call, proxy_of
from nnhal.client.vts.aidl.requests import request_mutation
from nnhal.client.vts.harness.checks import Checks, each_name
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import expect_bare_error
from nnhal.client.vts.harness.mutation import Mutant, expect_model_refused, model_mutation
from nnhal.client.vts.harness.outcomes import REFUSALS, Basis, expect_refusal, expect_status
from nnhal.client.vts.harness.probes import probe, probe_model
from nnhal.client.vts.v1_0.edits import set_fields, set_operand
from nnhal.client.vts.v1_0.operand_mutations import base_operands
from nnhal.client.vts.v1_0.request_mutations import MUTATIONS, arguments_of
from nnhal.client.vts.v1_2.cache import usable_cache
from nnhal.client.vts.v1_3.buffers import fill, require_any, run_with, try_allocate
from nnhal.common.model.enums import ErrorStatus, OperandType, Version
from nnhal.common.model.graph import Model
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.replies import Mode
from nnhal.hal_aidl.convert import MAX_PREFIX
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.transport.pools import discard

CHECKS = tuple(map(Checks, ("validation", "deadline", "cache", "memory-domain")))
_validation, _deadline, _cache, _buffers = CHECKS
# In seconds: -1 ns, which means none, and two times that are invalid.
_NONE, _NEGATIVE = -1e-9, (-2e-9, -9e9)


def _shift(part: str, index: int, field: str, by: int, wire: Wire) -> None:
    location = getattr(wire, part)[index].location
    setattr(location, field, getattr(location, field) + by)


def _shifts(part: str, index: int, name: str) -> Iterator[Mutant]:
    """Yields changes to a location that are lost if its fields are cut to 32 bits."""
    for field in ("offset", "length"):
        for by in (2**32, -(2**32)):
            edit = partial(_shift, part, index, field, by)
            yield Mutant(f"{by} added to the {field} of {name}", edit, (field, by))


def _from_the_end(number: int | None, field: str, position: int, wire: Wire) -> None:
    """Makes an index negative, such that a language which counts from the end finds the same."""
    indexes = getattr(wire if number is None else wire.operations[number], field)
    indexes[position] -= len(wire.operands)


def _negative_channel_dim(index: int, wire: Wire) -> None:
    operand = wire.operands[index]
    operand.channel_quant.channel_dim -= len(operand.dimensions)


@model_mutation(_validation, "signed-fields", Basis.HAL)
def negative_field(model: Model, version: Version) -> Iterator[Mutant]:
    for index, operand, _ in base_operands(model):
        name, dimensions = f"operand {index}", operand.dimensions
        if dimensions:
            # Two negative extents keep the size.
            for wrong in ([-1, *dimensions[1:]], [-e for e in dimensions[:2]] + [*dimensions[2:]]):
                edit = set_operand(index, dimensions=wrong)
                yield Mutant(f"dimensions {wrong} on {name}", edit, operand.lifetime.is_constant)
        if operand.channel_quant:
            edit = partial(_negative_channel_dim, index)
            yield Mutant(f"a negative channelDim on {name}", edit, "channelDim")
        if operand.value is not None:
            yield Mutant(f"poolIndex -1 on {name}", set_operand(index, pool_index=-1), "pool")
            yield from _shifts("operands", index, name)
    for number, operation in enumerate(model.operations):
        edit = set_fields("operations", number, type=-1)
        yield Mutant(f"type -1 on operation {number}", edit, "type")
        for text, indexes in (("inputs", operation.inputs), ("outputs", operation.outputs)):
            for at in range(len(indexes)):
                edit = partial(_from_the_end, number, text, at)
                yield Mutant(f"a negative index in the {text} of operation {number}", edit, "index")
    for field in ("input_indexes", "output_indexes"):
        if getattr(model, field):
            yield Mutant(
                f"a negative index in {field}", partial(_from_the_end, None, field, 0), "list"
            )


@_validation.once("removed-types", Basis.HAL)
def oem_and_wide_prefixes_are_invalid(device: DeviceUnderTest) -> None:
    """Sends what HIDL allows and AIDL does not: the OEM types, and a prefix of 16 bits."""

    def with_prefix(prefix: int, wire: Wire) -> None:
        wire.extension_name_to_prefix.add(name="org.nnhal.no_such_extension", prefix=prefix)
        wire.operations[0].type = int(np.uint32(prefix << 16).view(np.int32))

    def with_oem_operand(wire: Wire) -> None:
        wire.operands.add(type=OperandType.TENSOR_OEM_BYTE, dimensions=[1], lifetime="NO_VALUE")

    for text, edit in (
        ("OEM_OPERATION", set_fields("operations", 0, type=OperationType.OEM_OPERATION)),
        ("an operand of TENSOR_OEM_BYTE", with_oem_operand),
        (f"the extension prefix {MAX_PREFIX + 1}", partial(with_prefix, MAX_PREFIX + 1)),
        ("", partial(with_prefix, MAX_PREFIX)),
    ):
        with device.proxy.sent_model(probe_model()) as wire:
            edit(device.proxy.codec.flat(wire))
            if text:
                expect_model_refused(device, wire, text)
            else:
                what = f"with the extension prefix {MAX_PREFIX}, getSupportedOperations"
                expect_status(what, device.proxy.supported_operations(wire), ErrorStatus.NONE)


def _pool_from_the_end(side: str, position: int, request: Wire) -> None:
    getattr(request, side)[position].location.pool_index -= len(request.pools)


@request_mutation(_validation, "signed-fields")
def negative_argument(case: Case) -> Iterator[Mutant]:
    for side, position, name, declared, _ in arguments_of(case):
        edit = partial(_pool_from_the_end, side, position)
        yield Mutant(f"a negative poolIndex on {name}", edit)
        yield Mutant(f"offset -4 on {name}", set_fields(side, position, offset=-4))
        yield Mutant(f"padding -1 on {name}", set_fields(side, position, padding=-1))
        yield from _shifts(side, position, name)
        if declared:
            wrong = [-1, *declared[1:]]
            yield Mutant(
                f"dimensions {wrong} on {name}", set_fields(side, position, dimensions=wrong)
            )


@_validation.per_case("request/every-call", Basis.VTS, one_for_every_call, is_sample=True)
def every_call_refuses_a_broken_request(device: DeviceUnderTest, case: Case) -> None:
    """Sends the older versions' broken requests to the methods that their own checks leave out."""
    others = [call for call in calls_of(device) if call.mode is Mode.FENCED or call.with_config]
    for call in others:
        with call.on(device.prepared(case)) as prepared:
            for expect_refused in MUTATIONS:
                expect_refused(prepared, case, call.mode)


@_deadline.once("negative/execute", Basis.HAL, each_name(("deadline", "loop_timeout", "duration")))
def only_minus_one_omits_a_time(device: DeviceUnderTest, name: str) -> None:
    made = probe(device)
    for call in calls_of(device):
        if name == "duration" and call.mode is not Mode.FENCED:
            continue
        for seconds in _NEGATIVE:
            with call.on(made.prepared, **{name: seconds}) as prepared:
                what = f"with a {name.replace('_', ' ')} of {seconds * 1e9:.0f} ns, the execution"
                expect_refusal(what, result := prepared.run(made.case(), call.mode, 1).result)
                expect_bare_error(what, result)
        with call.on(made.prepared, **{name: _NONE}) as prepared:
            prepared.verify(made.case(), call.mode)


@_deadline.once("negative/prepare", Basis.HAL)
def only_minus_one_omits_a_preparations_deadline(device: DeviceUnderTest) -> None:
    model = probe(device).model
    for method, proxy in proxy_of(device).preparers().items():
        for seconds in (*_NEGATIVE, _NONE):
            with proxy.sent_model(model) as wire:
                preparation = proxy.with_options(deadline=seconds).prepare(wire)
            device.adopt(model, preparation)
            what = f"with a deadline of {seconds * 1e9:.0f} ns, {method}"
            if seconds == _NONE:
                expect_status(what, preparation, ErrorStatus.NONE)
            else:
                expect_refusal(what, preparation)


@_cache.once("load/negative-deadline", Basis.HAL)
def only_minus_one_omits_a_loads_deadline(device: DeviceUnderTest) -> None:
    case = probe(device).case()
    cache, *_ = usable_cache(device, case)
    for seconds in (*_NEGATIVE, _NONE):
        preparation = proxy_of(device).with_options(deadline=seconds).prepare_from_cache(cache)
        device.adopt(case.model, preparation)
        what = f"with a deadline of {seconds * 1e9:.0f} ns, prepareModelFromCache"
        # A device may refuse any cache, at any time.
        allowed = (ErrorStatus.NONE, ErrorStatus.GENERAL_FAILURE) if seconds == _NONE else REFUSALS
        expect_status(what, preparation, *allowed)


@_buffers.once("signed-fields", Basis.HAL)
def negative_buffer_field_is_refused(device: DeviceUnderTest) -> None:
    made, proxy = probe(device), proxy_of(device)
    case, role = made.case(), (0, 0, 1.0)
    negative = (-made.shape[0], -made.shape[1], *made.shape[2:])
    for text, roles, dimensions in (
        ("a model index of -1", [(-1, 0, 1.0)], ()),
        ("an I/O index of -1", [(0, -1, 1.0)], ()),
        ("negative dimensions", [role], negative),
        ("an extent of -1", [role], (-1, *made.shape[1:])),
    ):
        for inputs, outputs in ((roles, []), ([], roles)):
            buffer = proxy.allocate([made.prepared.id], inputs, outputs, dimensions)
            if buffer.token:
                discard(proxy.link, buffer.buffer_id)
            expect_status(f"with {text}, allocate", buffer, *REFUSALS)
    slots = [("inputs", 0), ("outputs", 0)]
    buffers = {slot: try_allocate(device, made.prepared, [slot]) for slot in slots}
    buffer, values = require_any(buffers.values()), case.outputs[0].values
    reply = proxy.copy_from(buffer.buffer_id, values.tobytes(), negative)
    expect_status("copyFrom with negative dimensions", reply, ErrorStatus.INVALID_ARGUMENT)
    slot = next(slot for slot in slots if buffers[slot] is buffer)
    token = fill(device, buffer, values).token
    result = run_with(made.prepared, case, Mode.SYNC, {slot: -token}).result
    expect_refusal("with a negative buffer token, the execution", result)
