"""IBurst: its memory identifier tokens, and how long it lives."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nnhal.client.vts.aidl.calls import proxy_of
from nnhal.client.vts.aidl.held_request import HeldRequest
from nnhal.client.vts.harness.checks import Checks, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import expect_bare_error
from nnhal.client.vts.harness.outcomes import (
    Basis,
    Failed,
    expect_refusal,
    expect_status,
    expecting_invalid,
)
from nnhal.client.vts.harness.probes import Probe, probe
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.hal_aidl.convert import OMITTED
from nnhal.hal_aidl.runners import Burst
from nnhal.hal_v1_0.transport.pools import release

checks = Checks("burst")
# The second equals the first if it is cut to 32 bits.
_TOKENS = (0, 2**62)


def _each_form(scope: Scope, case: None) -> Iterator[tuple[str, tuple[bool]]]:
    yield "plain", (False,)
    if scope.target.interface >= Version.AIDL4:
        yield "config", (True,)


def _open(device: DeviceUnderTest, made: Probe, with_config: bool = False) -> Burst:
    proxy = proxy_of(device).with_options(with_config=with_config)
    burst = Burst(proxy.stubs, made.prepared.id, proxy.options)
    device.cleanup.callback(burst.close)
    return burst


@contextmanager
def _saying(when: str, basis: Basis | None = None) -> Iterator[None]:
    try:
        yield
    except Failed as failure:
        raise Failed(f"{when}: {failure}", basis or failure.basis) from None


def _verify(burst: Burst, held: HeldRequest, tokens: Sequence[int]) -> None:
    held.expect_correct(burst.exchange(held.request, tokens))


@checks.once("tokens/kept", Basis.HAL, _each_form)
def token_stands_for_a_memory(device: DeviceUnderTest, with_config: bool) -> None:
    """Lets two pairs of pools take turns, each with new contents under its own tokens."""
    made = probe(device)
    burst = _open(device, made, with_config)
    pairs = [(HeldRequest(device, made, 0), _TOKENS), (HeldRequest(device, made, 0), (2, 1))]
    for seed in range(6):
        held, tokens = pairs[seed % 2]
        held.refill(seed)
        with _saying(f"in execution {seed + 1}, with tokens {list(tokens)}"):
            _verify(burst, held, tokens)
    for token in _TOKENS:
        reply = burst.release_memory_resource(token)
        with _saying("with a token that is in use", Basis.VTS):
            expect_status("releaseMemoryResource", reply, ErrorStatus.NONE)
    with _saying("after two other tokens were released"):
        pairs[1][0].refill(6)
        _verify(burst, *pairs[1])


@checks.once("tokens/none", Basis.HAL, _each_form)
def minus_one_names_no_memory(device: DeviceUnderTest, with_config: bool) -> None:
    made = probe(device)
    burst = _open(device, made, with_config)
    for seed in range(2):
        with _saying("with the token -1 for each pool"):
            _verify(burst, HeldRequest(device, made, seed), (OMITTED, OMITTED))


@checks.once("tokens/private", Basis.HAL)
def tokens_belong_to_one_burst(device: DeviceUnderTest) -> None:
    made = probe(device)
    pairs = [(_open(device, made), HeldRequest(device, made, 0)) for _ in range(2)]
    for seed in range(4):
        burst, held = pairs[seed % 2]
        held.refill(seed)
        with _saying("with the same tokens for other pools in another burst"):
            _verify(burst, held, _TOKENS)


@checks.once("tokens/released", Basis.ADVICE)
def released_token_may_name_another_memory(device: DeviceUnderTest) -> None:
    """Gives only a warning, since the HAL does not say that a token may be used again."""
    made = probe(device)
    burst = _open(device, made)
    _verify(burst, HeldRequest(device, made, 0), _TOKENS)
    for token in _TOKENS:
        burst.release_memory_resource(token)
    with _saying("with released tokens for other pools", Basis.ADVICE):
        _verify(burst, HeldRequest(device, made, 1), _TOKENS)


@checks.once("tokens/invalid", Basis.HAL, _each_form)
def invalid_tokens_are_refused(device: DeviceUnderTest, with_config: bool) -> None:
    made = probe(device)
    burst, held = _open(device, made, with_config), HeldRequest(device, made, 0)
    for tokens in ([], [0], [0, 1, 2], [0, -2], [-(2**63), 1]):
        what = f"with the tokens {tokens} for two pools, the execution"
        expect_refusal(what, result := burst.exchange(held.request, tokens, measure=1))
        expect_bare_error(what, result)
    expect_refusal("releaseMemoryResource of -2", burst.release_memory_resource(-2))
    reply = burst.release_memory_resource(99)
    allowed = (ErrorStatus.NONE, ErrorStatus.INVALID_ARGUMENT)
    expect_status("releaseMemoryResource of a token that is not in use", reply, *allowed)
    _verify(burst, held, (7, 8))


@checks.once("lifetime", Basis.PROTOCOL)
def burst_is_an_object_of_a_model(device: DeviceUnderTest) -> None:
    made, proxy = probe(device), proxy_of(device)
    with expecting_invalid("configuring a burst for a model that does not exist"):
        Burst(proxy.stubs, "no such model", proxy.options).close()
    burst, held = _open(device, made), HeldRequest(device, made, 0)
    _verify(burst, held, _TOKENS)
    release(proxy.link, burst.id)
    expect_refusal("executing on a released burst", burst.exchange(held.request, _TOKENS))
