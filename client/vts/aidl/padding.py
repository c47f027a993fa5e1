"""A location's padding and length: what must fit its pool, and what is room for an output."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.aidl.calls import calls_of, suits_every_call
from nnhal.client.vts.aidl.requests import request_mutation
from nnhal.client.vts.harness.checks import Checks, Scope, few
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import (
    expect_correct,
    expect_insufficient,
    expect_no_stray_write,
    expect_success,
    unless_refused,
)
from nnhal.client.vts.harness.mutation import Mutant, model_mutation
from nnhal.client.vts.harness.outcomes import Basis, Failed, expect, expect_refusal, expect_status
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.harness.trial import Layout
from nnhal.client.vts.v1_0.edits import set_fields, set_operand
from nnhal.client.vts.v1_0.request_mutations import arguments_of
from nnhal.client.vts.v1_3.buffers import fill, require_any, try_allocate
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.graph import Model
from nnhal.common.model.replies import Mode
from nnhal.hal_v1_0.convert import Wire

CHECKS = tuple(map(Checks, ("validation", "robustness", "dynamic-shape", "memory-domain")))
_validation, _robustness, _dynamic, _buffers = CHECKS


@model_mutation(_validation, "operand-padding", Basis.HAL)
def padding_in_a_model(model: Model, version: Version) -> Iterator[Mutant]:
    for index, operand in enumerate(model.operands):
        text = f"padding 1 on operand {index} ({operand.lifetime.name})"
        yield Mutant(text, set_operand(index, padding=1), operand.lifetime.is_constant)


def _pad_past_the_pool(side: str, position: int, excess: int, request: Wire) -> None:
    """Makes an argument's padding end `excess` bytes after its pool, if that is inline."""
    location = getattr(request, side)[position].location
    size = len(request.pools[location.pool_index].data) or 2**31
    location.padding = size + excess - location.offset - location.length


@request_mutation(_validation, "padding")
def padding_past_the_pool(case: Case) -> Iterator[Mutant]:
    for side, position, name, _, _ in arguments_of(case):
        edit = partial(_pad_past_the_pool, side, position, 1)
        yield Mutant(f"the padding of {name} one byte past its pool", edit)
        # These vanish if they are cut to 32 bits, or wrap round when they are added.
        for padding in (2**32, 2**63 - 1):
            yield Mutant(
                f"padding {padding} on {name}", set_fields(side, position, padding=padding)
            )


@request_mutation(_validation, "length")
def length_is_not_the_size(case: Case) -> Iterator[Mutant]:
    for side, position, name, _, size in arguments_of(case):
        for length in (0, size + 1):
            edit = set_fields(side, position, length=length, padding=0)
            yield Mutant(f"length {length} on {name}, whose size is {size}", edit)


@_buffers.once("padding", Basis.HAL)
def device_buffer_has_no_padding(device: DeviceUnderTest) -> None:
    made = probe(device)
    case, slots = made.case(), [("inputs", 0), ("outputs", 0)]
    buffers = {slot: try_allocate(device, made.prepared, [slot]) for slot in slots}
    require_any(buffers.values())

    def in_the_buffer(side: str, field: str, request: Wire) -> None:
        location = getattr(request, side)[0].location
        location.Clear()
        location.pool_index = len(request.pools)
        setattr(location, field, 4)

    for (side, _), buffer in buffers.items():
        for call in calls_of(device) if buffer.token else ():
            for field in ("offset", "length", "padding"):
                token = fill(device, buffer, case.outputs[0].values).token
                with call.on(made.prepared, tokens=[token]) as prepared:
                    seen = prepared.run(case, call.mode, tamper=partial(in_the_buffer, side, field))
                    expect_refusal(f"with {field} 4 in a device buffer, the execution", seen.result)


@_robustness.once("padding/to-the-end", Basis.HAL)
def padding_may_fill_the_pool(device: DeviceUnderTest) -> None:
    made = probe(device)
    case = made.case()
    for call in calls_of(device):
        with call.on(made.prepared) as prepared:

            def pad(request: Wire) -> None:
                _pad_past_the_pool("inputs", -1, 0, request)
                _pad_past_the_pool("outputs", -1, 0, request)

            seen = prepared.run(case, call.mode, tamper=pad)
            expect_success(seen)
            pool = seen.result.pools.get(seen.trial.output_pool, b"")
            expect(len(pool) == len(seen.trial.pools[-1]), "the output's pool did not come back")
            if fault := mismatch(case, [seen.trial.output(0, seen.result.pools, made.shape)]):
                raise Failed(fault, Basis.VTS)


def _halve(request: Wire) -> None:
    location = request.outputs[0].location
    location.length, location.padding = (
        location.length // 2,
        location.padding + location.length // 2,
    )


@_dynamic.once("padding", Basis.HAL)
def padding_is_no_room(device: DeviceUnderTest) -> None:
    """Gives an output half of its size, and the other half as padding."""
    case = probe(device, shape=(1, 8, 8, 8)).case()
    expected = case.outputs[0].values.ravel()
    for call in calls_of(device, fenced=False):
        with call.on(device.prepared(case, unspecified=True)) as prepared:
            seen = prepared.run(case, call.mode, register=True, tamper=_halve)
            unless_refused(seen)
            what = "with half of output 0 in its padding, the execution"
            expect_status(what, seen.result, ErrorStatus.OUTPUT_INSUFFICIENT_SIZE)
            expect_no_stray_write(seen)
            found, half = seen.trial.output(0, seen.pools, expected.shape), expected.size // 2
            is_there = np.array_equal(found[half:], expected[half:])
            expect(not is_there, f"{what} put the second half of the output there")


def _shortable(scope: Scope) -> Sequence[Case]:
    return [case for case in few(scope) if suits_every_call(case) and _is_shortable(case)]


def _is_shortable(case: Case) -> bool:
    first = case.outputs[0].values
    return first.nbytes > 1 and first.ndim > 0


@_dynamic.per_case("no-padding", Basis.HAL, _shortable, is_sample=True)
def short_output_is_not_overrun(device: DeviceUnderTest, case: Case) -> None:
    """Leaves an output a byte short with no padding after it, so that any overrun shows."""
    for call in calls_of(device, fenced=False):
        with call.on(device.prepared(case, unspecified=True)) as prepared:
            layout = Layout(short=True, mixed=True)
            expect_insufficient(prepared.run(case, call.mode, 1, layout, register=True))


def _padding_as_room(request: Wire) -> None:
    for location in (output.location for output in request.outputs):
        location.length, location.padding = location.length + location.padding, 0


@_dynamic.once("spare-room", Basis.HAL)
def unknown_output_may_have_more_room(device: DeviceUnderTest) -> None:
    case = probe(device).case()
    for call in calls_of(device, fenced=False):
        with call.on(device.prepared(case, unspecified=True)) as prepared:
            expect_correct(prepared.run(case, call.mode, register=True, tamper=_padding_as_room))


@_dynamic.per_case("refused-if-fenced", Basis.VTS, _shortable, is_sample=True)
def fenced_execution_needs_known_shapes(device: DeviceUnderTest, case: Case) -> None:
    for call in (call for call in calls_of(device) if call.mode is Mode.FENCED):
        with call.on(device.prepared(case, unspecified=True)) as prepared:
            seen = prepared.run(case, call.mode)
            unless_refused(seen)
            expect_refusal("with unspecified output shapes, the execution", seen.result)
