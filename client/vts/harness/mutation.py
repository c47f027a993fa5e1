"""Sending a device models that are broken in one place.

A mutation is a generator of Mutants. Some changes happen to leave a model valid, such as another
type for the input of CAST. Those are found by validating the mutant here, and are not sent.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import (
    Basis,
    Skipped,
    expect,
    expect_refusal,
    expect_status,
    held_to,
)
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.errors import InvalidArgument
from nnhal.common.model.graph import Buffer, Model
from nnhal.common.validation.models import validate_signatures
from nnhal.hal_v1_0.convert import Codec, Wire
from nnhal.hal_v1_0.transport.pools import SentPools


class Mutant(NamedTuple):
    """`edit` breaks a wire model. By default, one mutant is sent for each distinct `place`."""

    text: str
    edit: Callable[[Wire], object]
    place: object = None


Mutation: TypeAlias = Callable[[Model, Version], Iterator[Mutant]]


def model_mutation(
    checks: Checks, name: str, basis: Basis, by_signature: bool = False
) -> Callable[[Mutation], Mutation]:
    """Declares a check that tries a mutation on one case of each operation.

    With `by_signature` it is tried on one case of each signature, which suits a mutation that
    breaks an operation's own rules.
    """

    def cases(scope: Scope) -> Sequence[Case]:
        return scope.samples if by_signature else scope.spots

    def declare(mutation: Mutation) -> Mutation:
        def ways(scope: Scope, case: Case) -> Iterator[tuple[str, tuple[bool]]]:
            if next(mutation(case.model, scope.target.interface), None):
                yield "", (scope.exhaustive,)

        @checks.per_case(f"model/{name}", basis, cases, ways, is_sample=not by_signature)
        def check(device: DeviceUnderTest, case: Case, exhaustive: bool) -> None:
            mutants = list(mutation(device.model_of(case), device.version))
            if not exhaustive:  # So that different cases try different ones.
                random.Random(f"{case.name}/{name}").shuffle(mutants)
            _expect_all_refused(device, case, mutants, exhaustive)

        return mutation

    return declare


def expect_model_refused(device: DeviceUnderTest, wire: Wire, text: str) -> None:
    """Checks that getSupportedOperations and prepareModel refuse `wire`, whose flaw is `text`."""
    reply = device.proxy.supported_operations(wire)
    expect_status(f"with {text}, getSupportedOperations", reply, ErrorStatus.INVALID_ARGUMENT)
    with held_to(Basis.ADVICE):
        expect(not any(reply.operations), f"with {text}, an operation is still called supported")
    for method, proxy in device.proxy.preparers().items():
        preparation = proxy.prepare(wire)
        device.adopt(Model((), (), (), ()), preparation)
        expect_refusal(f"with {text}, {method}", preparation)


def is_valid(codec: Codec, wire: Wire, pools: list[Buffer]) -> bool:
    """Returns whether `wire` is a valid model in the HAL version of `codec`."""
    if not all(memory.WhichOneof("kind") for memory in wire.pools) or len(wire.pools) > len(pools):
        return False
    try:
        model = codec.read_model(wire, pools[: len(wire.pools)])
        validate_signatures(model, codec.version)
    except InvalidArgument:
        return False
    return True


def _expect_all_refused(
    device: DeviceUnderTest, case: Case, mutants: list[Mutant], exhaustive: bool
) -> None:
    intact, pools = device.proxy.codec.write_model(device.model_of(case))
    tried = set()
    with SentPools(device.proxy.link, pools) as sent:
        intact.pools.extend(sent.memories)
        for text, edit, place in mutants:
            if place in tried and not exhaustive:
                continue
            wire = type(intact)()
            wire.CopyFrom(intact)
            edit(device.proxy.codec.flat(wire))
            if not is_valid(device.proxy.codec, wire, pools):
                expect_model_refused(device, wire, text)
                tried.add(place)
    # The intact model is accepted, so the mutation is what was refused.
    device.prepared(case)
    if not tried:
        raise Skipped("every change of this kind leaves this model valid")
