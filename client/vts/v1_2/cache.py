"""Compilation caching, and what a device does with a cache that has been tampered with."""

import hashlib
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np

from nnhal.client.builder import ModelBuilder, Spec
from nnhal.client.cases import Case, Expected
from nnhal.client.vts.harness.checks import Checks, Scope, each_of
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.outcomes import (
    REFUSALS,
    Basis,
    Unsupported,
    expect,
    expect_status,
    held_to,
)
from nnhal.client.vts.v1_0.robustness import expect_same
from nnhal.client.vts.v1_2.proxy import proxy_of
from nnhal.common.model.enums import ErrorStatus, ExecutionPreference, Version
from nnhal.common.model.graph import Array
from nnhal.common.model.replies import CompilationCache, Mode, Preparation
from nnhal.hal_v1_0.stubs.types_pb2 import Memory
from nnhal.hal_v1_0.transport.pools import SentPools, write_pool

checks = Checks("cache")
_SEEDS, _RACE_ROUNDS, _CHAIN = 10, 100, 10


def _largest(scope: Scope) -> list[Case]:
    """Returns the float32 case and the quant8 case that have the most bytes of constants."""
    chosen: dict[str, Case] = {}
    for case in sorted(
        scope.pool, key=lambda c: sum(len(o.value or b"") for o in c.model.operands)
    ):
        if not case.expect_failure and not case.model.relaxed:
            kind = case.model.operands[case.model.operations[0].inputs[0]].type.name
            # The oldest, since most devices can run it.
            if kind not in chosen or case.version <= chosen[kind].version:
                chosen[kind] = case
    usual = [chosen[kind] for kind in ("TENSOR_FLOAT32", "TENSOR_QUANT8_ASYMM") if kind in chosen]
    return [case for case in usual or chosen.values() if case in scope.cases]


def _token(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="replace")).digest()


def _save(
    device: DeviceUnderTest, case: Case, token: bytes, files: tuple[int, int] | None = None
) -> tuple[Prepared, CompilationCache | None]:
    device.prepared(case)  # A model that is declined cannot be cached.
    proxy, model = proxy_of(device), device.model_of(case)
    with proxy.sent_model(model) as wire:
        preference = ExecutionPreference.FAST_SINGLE_ANSWER
        preparation = proxy.prepare_with_cache(wire, preference, token, files)
    expect_status("prepareModel with cache files", preparation, ErrorStatus.NONE)
    return device.adopt(model, preparation), preparation.cache


def _load(device: DeviceUnderTest, case: Case, cache: CompilationCache) -> Preparation:
    preparation = proxy_of(device).prepare_from_cache(cache)
    device.adopt(device.model_of(case), preparation)
    return preparation


def usable_cache(
    device: DeviceUnderTest, case: Case, token: bytes | None = None
) -> tuple[CompilationCache, Prepared, Prepared]:
    """Saves and loads a cache. Returns it, the model that saved it, and the loaded model."""
    needed = proxy_of(device).cache_files_needed()
    token = token or _token(case.name)
    original, cache = _save(device, case, token)
    if needed == (0, 0):
        empty = _load(device, case, CompilationCache(token, (), ()))
        expect_status("prepareModelFromCache without caching", empty, ErrorStatus.GENERAL_FAILURE)
        raise Unsupported("the device has no compilation caching")
    if cache is None:
        raise Unsupported("the device saved no cache")
    saved = (len(cache.model_cache), len(cache.data_cache))
    expect(saved == needed, f"the device saved {saved} cache files, but needs {needed}")
    loaded = proxy_of(device).prepare_from_cache(cache)
    if loaded.status is ErrorStatus.GENERAL_FAILURE:
        raise Unsupported(f"the device does not load its own cache: {loaded}")
    expect_status("prepareModelFromCache", loaded, ErrorStatus.NONE)
    return cache, original, device.adopt(original.model, loaded)


def _samples(scope: Scope) -> list[Case]:
    return list(dict.fromkeys([*_largest(scope), *scope.spots]))


@checks.per_case("save-and-load", Basis.VTS, _samples, is_sample=True)
def cached_model_gives_the_same_answer(device: DeviceUnderTest, case: Case) -> None:
    _, original, loaded = usable_cache(device, case)
    expect_same(case, original.verify(case), loaded.verify(case), "from the cache")


