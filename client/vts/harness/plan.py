"""Which tests a run has."""

import importlib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from nnhal.client.library.connection import Connection, proxy_class
from nnhal.client.vts.harness.checks import SUITES, Checks, Scope, Target, Test
from nnhal.client.vts.harness.contents import case_of, contents_of, parse_operations, parse_types
from nnhal.client.vts.harness.corpus import Corpus, of_version
from nnhal.client.vts.harness.workers import forked_map
from nnhal.common.model.enums import Version
from nnhal.common.support.errors import BadInput
from nnhal.hal_v1_0.proxy import Proxy
from nnhal.server.versions import packages_up_to, versions_up_to

Thin: TypeAlias = Callable[[Sequence[Test], Proxy], list[int]]


@dataclass(frozen=True)
class Selection:
    """The choices that decide a run's tests. `shard` is (K, N), with K from 1.

    A test must have one of `operations` in its model, one of `types`, and its id among `ids`.
    `thin` returns the positions of the tests that --quick keeps, before `operations` and `types`.
    """

    version: Version | None = None
    compat: Version | None = None
    cases: Sequence[Path] = ()
    suites: Sequence[str] = ()
    only: re.Pattern[str] | None = None
    shard: tuple[int, int] | None = None
    exhaustive: bool = False
    seed: int = 0
    operations: Sequence[str] = ()
    types: Sequence[str] = ()
    ids: Collection[str] | None = None
    thin: Thin | None = None

    def __post_init__(self) -> None:
        if self.version and self.compat and self.compat > self.version:
            raise BadInput(
                f"--compat {self.compat} is newer than --version {self.version}, "
                "and an interface cannot carry a later version's cases"
            )


def parse_only(text: str | None) -> re.Pattern[str] | None:
    try:
        return None if text is None else re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise BadInput(f"--only {text!r} is not a regular expression: {error}") from None


def parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BadInput(f"--shard is {text!r}, must be K/N with K from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])


def targets_of(selection: Selection, connection: Connection) -> list[Target]:
    """Raises BadInput if the device lacks a version that is asked for.

    An AIDL device has one interface, so that runs the cases of every version unless one is chosen.
    """
    version, newest = selection.version, max(connection.proxies)
    if version or (selection.compat or newest) > newest:
        connection.proxy(version or selection.compat)
    if version and version not in connection.proxies:
        raise BadInput(
            f"the device at {connection.link.target} is {newest}, and is tested only as that; "
            f"--compat {version} runs the cases of {version} on it"
        )
    if version and (selection.compat or not version.aidl):
        return [Target(version, selection.compat or version)]
    return [
        Target(interface, cases)
        for interface in ([version] if version else connection.proxies)
        for cases in [interface, *versions_up_to(interface)[:-1]]
        if selection.compat in (None, cases)
    ]


def left_out(selection: Selection, targets: Sequence[Target], corpus: Corpus) -> list[str]:
    """A line for each version whose given cases no target runs, lest they be taken as passed."""
    wanted = {target.cases for target in targets}
    counts = Counter(case.version for case in corpus.cases if case.version not in wanted)
    return [
        f"{count} of the given cases are of HAL {version}, and are not run; "
        f"--version {version} runs them on a device that has it"
        for version, count in sorted(counts.items())
        if selection.cases
    ]


def all_tests(selection: Selection, targets: Sequence[Target], corpus: Corpus) -> list[Test]:
    """The tests of every suite that is chosen, before --only and --shard."""
    # These two suites make cases of their own, which --cases replaces.
    suites = selection.suites or [
        s for s in SUITES if s not in ("random", "sweep") or not selection.cases
    ]
    wanted = {target.cases for target in targets}
    if selection.cases and not any(case.version in wanted for case in corpus.cases):
        versions = " or ".join(map(str, sorted(wanted)))
        raise BadInput(
            "; ".join([f"no case has version {versions}", *left_out(selection, targets, corpus)])
        )
    tests = []
    newest = max(target.interface for target in targets)
    for _, group in itertools.groupby(targets, key=lambda target: target.interface):
        for number, target in enumerate(group):
            scope = _scope(selection, target, corpus, number == 0, target.interface == newest)
            for suite in (suite for suite in SUITES if suite in suites):
                tests += _by_case(list(_suite_tests(scope, suite)))
    return tests


def chosen_tests(selection: Selection, tests: Sequence[Test]) -> list[Test]:
    """Applies --only and --failed-from. Raises BadInput if none is left."""
    only, ids = selection.only, selection.ids
    chosen = [test for test in tests if only is None or only.search(test.id)]
    if not chosen:
        pattern = f"--only {only.pattern}" if only else "the selection"
        example = f"; ids look like {tests[-1].id}" if tests else " on this device"
        raise BadInput(f"{pattern} matches no test{example}")
    if ids is not None and not (chosen := [test for test in chosen if test.id in ids]):
        raise BadInput(
            f"the selection has none of the tests that failed, such as {min(ids)}; "
            "give --failed-from the flags of the run that wrote the report"
        )
    return chosen


def narrowed(selection: Selection, tests: list[Test], jobs: int) -> list[Test]:
    """Applies --op, --type and --shard. Raises BadInput if no test is left."""
    if selection.operations or selection.types:
        tests = _having(selection, tests, jobs)
    if not selection.shard:
        return tests
    number, count = selection.shard
    # A case's tests stay together, since they share a prepared model.
    groups = [list(group) for _, group in itertools.groupby(tests, key=group_of)]
    if number > len(groups):
        raise BadInput(f"shard {number}/{count} has no test; there are {len(groups)} groups")
    return [test for group in groups[number - 1 :: count] for test in group]


def _having(selection: Selection, tests: Sequence[Test], jobs: int) -> list[Test]:
    """Returns the tests whose model has one of the chosen operations, and one of the types."""
    found = {test.case_name: test.case for test in tests if test.case}
    contents = {name: contents_of(case) for name, case in found.items()}
    operations = parse_operations(
        selection.operations, {name for each in contents.values() for name in each.operations}
    )
    types = parse_types(selection.types, {n for each in contents.values() for n in each.types})
    possible = (t for t in tests if not operations or t.operation in (None, *operations))
    lazy = list({test.case_name: test for test in possible if test.generate}.values())
    generated = forked_map(lambda at: contents_of(case_of(lazy[at])), len(lazy), jobs)
    contents |= {test.case_name: each for test, each in zip(lazy, generated, strict=True)}
    names = {
        name
        for name, each in contents.items()
        if (operations & each.operations or not operations) and (types & each.types or not types)
    }
    if not names:
        wanted = " with ".join(" or ".join(sorted(each)) for each in (operations, types) if each)
        raise BadInput(f"no test of the selection has {wanted} in its model")
    return [test for test in tests if test.case_name in names or test.follows in names]


def group_of(test: Test) -> tuple[Target, str, str]:
    return test.target, test.suite, test.case_name or test.name


def _scope(
    selection: Selection, target: Target, corpus: Corpus, is_first: bool, is_newest: bool
) -> Scope:
    return Scope(
        target,
        proxy_class(target.interface),
        of_version(corpus.cases, target.cases),
        of_version(corpus.samples, target.cases),
        of_version(corpus.spots, target.cases),
        [case for case in corpus.samples if case.version > target.interface],
        [case for case in corpus.cases if case.version <= target.interface],
        is_first,
        selection.exhaustive,
        selection.seed,
        is_newest,
        not selection.cases,
    )


def _suite_tests(scope: Scope, suite: str) -> Iterator[Test]:
    modules = [
        importlib.import_module(f"nnhal.client.vts.{version.package}")
        for version in packages_up_to(scope.target.interface)
    ]
    # The checks of what a later version no longer has.
    withdrawn = {name for module in modules for name in getattr(module, "WITHDRAWN", ())}
    for module in modules:
        declared: Sequence[Checks] = module.CHECKS
        for checks in declared:
            if checks.suite == suite:
                yield from checks.tests(scope, withdrawn)


def _by_case(tests: list[Test]) -> list[Test]:
    order = {name: at for at, name in enumerate(dict.fromkeys(t.case_name for t in tests))}
    return sorted(tests, key=lambda test: order[test.case_name])
