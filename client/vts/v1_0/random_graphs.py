"""Seeded operations, graphs, wiring patterns and layers, judged by what is computed locally."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from nnhal.client.cases import Case
from nnhal.client.cases.bounds import Unbounded
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.graphs import random_case, random_names
from nnhal.client.vts.graphs.accepted import Repertoire, stand_in_names
from nnhal.client.vts.graphs.graph import gains_from_bounds
from nnhal.client.vts.graphs.layers import layer_tests
from nnhal.client.vts.graphs.network import Written, with_bounds
from nnhal.client.vts.graphs.patterns import wiring_tests
from nnhal.client.vts.graphs.pruning import accepted_part
from nnhal.client.vts.graphs.steps import NothingFits
from nnhal.client.vts.harness.checks import Checks, Instance, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest, ask_support, why_declined
from nnhal.client.vts.harness.outcomes import (
    Basis,
    Skipped,
    Unsupported,
    WrongValues,
    expect_status,
    held_to,
)
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.graph import Model
from nnhal.common.model.replies import Mode, Supported
from nnhal.hal_v1_0.proxy import Proxy

checks = Checks("random")
_REPERTOIRES: WeakKeyDictionary[DeviceUnderTest, Repertoire] = WeakKeyDictionary()


def mode_of(scope: Scope, name: str) -> Mode:
    """Returns the one mode in which a generated case runs."""
    modes = scope.proxy.modes
    return modes[zlib.crc32(name.encode()) % len(modes)]


def repertoire_of(device: DeviceUnderTest) -> Repertoire:
    if device not in _REPERTOIRES:
        _REPERTOIRES[device] = Repertoire(device.version, partial(_accepts, device.proxy))
    return _REPERTOIRES[device]


def draft_for(device: DeviceUnderTest, written: Written, seed: int) -> Case:
    """Returns the graph in the first of its kinds in which the device has its operations."""
    return written.draft(repertoire_of(device).kind_for(written.choice, written.operations), seed)


@checks.family("", Basis.VTS)
def _random_tests(scope: Scope) -> Iterator[Instance]:
    version = scope.target.cases
    stand_ins = dict(stand_in_names(version, scope.exhaustive)) if scope.is_newest else {}
    for name in random_names(version, scope.exhaustive):
        generate = partial(random_case, name, scope.seed)
        yield Instance(name, mode_of(scope, name), partial(_random, scope, name), None, generate)
        if other := stand_ins.get(name):
            run = partial(_stand_in, scope, name, other)
            yield Instance(other, mode_of(scope, other), run, follows=name)


@checks.family("wiring", Basis.ARITHMETIC)
def _wiring_tests(scope: Scope) -> Iterator[Instance]:
    for written in wiring_tests(scope.target.cases, scope.exhaustive) if scope.is_newest else ():
        yield _instance(scope, written)


@checks.family("layer", Basis.ARITHMETIC)
def _layer_tests(scope: Scope) -> Iterator[Instance]:
    for written in layer_tests(scope.target.cases, scope.exhaustive) if scope.is_newest else ():
        yield _instance(scope, written)


def _instance(scope: Scope, written: Written) -> Instance:
    name, generate = written.choice.name, partial(written.case, scope.seed)
    return Instance(name, plainest_mode(scope), partial(_written, scope, written), None, generate)


def plainest_mode(scope: Scope) -> Mode:
    """Returns the mode that costs least, for a test of what a device makes of a model."""
    return Mode.SYNC if Mode.SYNC in scope.proxy.modes else Mode.ASYNC


def _random(scope: Scope, name: str, device: DeviceUnderTest) -> None:
    _check_tiers(scope, device, random_case(name, scope.seed))


def _stand_in(scope: Scope, original: str, name: str, device: DeviceUnderTest) -> None:
    """Runs the `original` graph if the device accepts it, or else one that is drawn for it."""
    case = random_case(original, scope.seed)
    if _accepts(device.proxy, device.model_of(case)):
        device.prepared(case).verify(case, mode_of(scope, name))
        return
    try:
        case = repertoire_of(device).stand_in(original, name, scope.seed)
    except NothingFits as reason:
        raise Unsupported(str(reason)) from None
    _check_tiers(scope, device, case)


def _written(scope: Scope, written: Written, device: DeviceUnderTest) -> None:
    """If the device declines part of the graph, the rest can still fail the test."""
    draft = draft_for(device, written, scope.seed)
    try:
        _check_bounds(scope, device, draft)
    except Unsupported:
        if len(draft.model.output_indexes) > 1:
            supported = _supported(device.proxy, draft.model).operations
            if part := accepted_part(draft, supported):
                _check_bounds(scope, device, part)
        raise


def _check_bounds(scope: Scope, device: DeviceUnderTest, draft: Case) -> None:
    prepared = device.prepared(draft)
    try:
        case = with_bounds(draft)
    except Unbounded as reason:
        raise Skipped(str(reason)) from None
    prepared.verify(case, plainest_mode(scope))


def _check_tiers(scope: Scope, device: DeviceUnderTest, case: Case) -> None:
    """Holds the outputs to Android's tiers, and once for each device to derived bounds as well."""
    outputs = device.prepared(case).verify(case, mode_of(scope, case.name))
    if scope.is_newest and gains_from_bounds(case):
        with suppress(Unbounded):
            bounded = with_bounds(case)
            if fault := mismatch(bounded, outputs):
                raise WrongValues(fault, Basis.ARITHMETIC, bounded, outputs)


@held_to(Basis.VTS)
def _supported(proxy: Proxy, model: Model) -> Supported:
    supported = ask_support(proxy, model)
    expect_status("getSupportedOperations", supported, ErrorStatus.NONE)
    return supported


def _accepts(proxy: Proxy, model: Model) -> bool:
    return not why_declined(model, _supported(proxy, model))
