"""What a client adds to an AIDL call, and the fields of the call's message for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nnhal.common.model.replies import CallOptions
from nnhal.hal_aidl.stubs import types_pb2
from nnhal.hal_v1_0.convert import Wire

_LONGEST = 2**63 - 1


@dataclass(frozen=True)
class Options(CallOptions):
    """The options of 1.3, and those of version 4. A negative time is sent as it is.

    `with_config` picks the WithConfig form of each call, and `reusable` makes fenced executions go
    through IExecution. A config has `hints` by token, and `prefixes` by extension name.
    """

    with_config: bool = False
    reusable: bool = False
    hints: Sequence[tuple[int, bytes]] = ()
    prefixes: Sequence[tuple[str, int]] = ()

    def request(self, request: Wire) -> Wire:
        """Returns a copy of a 1.0 or AIDL Request as an AIDL one, with `tokens` after its pools."""
        # The two have the same field numbers, and integers of the same encoding.
        own = types_pb2.Request.FromString(request.SerializeToString())
        for token in self.tokens:
            own.pools.add(token=token)
        return own

    def execution_fields(self, measure: int) -> dict[str, Any]:
        """Returns the fields that say how to execute a request, in a config or without one."""
        settings = {"config": self.config(measure)} if self.with_config else self._plain(measure)
        return settings | nanoseconds(deadline_ns=self.deadline)

    def fence_fields(self) -> dict[str, Any]:
        return {"wait_for": self.wait_for} | nanoseconds(duration_ns=self.duration)

    def config(self, measure: int) -> dict[str, Any]:
        """Returns the fields of an ExecutionConfig."""
        return self._plain(measure) | self.hint_fields("execution_hints")

    def hint_fields(self, name: str) -> dict[str, Any]:
        """Returns a config's prefixes, and its hints under `name`."""
        return {
            name: [{"token": token, "value": value} for token, value in self.hints],
            "extension_name_to_prefix": [{"name": n, "prefix": p} for n, p in self.prefixes],
        }

    def _plain(self, measure: int) -> dict[str, Any]:
        loop = nanoseconds(loop_timeout_duration_ns=self.loop_timeout)
        return {"measure_timing": bool(measure)} | loop


def nanoseconds(**seconds: float | None) -> dict[str, Any]:
    """Converts seconds to the wire's nanoseconds, leaving out those that are None."""
    return {
        name: min(round(min(time, 1e10) * 1e9), _LONGEST)
        for name, time in seconds.items()
        if time is not None
    }
