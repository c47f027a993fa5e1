"""What a compilation cache must remember of a graph: its outputs' order, and its own weights."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from nnhal.client.cases import Case
from nnhal.client.vts.graphs.network import Written, with_bounds
from nnhal.client.vts.graphs.patterns import wiring_tests
from nnhal.client.vts.graphs.twins import near_twins, twin_tests
from nnhal.client.vts.harness.checks import Checks, Instance, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Basis, Unsupported
from nnhal.client.vts.v1_0.random_graphs import draft_for
from nnhal.client.vts.v1_2.cache import usable_cache
from nnhal.common.model.enums import Version

checks, cache_checks = Checks("random"), Checks("cache")
_OUT_OF_ORDER = "_out_of_order_"
_CACHED = (_OUT_OF_ORDER, "_weights_shared_by_conv_", "_dead_code_around_add_")


@checks.family("cached", Basis.ARITHMETIC)
def _tests(scope: Scope) -> Iterator[Instance]:
    if not scope.is_newest:
        return
    for written in wiring_tests(scope.target.cases, scope.exhaustive):
        if any(part in written.choice.name for part in _CACHED):
            yield _instance(scope, written, lambda draft: [draft])
    for written in twin_tests(scope.target.cases, scope.exhaustive):
        yield _instance(scope, written, lambda draft: near_twins(draft)[:2])


def _instance(scope: Scope, written: Written, drafts: Callable[[Case], list[Case]]) -> Instance:
    def run(device: DeviceUnderTest) -> None:
        _verify_cached(device, drafts(draft_for(device, written, scope.seed)))

    return Instance(written.choice.name, "cached", run, None, partial(written.case, scope.seed))


@cache_checks.once("save-and-load/out-of-order", Basis.ARITHMETIC)
def cached_model_keeps_its_order(device: DeviceUnderTest) -> None:
    """Caches the first model with inputs and outputs out of order that the device accepts."""
    every = [w for w in wiring_tests(Version.V1_0, False) if _OUT_OF_ORDER in w.choice.name]
    for written in every:
        draft = draft_for(device, written, 0)
        with suppress(Unsupported):
            device.prepared(draft)
            break
    _verify_cached(device, [draft])


def _verify_cached(device: DeviceUnderTest, drafts: Sequence[Case]) -> None:
    """Saves and loads every model, each under its own token, before it executes any."""
    # A token stands for one model, and the seed and the device's kind change the model.
    tokens = [hashlib.sha256(repr(_contents(draft)).encode()).digest() for draft in drafts]
    loaded = [usable_cache(device, *pair)[2] for pair in zip(drafts, tokens, strict=True)]
    for draft, prepared in zip(drafts, loaded, strict=True):
        prepared.verify(with_bounds(draft))


def _contents(draft: Case) -> object:
    return draft.name, draft.model, [operand.value for operand in draft.model.operands]
