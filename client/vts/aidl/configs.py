"""Version 4's WithConfig methods, which are held to the checks of their namesakes, and hints."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial

from nnhal.client.cases import Case
from nnhal.client.vts.aidl.calls import CALLS, calls_of, proxy_of, through
from nnhal.client.vts.harness.checks import Checks, Scope, each_name, each_of, few, spots
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import expect_correct
from nnhal.client.vts.harness.outcomes import Basis, expect_status
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.v1_1.preference import only_known_preferences_are_accepted
from nnhal.client.vts.v1_2 import cache, dynamic_shape
from nnhal.client.vts.v1_3 import buffers, deadlines, fenced, validation
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.replies import Mode

_SUITES = ("execute", "dynamic-shape", "validation", "cache", "fenced", "memory-domain", "deadline")
CHECKS = tuple(Checks(suite, Version.AIDL4) for suite in _SUITES)
_execute, _dynamic, _validation, _cache, _fenced, _buffers, _deadline = CHECKS
_MODES = (Mode.SYNC, Mode.BURST, Mode.FENCED)
_Check = Callable[..., None]
_with_config = partial(through, with_config=True)


def _measure_of(case: Case) -> int:
    """Returns whether to ask for timing. Half of the cases do."""
    return zlib.crc32(case.name.encode(errors="replace")) % 2


def _sound(scope: Scope) -> list[Case]:
    return [case for case in scope.cases if not case.expect_failure]


@_execute.per_case("config", Basis.VTS, _sound)
@_with_config
def case_gives_its_outputs(device: DeviceUnderTest, case: Case) -> None:
    """Prepares with a config, and executes with one in each sync call: twice, if it is reusable."""
    for call in calls_of(device, fenced=False):
        if call.since is Version.AIDL4:
            with call.on(device.prepared(case)) as prepared:
                for _ in range(1 + call.reusable):
                    expect_correct(prepared.run(case, call.mode, _measure_of(case)))


@_dynamic.per_case("config", Basis.VTS, spots, is_sample=True)
@_with_config
def shapes_are_reported(device: DeviceUnderTest, case: Case) -> None:
    for mode in (Mode.SYNC, Mode.BURST, Mode.REUSABLE, Mode.REUSABLE):
        dynamic_shape.shapes_are_reported(device, case, mode, _measure_of(case))
    for mode in (Mode.SYNC, Mode.BURST) if case.outputs[0].values.nbytes > 1 else ():
        dynamic_shape.short_output_is_reported(device, case, mode, 1)


@_fenced.per_case("config", Basis.VTS, spots, is_sample=True)
@_with_config
def fenced_case_gives_its_outputs(device: DeviceUnderTest, case: Case) -> None:
    fenced.case_gives_its_outputs(device, case, _measure_of(case))


def _few_with_shapes(scope: Scope) -> Sequence[Case]:
    return [case for case in few(scope) if buffers.has_nonempty_outputs(case)]


_each_mode = each_of({mode.value: mode for mode in _MODES})
_buffers.per_case("config", Basis.VTS, _few_with_shapes, _each_mode, is_sample=True)(
    _with_config(buffers.case_runs_on_device_buffers)
)
_cache.per_case("config", Basis.VTS, few, is_sample=True)(
    _with_config(cache.cached_model_gives_the_same_answer)
)


def _preferences(device: DeviceUnderTest) -> None:
    only_known_preferences_are_accepted(device, probe(device).case())


def _deadlines(check: _Check, *mode: Mode) -> dict[str, _Check]:
    prefix = "/".join(mode) or "prepare"
    return {
        f"{prefix}/{name}": lambda device, name=name: check(device, name, *mode)
        for name in ("now", "short", "unlimited")
    }


def timed_checks(mode: Mode) -> dict[str, _Check]:
    """Returns the checks of deadlines and loop timeouts in one mode, by the ends of their ids."""
    loop = partial(deadlines.endless_loop_is_ended, mode=mode)
    return _deadlines(deadlines.execution_meets_or_misses, mode) | {f"{mode}/loop-timeout": loop}


WAITING_CHECKS: dict[str, _Check] = {
    "invalid-fence": fenced.bad_fence_is_refused,
    "held-back": fenced.execution_waits_for_every_fence,
    "chain": fenced.execution_waits_for_another,
    "failing-fence": fenced.failure_reaches_the_execution,
    "duration": fenced.duration_counts_from_the_last_fence,
}
_TIMED_CHECKS = _deadlines(deadlines.preparation_meets_or_misses)
for _mode in _MODES:
    _TIMED_CHECKS |= timed_checks(_mode)
_SETTINGS_CHECKS: dict[str, _Check] = {
    "preference": _preferences,
    "priority": validation.only_known_priorities_are_accepted,
}


@_validation.once("config", Basis.VTS, each_of(_SETTINGS_CHECKS))
@_fenced.once("config/waiting", Basis.HAL, each_of(WAITING_CHECKS))
@_deadline.once("config", Basis.VTS, each_of(_TIMED_CHECKS))
def older_check_holds_with_a_config(device: DeviceUnderTest, check: _Check) -> None:
    _with_config(check)(device)


_ABSENT = "org.nnhal.no_such_extension"
_HINT = 1 << 16 | 7
# Hints and prefixes that a device must ignore, and then those that it may refuse instead.
_IGNORED = {
    "unknown-extension": ([(_HINT, b"\xff" * 5), (_HINT + 1, b"")], [(_ABSENT, 1)]),
    "highest-prefix": ([(2**31 - 1, b"\0")], [(_ABSENT, 0x7FFF)]),
    "unlisted-prefix": ([(_HINT, b"\0")], []),
    "large-value": ([(_HINT, bytes(1 << 16))], [(_ABSENT, 1)]),
}
_BROKEN = {
    "repeated-token": ([(_HINT, b"\0"), (_HINT, b"\1")], [(_ABSENT, 1)]),
    "negative-token": ([(-_HINT, b"\0")], [(_ABSENT, 1)]),
    "repeated-prefix": ([(_HINT, b"\0")], [(_ABSENT, 1), (f"{_ABSENT}2", 1)]),
}


@_validation.once("hints", Basis.HAL, each_name(_IGNORED | _BROKEN))
def hints_change_no_result(device: DeviceUnderTest, name: str) -> None:
    made, (hints, prefixes) = probe(device), (_IGNORED | _BROKEN)[name]
    allowed = [ErrorStatus.NONE] + [ErrorStatus.INVALID_ARGUMENT] * (name in _BROKEN)
    what = f"with a hint of the kind {name}"
    proxy = proxy_of(device).with_options(with_config=True, hints=hints, prefixes=prefixes)
    with proxy.sent_model(made.model) as wire:
        preparation = proxy.prepare(wire)
    prepared = device.adopt(made.model, preparation)
    expect_status(f"{what}, prepareModelWithConfig", preparation, *allowed)
    if not preparation.status:
        prepared.verify(made.case())
    for call in (call for call in CALLS if call.since is Version.AIDL4):
        with call.on(made.prepared, hints=hints, prefixes=prefixes) as hinted:
            seen = hinted.run(made.case(), call.mode)
            expect_status(f"{what}, the execution", seen.result, *allowed)
            if not seen.result.status:
                expect_correct(seen)
