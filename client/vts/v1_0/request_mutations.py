"""Requests that are broken in one place, in each mode."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks, Scope, few, spots
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.judge import expect_bare_error
from nnhal.client.vts.harness.mutation import Mutant
from nnhal.client.vts.harness.outcomes import REFUSALS, Basis, expect_refusal, expect_status
from nnhal.client.vts.v1_0.edits import set_fields
from nnhal.common.model.graph import Shape
from nnhal.common.model.replies import Mode
from nnhal.hal_v1_0.convert import Wire

checks = Checks("validation")
RequestMutation = Callable[[Case], Iterator[Mutant]]
# A function for each mutation, which checks that it is refused. Later versions' modes use them.
MUTATIONS: list[Callable[[Prepared, Case, Mode], None]] = []


def expect_all_refused(
    mutation: RequestMutation, prepared: Prepared, case: Case, mode: Mode, at_launch: bool = True
) -> None:
    """Checks that each mutant of the case's request is refused, and that the request is not."""
    for text, edit, _ in mutation(case):
        what = f"with {text}, {mode} execution"
        # Timing is asked for, to see that a failure has none.
        result = prepared.run(case, mode, measure=1, tamper=edit).result
        if at_launch:
            expect_refusal(what, result)
        else:
            expect_status(what, result, *REFUSALS)
        expect_bare_error(what, result)
    # The intact request succeeds, so the mutation is what was refused.
    prepared.verify(case, mode)


def _request_mutation(
    name: str, basis: Basis, cases: Callable[[Scope], Sequence[Case]], at_launch: bool = True
) -> Callable[[RequestMutation], RequestMutation]:
    """Declares a mutation. Unless `at_launch`, the device may refuse it during execution."""

    def declare(mutation: RequestMutation) -> RequestMutation:
        def applicable(scope: Scope) -> list[Case]:
            return [case for case in cases(scope) if next(mutation(case), None)]

        expect_refused = partial(expect_all_refused, mutation, at_launch=at_launch)

        @checks.per_case(f"request/{name}", basis, applicable, is_sample=True)
        def check(device: DeviceUnderTest, case: Case) -> None:
            for mode in device.proxy.modes:
                expect_refused(device.prepared(case), case, mode)

        MUTATIONS.append(expect_refused)
        return mutation

    return declare


def arguments_of(case: Case) -> Iterator[tuple[str, int, str, Shape, int]]:
    """Yields side, position, name, declared dimensions and size of each argument with a value."""
    model = case.model
    for side, indexes, arrays in (
        ("inputs", model.input_indexes, case.inputs),
        ("outputs", model.output_indexes, [expected.values for expected in case.outputs]),
    ):
        for position, (index, array) in enumerate(zip(indexes, arrays, strict=True)):
            if array is not None:
                dimensions = model.operands[index].dimensions
                yield side, position, f"{side[:-1]} {position}", dimensions, array.nbytes


def _remove(request: Wire, side: str, position: int) -> None:
    del getattr(request, side)[position]


def _missing_argument(case: Case, side: str) -> Iterator[Mutant]:
    for position in range(len(getattr(case, side))):
        edit = partial(_remove, side=side, position=position)
        yield Mutant(f"{side[:-1]} {position} removed", edit)


_request_mutation("remove-input", Basis.VTS, spots)(partial(_missing_argument, side="inputs"))
_request_mutation("remove-output", Basis.VTS, spots)(partial(_missing_argument, side="outputs"))


@_request_mutation("extra-argument", Basis.HAL, few)
def extra_argument(case: Case) -> Iterator[Mutant]:
    yield Mutant("an input too many", lambda request: request.inputs.add(has_no_value=True))
    yield Mutant("an output too many", lambda request: request.outputs.add(has_no_value=True))


@_request_mutation("location", Basis.HAL, few)
def wrong_location(case: Case) -> Iterator[Mutant]:
    for side, position, name, _, size in arguments_of(case):
        # The last offset wraps round to the pool's start if the end is summed in 32 bits.
        changes = [{"pool_index": 2}, {"offset": 2**31}, {"length": 2**31}]
        changes += [{"offset": 2**32 - max(size, 1)}, {"has_no_value": True}]
        for change in changes:
            yield Mutant(f"{change} on {name}", set_fields(side, position, **change))


@_request_mutation("pools", Basis.PROTOCOL, few)
def wrong_pools(case: Case) -> Iterator[Mutant]:
    yield Mutant("no pools", lambda request: request.ClearField("pools"))
    yield Mutant("a pool of no kind", lambda request: request.pools[-1].Clear())
    yield Mutant("an unknown pool id", lambda request: setattr(request.pools[-1], "pool_id", "?"))
    yield Mutant("a pool of one byte", lambda request: setattr(request.pools[-1], "data", b"\0"))


@_request_mutation("dimensions", Basis.HAL, few)
def wrong_dimensions(case: Case) -> Iterator[Mutant]:
    for side, position, name, declared, _ in arguments_of(case):
        if declared and all(declared):
            # Reversed extents and a trailing 1 keep the size, so only a real check sees them.
            for wrong in {(*declared, 1), (*declared[:-1], declared[-1] + 1), declared[::-1]}:
                if wrong != declared:
                    text = f"dimensions {list(wrong)} on {name}, which is {list(declared)}"
                    yield Mutant(text, set_fields(side, position, dimensions=wrong))


@_request_mutation("short-input", Basis.PROTOCOL, few, at_launch=False)
def short_input(case: Case) -> Iterator[Mutant]:
    for side, position, name, _, size in arguments_of(case):
        if side == "inputs" and size > 1:
            yield Mutant(f"{name} one byte short", set_fields(side, position, length=size - 1))
