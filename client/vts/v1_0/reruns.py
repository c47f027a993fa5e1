"""State: an execution depends on its own model and request, and on none that came before."""

from collections.abc import Iterator, Sequence
from functools import partial

from nnhal.client.cases import Case
from nnhal.client.vts.graphs.kinds import Kind, definition
from nnhal.client.vts.graphs.network import Written, with_bounds
from nnhal.client.vts.graphs.recipes import LEFT_OUT
from nnhal.client.vts.graphs.reruns import Rerun, rerun_tests
from nnhal.client.vts.graphs.stored_reruns import stored_reruns
from nnhal.client.vts.graphs.twins import near_twins, twin_tests
from nnhal.client.vts.harness.checks import Checks, Instance, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import expect_correct
from nnhal.client.vts.harness.outcomes import Basis, Failed, Skipped, Unsupported
from nnhal.client.vts.v1_0.random_graphs import draft_for, mode_of, plainest_mode, repertoire_of
from nnhal.common.model.replies import Mode

checks = Checks("random")
_DRAWS = 6


@checks.family("rerun", Basis.VTS)
def _tests(scope: Scope) -> Iterator[Instance]:
    if not scope.is_newest:
        return
    version = scope.target.cases
    for rerun in rerun_tests(version, scope.exhaustive):
        name, kind = rerun.choice.name, next(iter(rerun.choice.kinds))
        # What a mode keeps does not depend on the operation, so a few take turns in the modes.
        mode = mode_of(scope, name) if rerun.op.name.endswith("_2D") else plainest_mode(scope)
        run = partial(_drawn, scope, rerun, mode)
        yield Instance(name, mode, run, None, partial(_first, rerun, kind, scope.seed))
    for written in twin_tests(version, scope.exhaustive):
        mode = mode_of(scope, written.choice.name)
        run, generate = partial(_twins, scope, written, mode), partial(written.case, scope.seed)
        yield Instance(written.choice.name, mode, run, None, generate)
    for op in map(definition, LEFT_OUT):
        if op.code.since == version:
            name = f"{version.name}_{op.name}_rerun".lower()
            mode = mode_of(scope, name)
            run, generate = partial(_stored, scope, op.name, mode), partial(_any, scope, op.name)
            yield Instance(name, mode, run, None, generate)


def _first(rerun: Rerun, kind: Kind, seed: int) -> Case:
    return rerun.cases(kind, seed)[0]


def _any(scope: Scope, name: str) -> Case:
    for cases in stored_reruns(name, scope.target.interface, scope.cases):
        return cases[0]
    raise _no_series(name)


def _no_series(name: str) -> Skipped:
    return Skipped(f"no two cases of {name} fit one model")


def _drawn(scope: Scope, rerun: Rerun, mode: Mode, device: DeviceUnderTest) -> None:
    """Draws again if the device declines the form that was drawn, but takes the operation."""
    repertoire = repertoire_of(device)
    kind = repertoire.kind_for(rerun.choice, [rerun.op.name])
    for draw in range(_DRAWS):
        try:
            _run_in_order(device, rerun.cases(kind, scope.seed, draw), mode)
            break
        except Unsupported:
            if draw == _DRAWS - 1 or not repertoire.has(rerun.op, kind):
                raise


def _twins(scope: Scope, written: Written, mode: Mode, device: DeviceUnderTest) -> None:
    cases = list(map(with_bounds, near_twins(draft_for(device, written, scope.seed))))
    _run_in_order(device, [*cases, cases[0]], mode)


def _stored(scope: Scope, name: str, mode: Mode, device: DeviceUnderTest) -> None:
    """Runs each series that the device takes. One is enough for the test to count."""
    declined, ran = [], False
    for cases in stored_reruns(name, device.version, scope.cases):
        try:
            _run_in_order(device, cases, mode)
            ran = True
        except Unsupported as reason:
            declined.append(reason)
    if not ran:
        raise declined[0] if declined else _no_series(name)


def _run_in_order(device: DeviceUnderTest, cases: Sequence[Case], mode: Mode) -> None:
    """Prepares every model first, so that all are alive during each execution."""
    device.case = cases[0]
    live = {model: device.prepare(model) for model in dict.fromkeys(c.model for c in cases)}
    for number, case in enumerate(cases, 1):
        device.case = case
        seen = live[case.model].run(case, mode)
        try:
            expect_correct(seen)
        except Failed as failure:
            place = f"execution {number} of {len(cases)}"
            if len(live) > 1:
                place += f", on model {list(live).index(case.model) + 1} of {len(live)}"
            failure.args = (f"in {place}: {failure}",)
            raise
