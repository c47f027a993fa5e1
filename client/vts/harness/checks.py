"""How a version's suite declares its checks, and how they become tests."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from nnhal.client.cases import Case
from nnhal.client.vts.harness.corpus import simplest_first
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Basis
from nnhal.common.model.enums import Version
from nnhal.common.model.replies import Mode
from nnhal.hal_v1_0.proxy import Proxy

SUITES = (
    "basic",
    "execute",
    "dynamic-shape",
    "validation",
    "burst",
    "cache",
    "robustness",
    "fenced",
    "memory-domain",
    "deadline",
    "quantization-coupling",
    "random",
    "sweep",
)

# Stands for the case in the id of a test that chooses its case by asking the device.
ANY_ACCEPTED = "any-accepted"


class Target(NamedTuple):
    """The cases of one version, run through one interface."""

    interface: Version
    cases: Version

    def __str__(self) -> str:
        compat = "" if self.cases == self.interface else f" compat {self.cases}"
        return f"{self.interface}{compat}"


@dataclass(frozen=True)
class Scope:
    """The cases and settings from which a target's tests are made.

    `samples` has one case for each distinct signature, and `spots` one for each operation. `newer`
    has samples of later versions, and `pool` every case that the interface can express. Checks
    that need no case run only for the target that `is_first` for its interface. Tests that
    run once for each device belong to the targets of the run's newest interface, `is_newest`.
    `is_built_in` is false for the user's own cases.
    """

    target: Target
    proxy: type[Proxy]
    cases: Sequence[Case]
    samples: Sequence[Case]
    spots: Sequence[Case]
    newer: Sequence[Case]
    pool: Sequence[Case]
    is_first: bool
    exhaustive: bool
    seed: int
    is_newest: bool
    is_built_in: bool


@dataclass(frozen=True)
class Test:
    """One run of one check, usually on one case. Its id is INTERFACE/SUITE/CASE/...

    A test whose case is generated only when needed has `generate` in place of `case`. One that
    may reuse the model of another case names it in `follows`. `operation` is the only one in a
    case to be generated, if that is known beforehand.
    """

    __test__ = False  # Not a class of tests for pytest to collect.

    target: Target
    suite: str
    basis: Basis
    case_name: str | None
    name: str
    run: Callable[[DeviceUnderTest], None]
    case: Case | None = None
    generate: Callable[[], Case] | None = None
    follows: str | None = None
    operation: str | None = None
    check: str = ""  # The name under which its check is declared.

    @property
    def id(self) -> str:
        parts = (str(self.target.interface), self.suite, self.case_name, self.name)
        return "/".join(part for part in parts if part)


class Instance(NamedTuple):
    """What sets one test of a check apart from the others. The fields are those of Test."""

    case_name: str | None
    name: str
    run: Callable[[DeviceUnderTest], None]
    case: Case | None = None
    generate: Callable[[], Case] | None = None
    follows: str | None = None
    operation: str | None = None


class Declared(NamedTuple):
    """A check as its module declares it. docs/checks.md lists it as SUITE/NAME."""

    name: str
    basis: Basis
    instances: Callable[[Scope], Iterable[Instance]]


# Lists the ways to run a check. Each is the last part of a test id, and the check's extra
# arguments.
Ways: TypeAlias = Callable[[Scope, Any], Iterable[tuple[str, tuple[Any, ...]]]]
Family: TypeAlias = Callable[[Scope], Iterable[Instance]]
_Check = TypeVar("_Check", bound=Callable[..., None])


def one_way(scope: Scope, case: Case | None) -> Iterator[tuple[str, tuple[()]]]:
    yield "", ()


def each_mode(scope: Scope, case: Case | None) -> Iterator[tuple[str, tuple[Mode]]]:
    for mode in scope.proxy.modes:
        yield mode, (mode,)


def each_of(arguments: Mapping[str, object]) -> Ways:
    """Runs a check once with each value of `arguments`, under its key."""
    return lambda scope, case: ((name, (value,)) for name, value in arguments.items())


def each_name(names: Iterable[str]) -> Ways:
    """Runs a check once for each name, which is also its argument."""
    return each_of({name: name for name in names})


def spots(scope: Scope) -> Sequence[Case]:
    """Returns one case for each operation."""
    return scope.spots


def few(scope: Scope) -> Sequence[Case]:
    """Returns a few cases, for a rule that does not depend on the model's operations."""
    return scope.spots if scope.exhaustive else scope.spots[::8]


class Checks:
    """Collects one module's checks. A version's suite lists them, and later ones inherit them.

    `since` is for checks that only the later versions of a package have.
    """

    def __init__(self, suite: str, since: Version = Version.V1_0) -> None:
        self.suite = suite
        self.since = since
        self.declared: list[Declared] = []

    def tests(self, scope: Scope, withdrawn: Collection[str] = ()) -> Iterator[Test]:
        """Yields the tests of every check whose SUITE/NAME is not among `withdrawn`."""
        for check in self.declared if scope.target.interface >= self.since else ():
            if f"{self.suite}/{check.name}" in withdrawn:
                continue
            for instance in check.instances(scope):
                yield Test(scope.target, self.suite, check.basis, *instance, check=check.name)

    def family(self, name: str, basis: Basis) -> Callable[[Family], Family]:
        """Declares a function that lists its tests itself. `name` is no part of their ids."""

        def declare(make: Family) -> Family:
            self.declared.append(Declared(name, basis, make))
            return make

        return declare

    def once(self, name: str, basis: Basis, ways: Ways = one_way) -> Callable[[_Check], _Check]:
        """Declares `check(device, ...)`, run once for each interface."""
        return self.per_case(name, basis, lambda scope: [None] if scope.is_first else [], ways)

    def per_case(
        self,
        name: str,
        basis: Basis,
        cases: Callable[[Scope], Iterable[Case | None]],
        ways: Ways = one_way,
        is_sample: bool = False,
    ) -> Callable[[_Check], _Check]:
        """Declares `check(device, case, ...)`. A case that has no ways gets no test.

        A small device may decline all the `cases` of a check that `is_sample`. So one more test
        runs it, in all its ways, on the simplest case that the device accepts.
        """

        def ways_for(scope: Scope, case: Case) -> list[tuple[str, tuple[Any, ...]]]:
            alone = replace(scope, cases=[case], samples=[case], spots=[case], pool=[case])
            return list(ways(alone, case)) if case in cases(alone) else []

        def on_accepted(check: _Check, scope: Scope, device: DeviceUnderTest) -> None:
            case = device.first_accepted(
                c for c in simplest_first(scope.pool) if ways_for(scope, c)
            )
            for _, arguments in ways_for(scope, case):
                check(device, case, *arguments)

        def declare(check: _Check) -> _Check:
            @self.family(name, basis)
            def make(scope: Scope) -> Iterator[Instance]:
                for case in cases(scope):
                    for way, arguments in ways(scope, case):
                        run = partial(_call, check, (case, *arguments) if case else arguments)
                        full_name = "/".join(part for part in (name, way) if part)
                        yield Instance(case.name if case else None, full_name, run, case)
                is_due = scope.is_first and scope.is_newest and scope.is_built_in
                suitable = (c for c in scope.pool if not c.expect_failure and ways_for(scope, c))
                if is_sample and is_due and any(suitable):
                    yield Instance(ANY_ACCEPTED, name, partial(on_accepted, check, scope))

            return check

        return declare


def _call(
    check: Callable[..., None], arguments: tuple[object, ...], device: DeviceUnderTest
) -> None:
    check(device, *arguments)
