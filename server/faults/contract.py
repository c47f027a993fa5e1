"""Faults in the HAL's rules around a driver: buffers, shapes, timing, validation and caches."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from nnhal.common.hosting.cache_key import TOKEN_BYTES, CacheKey
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.graph import Buffer, Model
from nnhal.common.model.replies import ExecutionResult, OutputShape, Timing
from nnhal.common.model.request import Request
from nnhal.common.validation.valid_model import ValidModel
from nnhal.server.alterations import Execute, Parts, decline, wrap_executions
from nnhal.server.faults.fault import declares, on_parts
from nnhal.server.wrappers import DeviceWrapper


def _install_around(
    parts: Parts, around: Callable[[Request, bool, Execute], ExecutionResult]
) -> None:
    wrap_executions(parts, lambda model, *arguments: around(*arguments))


_around = partial(declares, _install_around)


def _flip(pool: Buffer, offset: int) -> None:
    if not isinstance(pool, bytes) and 0 <= offset < len(pool):
        pool[offset] ^= 0xFF


@_around()
def writes_past_output(request: Request, measure: bool, run: Execute) -> ExecutionResult:
    """The byte after the last output is overwritten."""
    result = run()
    pool, offset, length = request.outputs[-1].location
    if result.status is ErrorStatus.NONE and length:
        _flip(request.pools[pool], offset + length)
    return result


@_around()
def overruns_short_output(request: Request, measure: bool, run: Execute) -> ExecutionResult:
    """An output that is too short is reported, but only after it has been overrun."""
    result = run()
    pool, offset, length = request.outputs[0].location
    if result.status is ErrorStatus.OUTPUT_INSUFFICIENT_SIZE:
        _flip(request.pools[pool], offset + length)
    return result


@_around()
def clobbers_input(request: Request, measure: bool, run: Execute) -> ExecutionResult:
    """The first input is used as scratch space."""
    result = run()
    for argument in request.inputs[:1]:
        if not argument.has_no_value:
            _flip(request.pools[argument.location.pool_index], argument.location.offset)
    return result


@_around()
def assumes_zeroed_output(request: Request, measure: bool, run: Execute) -> ExecutionResult:
    """Bytes of an output that come out as zero are not written."""
    pool, offset, length = request.outputs[0].location
    if not length:
        return run()
    output = np.frombuffer(request.pools[pool], np.uint8)[offset : offset + length]
    before = output.copy()
    result = run()
    np.copyto(output, before, where=output == 0)
    return result


@_around()
def hides_short_output(request: Request, measure: bool, run: Execute) -> ExecutionResult:
    """An output that is too short gets status NONE."""
    result = run()
    return replace(result, status=ErrorStatus.NONE, message="")


@_around(Version.V1_2)
def no_shapes(request: Request, measure: bool, run: Execute) -> ExecutionResult:
    """Output shapes are never reported."""
    return replace(run(), shapes=())


@_around(Version.V1_2)
def reversed_shapes(request: Request, measure: bool, run: Execute) -> ExecutionResult:
    """Output shapes are reported last axis first."""
    result = run()
    return replace(result, shapes=[OutputShape(dims[::-1], ok) for dims, ok in result.shapes])


@_around(Version.V1_2)
def unasked_timing(request: Request, measure: bool, run: Execute) -> ExecutionResult:
    """Timing is 0, not UINT64_MAX, when it was not asked for."""
    return run() if measure else replace(run(), timing=Timing(0, 0))


@_around(Version.V1_2)
def inverted_timing(request: Request, measure: bool, run: Execute) -> ExecutionResult:
    """The time on the device exceeds the time in the driver."""
    result = run()
    in_driver = result.timing.time_in_driver
    return result if in_driver is None else replace(result, timing=Timing(in_driver + 1, in_driver))


@on_parts()
def declines_everything(parts: Parts) -> None:
    """No operation is supported."""
    decline(parts, lambda node: "this device supports nothing")


@on_parts(until=Version.AIDL2)
def accepts_newer_variants(parts: Parts) -> None:
    """Older interfaces accept variants of their operations that only later versions have."""

    class Lenient(DeviceWrapper):
        def validate(self, model: Model, version: Version) -> ValidModel:
            return self.inner.validate(model, max(Version))

    parts.host.device = Lenient(parts.host.device)


@on_parts(Version.V1_2)
def trusts_corrupt_cache(parts: Parts) -> None:
    """Cache files are loaded without being authenticated."""

    class Trusting(CacheKey):
        def verify(self, tag: bytes, signed: Iterable[Buffer]) -> bool:
            return True

    parts.host.cache_key = Trusting()


@on_parts(Version.V1_2)
def ignores_cache_token(parts: Parts) -> None:
    """A cache loads under any token."""

    class Forgetful(CacheKey):
        def sign(self, signed: Iterable[Buffer]) -> bytes:
            return super().sign(part for part in signed if len(part) != TOKEN_BYTES)

    parts.host.cache_key = Forgetful()
