"""The cases of a run: loading them, checking them, and choosing samples among them."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

from nnhal.client.cases import Case, load_cases
from nnhal.client.library.connection import proxy_class
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.tensor import full_shape
from nnhal.common.support.errors import BadFile
from nnhal.common.validation.models import validate_signatures
from nnhal.common.validation.simplify import without_default_inputs
from nnhal.server.versions import installed_versions

BUILT_IN = Path(__file__).parents[1] / "cases"


class Corpus:
    """The cases of the installed versions. `faults` has a line for each that is not a fair test.

    Those are left out, so that one bad model among thousands does not cost the whole run.
    """

    def __init__(self, paths: Sequence[Path], exhaustive: bool) -> None:
        self.faults: list[str] = []
        self.cases: list[Case] = []
        self._exhaustive = exhaustive
        for case in load_cases(*(paths or [BUILT_IN])):
            if case.version not in installed_versions():
                continue
            # The project's own tests check the built-in cases, so that no run need wait for it.
            if paths and (fault := _why_unfair(case)):
                self.faults.append(f"{case.source}: {case.name}: {fault}")
            else:
                self.cases.append(case)
        if self.faults and not self.cases:
            raise BadFile(self.faults[0])

    @functools.cached_property
    def samples(self) -> list[Case]:
        """A case for each distinct signature, or all of them in an exhaustive run."""
        return self._cover(_signatures)

    @functools.cached_property
    def spots(self) -> list[Case]:
        """A case for each operation, type and lifetime, or all in an exhaustive run."""
        return self._cover(_operations_and_types)

    def _cover(self, features_of: Callable[[Case], Iterable[Hashable]]) -> list[Case]:
        sound = [case for case in self.cases if not case.expect_failure]
        if self._exhaustive:
            return sound
        seen: set[Hashable] = set()
        chosen = set()
        for case in simplest_first(sound):
            if not seen.issuperset(features := set(features_of(case))):
                seen |= features
                chosen.add(case)
        return [case for case in sound if case in chosen]


def of_version(cases: Iterable[Case], version: Version) -> list[Case]:
    return [case for case in cases if case.version == version]


def simplest_first(cases: Iterable[Case]) -> list[Case]:
    """Returns the cases that must succeed, with those that most devices accept first."""
    return sorted((case for case in cases if not case.expect_failure), key=_simplicity)


def _simplicity(case: Case) -> tuple[object, ...]:
    model = case.model
    size = sum(len(o.value or b"") for o in model.operands)
    size += sum(values.nbytes for values in case.inputs if values is not None)
    # Devices may decline unknown shapes, so such cases make poor samples.
    is_dynamic = any(
        0 in operand.dimensions or (operand.type.is_tensor and not operand.dimensions)
        for operand in model.operands
    )
    return case.version, len(model.operations), is_dynamic, size > 1 << 16, case.name


def _signatures(case: Case) -> Iterable[Hashable]:
    operands = case.model.operands
    for operation in case.model.operations:
        types = tuple(operands[index].type for index in (*operation.inputs, *operation.outputs))
        yield operation.type, len(operation.inputs), types


def _operations_and_types(case: Case) -> Iterable[Hashable]:
    yield from (("operation", operation.type) for operation in case.model.operations)
    # Some checks need a type, a temporary, or a constant in a pool.
    for operand in case.model.operands:
        yield from ((case.version, operand.type.name), (case.version, operand.lifetime.name))


def _why_unfair(case: Case) -> str | None:
    """What makes a case the fault of its author rather than of any device."""
    try:
        proxy_class(case.version).codec.write_model(case.model)
    except (ValueError, InvalidModel) as error:
        return f"HAL {case.version} cannot carry the model: {error}"
    if not case.outputs:
        return "the model needs at least one output"
    if case.expect_failure:
        return None
    try:
        valid = validate_signatures(case.model)
        if valid.version > case.version:
            valid = validate_signatures(without_default_inputs(valid))
    except InvalidModel as error:
        return str(error)
    # Android's validator misses some gates, so a label from it may be too old for that reason.
    if valid.version > case.version and not valid.need.is_gate:
        return f"version is {case.version}, but {valid.need.feature} needs HAL {valid.version}"
    if not proxy_class(case.version).reports_shapes:
        for position, expected in enumerate(case.outputs):
            if full_shape(expected.shape) is None:
                return (
                    f"output {position} needs dataDimensions, as HAL {case.version} has no shapes"
                )
    return None
