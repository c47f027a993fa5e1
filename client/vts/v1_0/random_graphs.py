"""Seeded random operations and graphs, judged by the local reference."""

import shlex
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nnhal.client.cases import Case, save_cases
from nnhal.client.vts.graphs import random_case, random_names, shrink
from nnhal.client.vts.harness.checks import Checks, Instance, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Basis, Failed, Verdict
from nnhal.common.model.replies import Mode
from nnhal.common.support.errors import BadFile

checks = Checks("random")
_SHRINK_BUDGET = 80


@checks.family("", Basis.VTS)
def _tests(scope: Scope) -> Iterator[Instance]:
    modes = scope.proxy.modes
    for name in random_names(scope.target.cases, scope.exhaustive):
        mode = modes[zlib.crc32(name.encode()) % len(modes)]
        yield Instance(name, mode, partial(_check, scope, name, mode))


def _check(scope: Scope, name: str, mode: Mode, device: DeviceUnderTest) -> None:
    case = random_case(name, scope.seed)
    try:
        device.prepared(case).verify(case, mode)
    except Failed as failure:
        raise Failed(
            f"{failure}; {_save_shrunk(scope, device, case, mode)}", failure.basis
        ) from None


def _save_shrunk(scope: Scope, device: DeviceUnderTest, case: Case, mode: Mode) -> str:
    def fails(smaller: Case) -> bool:
        try:
            device.prepared(smaller).verify(smaller, mode)
        except Verdict as verdict:
            return isinstance(verdict, Failed)
        return False

    name = f"{case.name}_seed{scope.seed}_via_{device.version.name.lower()}"
    small = replace(shrink(case, fails, _SHRINK_BUDGET), name=name)
    path = scope.failures_folder / f"{name}.jsonl"
    kinds = ", ".join(dict.fromkeys(operation.type.name for operation in small.model.operations))
    try:
        save_cases(path, [small])
    except BadFile as error:
        return f"shrunk to {kinds}, but {error}"
    return f"shrunk to {kinds}; replay it with --suite execute --cases {shlex.quote(str(path))}"
