"""Which reruns there are: for each operation, the ways in which its executions can differ."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nnhal.client.cases import Case
from nnhal.client.vts.graphs.catalog import drawable, main_type
from nnhal.client.vts.graphs.kinds import (
    KINDS,
    Choice,
    Kind,
    any_kind,
    choices,
    float_and_quantized,
)
from nnhal.client.vts.graphs.series import Series, is_parameter, is_weight
from nnhal.client.vts.graphs.steps import (
    persist,
)
from nnhal.common.model.enums import Version
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Form

_ATTEMPTS = 200
# A parameter that marks each of the less usual forms, and the name of that form's test.
_ALTERNATIVES = {"padding_left": "paddings", "width_scale": "scales"}


@dataclass(frozen=True)
class Rerun:
    """A test that executes an operation, in one of its `forms`, several times.

    `way` names what changes between the executions, and is a method of Series.
    """

    choice: Choice
    op: type[Op]
    way: str
    forms: Sequence[Form]

    def cases(self, kind: Kind, seed: int, draw: int = 0) -> list[Case]:
        """Returns the executions in order. Those of twins have two models, and others one.

        Each `draw` has other shapes and parameters.
        """
        seeds = (f"{seed}/{self.choice.name}/{draw}/{number}" for number in itertools.count())

        def attempt() -> list[Case]:
            series = Series(self.choice, self.op, self.way, self.forms, kind, next(seeds))
            cases: list[Case] = getattr(series, self.way)()
            return cases

        return persist(self.choice.name, attempt, _ATTEMPTS)


def rerun_tests(version: Version, exhaustive: bool) -> Iterator[Rerun]:
    """Yields the ways to rerun each operation, in the kinds for which they need this version."""
    for op in drawable():
        own = main_type(op.variants()[0])
        kinds = [kind for kind in KINDS if kind.variants(op)] or [Kind("bool8", own)]
        firsts = {kind: first for kind in kinds if (first := kind.version([op.name]))}
        params = [param for form in op.inputs for param in form.params]
        # A quantized layer folds its zeroPoints into the weights, in code of its own.
        groups = (
            float_and_quantized
            if any(p.name == "bias" and p.is_tensor for p in params)
            else any_kind
        )
        ways = ["weights", "twins"] if any(map(is_weight, params)) else ["inputs"]
        for way in [*ways, "sizes"]:
            stem = f"{op.name.lower()}_rerun_{way}"
            for choice in choices(stem, firsts, groups, version, exhaustive):
                yield Rerun(choice, op, way, op.inputs)
        since = {kind: max(first, version) for kind, first in firsts.items()}
        for way, form in _forms_with_parameters(op, version).items():
            stem = f"{op.name.lower()}_rerun_{way}"
            for choice in choices(stem, since, any_kind, version, exhaustive):
                yield Rerun(choice, op, "parameters", [form])


def _forms_with_parameters(op: type[Op], version: Version) -> dict[str, Form]:
    """Returns the longest forms that the version adds, each under the name of its test."""
    forms = {}
    # LSH_PROJECTION's one parameter decides which operands it has.
    for form in () if op.name == "LSH_PROJECTION" else op.inputs:
        if max(form.since, op.code.since) == version and any(map(is_parameter, form.params)):
            ways = (_ALTERNATIVES[p.name] for p in form.params if p.name in _ALTERNATIVES)
            way = next(ways, "parameters")
            # Optional parameters that came later are tried in the usual form only.
            if way == "parameters" or way in forms or not form.shorter:
                forms[way] = form
    return forms