def _wrong_counts(needed: tuple[int, int]) -> Iterator[tuple[int, int]]:
    model, data = needed
    counts = ((model + 1, data), (model, data + 1), (model - 1, data), (model, data - 1))
    return (count for count in counts if min(count) >= 0)


@checks.per_case("save/invalid-files", Basis.VTS, _largest, is_sample=True)
def cache_trouble_never_fails_a_preparation(device: DeviceUnderTest, case: Case) -> None:
    needed, token = proxy_of(device).cache_files_needed(), _token(case.name)
    for files, used in [*((count, token) for count in _wrong_counts(needed)), (needed, token[1:])]:
        prepared, cache = _save(device, case, used, files)
        prepared.verify(case)
        with held_to(Basis.PROTOCOL):
            expect(not cache, f"a cache came back for {files} files and {len(used)} token bytes")
    usable_cache(device, case)


@checks.per_case("load/invalid-files", Basis.VTS, _largest, is_sample=True)
def malformed_load_is_refused(device: DeviceUnderTest, case: Case) -> None:
    cache, *_ = usable_cache(device, case)
    proxy, split = proxy_of(device), len(cache.model_cache)
    with SentPools(proxy.link, [*cache.model_cache, *cache.data_cache]) as sent:
        model, data = sent.memories[:split], sent.memories[split:]
        spare = [Memory(data=b"\0")]
        calls = {
            f"{m} model and {d} data files": ((model + spare)[:m], (data + spare)[:d], cache.token)
            for m, d in _wrong_counts((len(model), len(data)))
        }
        calls["a token of 31 bytes"] = (model, data, cache.token[1:])
        for text, broken in (("no kind", Memory()), ("an unknown pool id", Memory(pool_id="?"))):
            files = [broken, *sent.memories[1:]]
            calls[f"a file of {text}"] = (files[:split], files[split:], cache.token)
        for text, arguments in calls.items():
            preparation = proxy.prepare_from_memories(*arguments)
            device.adopt(case.model, preparation)
            expect_status(f"prepareModelFromCache with {text}", preparation, *REFUSALS)


def _flip_a_bit(contents: bytes, rng: random.Random, seed: int) -> tuple[bytes, str]:
    """Flips one bit. Seeds 0 and 1 hit the ends, since a device may check only one of them."""
    if not contents:
        return _lengthen(contents, rng, seed)
    at = (0, len(contents) - 1)[seed] if seed < 2 else rng.randrange(len(contents))
    flipped = bytes([contents[at] ^ 1 << rng.randrange(8)])
    return contents[:at] + flipped + contents[at + 1 :], f"a bit flipped in byte {at}"


def _lengthen(contents: bytes, rng: random.Random, seed: int) -> tuple[bytes, str]:
    if contents and seed < 2:
        length = (0, len(contents) - 1)[seed]
        return contents[:length], f"only the first {length} bytes"
    extra = rng.randbytes(rng.randint(1, 256))
    return contents + extra, f"{len(extra)} bytes appended"


_Damage = Callable[[bytes, random.Random, int], tuple[bytes, str]]


def _damaged(files: Sequence[bytes], damage: _Damage) -> Iterator[tuple[list[bytes], str]]:
    for index, contents in enumerate(files):
        for seed in range(_SEEDS):
            changed, text = damage(contents, random.Random(seed), seed)
            yield [*files[:index], changed, *files[index + 1 :]], f"{text} of file {index}"


_each_damage = each_of({"corrupted": _flip_a_bit, "wrong-length": _lengthen})


@checks.per_case("model-cache", Basis.VTS, _largest, _each_damage, is_sample=True)
def altered_model_cache_is_refused(device: DeviceUnderTest, case: Case, damage: _Damage) -> None:
    cache, *_ = usable_cache(device, case)
    if not cache.model_cache:
        raise Unsupported("the device keeps no model cache")
    for files, text in _damaged(cache.model_cache, damage):
        preparation = _load(device, case, replace(cache, model_cache=files))
        expect_status(f"a model cache with {text}", preparation, ErrorStatus.GENERAL_FAILURE)


