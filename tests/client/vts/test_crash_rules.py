"""Which tests are skipped after crashes, and how a flake is told from a steady failure."""

from dataclasses import replace

import pytest

from nnhal.client.vts.harness.checks import Target, Test
from nnhal.client.vts.harness.crashes import Crashes
from nnhal.client.vts.harness.flakes import Repeats
from nnhal.client.vts.harness.outcomes import Basis, Outcome
from nnhal.client.vts.harness.results import Kind, Result
from nnhal.common import Version
from tests.client.vts.test_running import OPERATIONS, case_of


def one(operation, number=0, mode="sync"):
    case, target = case_of(operation, number), Target(Version.V1_2, Version.V1_0)
    return Test(target, "execute", Basis.VTS, case.name, mode, print, case)


def after(crashed, passed=()):
    crashes = Crashes()
    for test in passed:
        crashes.record(Result(test, Outcome.PASSED))
    for test in crashed:
        crashes.record(Result(test, Outcome.FAILED, kind=Kind.CRASH))
    return crashes


def test_only_tests_with_all_that_three_crashes_share_are_skipped():
    assert not after([one("relu", n) for n in range(2)]).skipped(one("relu", 9))
    crashes = after([one("relu", n) for n in range(3)])
    assert "3 tests with mode sync, operation RELU," in crashes.skipped(one("relu", 9)).message
    assert not crashes.skipped(one("relu", 9, "burst"))
    assert not crashes.skipped(one("tanh"))


def test_an_operation_that_has_also_passed_takes_more_crashes():
    crashed, passed = [one("relu", n) for n in range(12)], [one("relu", 50)]
    assert not after(crashed[:-1], passed).skipped(one("relu", 99))
    assert after(crashed, passed).skipped(one("relu", 99))


def test_a_pass_that_executes_nothing_does_not_speak_for_an_operation():
    crashed = [one("relu", 0), *(replace(one("relu", n), suite="robustness") for n in (1, 2))]
    assert after(crashed, [replace(one("relu", 3), suite="cache")]).skipped(one("relu", 9))


def test_a_mode_is_blamed_only_if_it_crashes_on_unrelated_models_and_never_passed():
    *crashed, other = (one(name, mode="burst") for name in OPERATIONS)
    assert after(crashed).skipped(other)
    assert not after(crashed).skipped(one("tanh"))
    assert not after(crashed[:-1]).skipped(other)
    assert not after(crashed, [other]).skipped(other)


def test_a_device_that_has_executed_nothing_is_spared_the_other_suites_too():
    suites = ("execute", "dynamic-shape", "random", "sweep", "fenced")
    *crashed, other = map(lambda name, suite: replace(one(name), suite=suite), OPERATIONS, suites)
    assert after(crashed, [replace(other, suite="robustness")]).skipped(other)
    assert not after(crashed, [one("relu", 9)]).skipped(other)


@pytest.mark.parametrize(
    ("repeats", "script", "kind", "rate"),
    [
        (Repeats(), ".", None, None),
        (Repeats(), "www", Kind.WRONG, None),
        (Repeats(retries=0), "w", Kind.WRONG, None),
        (Repeats(), "ww." + "." * 16 + "w", Kind.FLAKY, (3, 20, Kind.WRONG)),
        (Repeats(3, 0), ".w.", Kind.FLAKY, (1, 3, Kind.WRONG)),
        (Repeats(), "h", Kind.HANG, None),
        (Repeats(), "cc", Kind.CRASH, None),
        (Repeats(), "c..c", Kind.FLAKY, (2, 4, Kind.CRASH)),
    ],
)
def test_a_test_runs_as_often_as_it_takes_to_tell(repeats, script, kind, rate):
    test, kinds = one("relu"), {each[0]: each for each in Kind}
    attempts = iter(
        Result(test, Outcome.FAILED if letter in kinds else Outcome.PASSED, kind=kinds.get(letter))
        for letter in script
    )
    result = repeats.run(attempts.__next__)
    assert (result.kind, result.rate, result.fails_run) == (kind, rate, kind is not None)
    assert not list(attempts)
