"""What HAL 1.2 and 1.3 add to a proxy, as types that do not need those packages installed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, Self, cast

from nnhal.common.model.enums import FenceState, Version
from nnhal.common.model.graph import Buffer, Shape
from nnhal.common.model.replies import Allocation, ExecutionResult, FencedLaunch, Mode, Reply
from nnhal.common.model.request import RequestArgument
from nnhal.common.support.errors import BadInput, NoLocalBurst
from nnhal.common.support.shared_memory import SharedPool
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import Proxy, Runner
from nnhal.hal_v1_0.transport.link import Link

_Roles = Sequence[tuple[int, int, float]]


class BurstRunner(Runner, Protocol):
    """A burst of HAL 1.2 or later, or an IExecution."""

    is_closed: bool

    def bind(self, request: Wire) -> Callable[[Mapping[int, bytes], int], ExecutionResult]: ...


class LocalBurstRunner(BurstRunner, Protocol):
    """A burst whose mode is LOCAL_BURST."""

    def describe(
        self,
        inputs: Sequence[RequestArgument],
        outputs: Sequence[RequestArgument],
        pools: Sequence[SharedPool],
    ) -> list[bytes]: ...

    def exchange_serialized(self, request: bytes) -> bytes: ...

    def read_serialized(self, reply: bytes) -> ExecutionResult: ...


class Proxy12(Protocol):
    """The methods that the library needs of a proxy of HAL 1.2 or later."""

    def burst(self, model_id: str, try_local: bool = False) -> BurstRunner: ...

    def local_burst(self, model_id: str) -> BurstRunner: ...


class Proxy13(Protocol):
    """The methods that the library needs of a proxy of HAL 1.3 or later."""

    link: Link

    def with_options(self, **changes: object) -> Self: ...

    def launch_fenced(self, model_id: str, request: Wire, measure: int = 0) -> FencedLaunch: ...

    def finish_fenced(self, launch: FencedLaunch) -> ExecutionResult: ...

    def discard_fenced(self, launch: FencedLaunch) -> None: ...

    def create_fence(self) -> str: ...

    def signal_fence(self, fence_id: str, error: bool = False) -> None: ...

    def wait_fence(self, fence_id: str, timeout: float | None = None) -> FenceState: ...

    def allocate(
        self, model_ids: Sequence[str], input_roles: _Roles, output_roles: _Roles, dimensions: Shape
    ) -> Allocation: ...

    def copy_from(self, buffer_id: str, data: Buffer, dimensions: Shape = ()) -> Reply: ...

    def copy_to(self, buffer_id: str, size: int) -> ExecutionResult: ...


@contextmanager
def using_options(runner: Runner, proxy: Proxy) -> Iterator[None]:
    """Makes an open IBurst or IExecution send the CallOptions of `proxy` until the block ends."""
    held: Any = runner
    usual, held.options = held.options, cast(Any, proxy).options
    try:
        yield
    finally:
        held.options = usual


def require_bursts(proxy: Proxy, mode: Mode) -> Proxy12:
    """Returns `proxy` as one that has bursts. Raises BadInput if it is too old."""
    if Mode.BURST not in proxy.modes:
        text = f"HAL {proxy.version} has no burst execution; use {proxy.modes[0]}"
        raise NoLocalBurst(text, False) if mode is Mode.LOCAL_BURST else BadInput(text)
    return cast(Proxy12, proxy)


def require_1_3(proxy: Proxy, feature: str) -> Proxy13:
    """Returns `proxy` as one of 1.3 or later. Raises BadInput, naming `feature`, if it is older."""
    if proxy.version < Version.V1_3:
        raise BadInput(f"{feature} needs HAL 1.3, but the interface in use is {proxy.version}")
    return cast(Proxy13, proxy)


def with_options(proxy: Proxy, **options: float | Sequence[object] | None) -> Proxy:
    """Returns `proxy` with those CallOptions that are neither None nor ()."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    for name in ("deadline", "loop_timeout", "duration"):
        if not cast(float, given.get(name, 0)) >= 0:
            raise BadInput(f"{name} is {given[name]}, must be at least 0 seconds")
    if not given:
        return proxy
    feature = next(iter(given)).replace("tokens", "a device buffer")
    return cast(Proxy, require_1_3(proxy, feature).with_options(**given))