@checks.per_case("data-cache", Basis.VTS, _largest, _each_damage, is_sample=True)
def altered_data_cache_does_no_harm(device: DeviceUnderTest, case: Case, damage: _Damage) -> None:
    """Accepts any status and outputs, as long as the device answers and keeps working."""
    cache, _, intact = usable_cache(device, case)
    if not cache.data_cache:
        raise Unsupported("the device keeps no data cache")
    for files, _text in _damaged(cache.data_cache, damage):
        preparation = _load(device, case, replace(cache, data_cache=files))
        if preparation.status is ErrorStatus.NONE:
            Prepared(device.proxy, intact.model, preparation.model_id).run(case, Mode.SYNC)
    intact.verify(case)


@checks.per_case("wrong-token", Basis.VTS, _largest, is_sample=True)
def cache_is_bound_to_its_token(device: DeviceUnderTest, case: Case) -> None:
    cache, *_ = usable_cache(device, case)
    for (token,), text in _damaged([cache.token], _flip_a_bit):
        preparation = _load(device, case, replace(cache, token=token))
        text = text.removesuffix(" of file 0")
        expect_status(f"a token with {text}", preparation, ErrorStatus.GENERAL_FAILURE)


def _chain(operation: str, dtype: type) -> Case:
    """Returns a chain of ADDs of 1, or of MULs by 1. The caches of the two are much alike."""
    builder, quantized = ModelBuilder(), dtype is np.uint8
    value = builder.input((4,), dtype, scale=float(quantized))
    # A quantized MUL needs an output scale above the product of its inputs'.
    one = builder.constant(np.full(1, 1 + quantized, dtype), scale=0.5 * quantized)
    for _ in range(_CHAIN):
        value = builder.operation(operation, value, one, out=Spec(float(quantized)))
    x: Array = np.arange(1, 5, dtype=dtype)
    expected = Expected.of(x + dtype(_CHAIN if operation == "ADD" else 0))
    return Case(f"{operation} chain", Version.V1_0, builder.finish(value), (x,), (expected,))


def _similar_caches(
    device: DeviceUnderTest, dtype: type
) -> tuple[Case, CompilationCache, CompilationCache]:
    adds, muls = _chain("ADD", dtype), _chain("MUL", dtype)
    other = usable_cache(device, muls, _token(f"MUL {dtype.__name__}"))[0]
    cache = usable_cache(device, adds, _token(f"ADD {dtype.__name__}"))[0]
    if cache.model_cache == other.model_cache:
        raise Unsupported("the device keeps nothing of the model in its model cache")
    return adds, cache, other


_each_type = each_of({"float32": np.float32, "quant8": np.uint8})


@checks.once("replaced", Basis.VTS, _each_type)
def another_models_cache_is_refused(device: DeviceUnderTest, dtype: type) -> None:
    adds, cache, other = _similar_caches(device, dtype)
    preparation = _load(device, adds, replace(cache, model_cache=other.model_cache))
    expect_status("a model cache of another model", preparation, ErrorStatus.GENERAL_FAILURE)


@checks.once("replaced-while-loading", Basis.VTS, _each_type)
def cache_cannot_change_after_its_check(device: DeviceUnderTest, dtype: type) -> None:
    """Loads a model cache from registered pools, which another thread keeps rewriting."""
    adds, cache, other = _similar_caches(device, dtype)
    proxy, split, done = proxy_of(device), len(cache.model_cache), threading.Event()
    files = [*cache.model_cache, *cache.data_cache]
    with SentPools(proxy.link, files, register=True) as sent, ThreadPoolExecutor(1) as thread:

        def rewrite() -> None:
            while not done.is_set():
                for source in (other.model_cache, cache.model_cache):
                    for memory, own, contents in zip(sent.memories, files, source, strict=False):
                        write_pool(proxy.link, memory.pool_id, contents[: len(own)])

        rewriting = thread.submit(rewrite)
        try:
            for _ in range(_RACE_ROUNDS):
                memories = (sent.memories[:split], sent.memories[split:])
                preparation = proxy.prepare_from_memories(*memories, cache.token)
                if preparation.status is ErrorStatus.NONE:
                    with closing(Prepared(proxy, adds.model, preparation.model_id)) as prepared:
                        prepared.verify(adds)
        finally:
            done.set()
        rewriting.result()
