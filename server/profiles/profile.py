"""A device profile, and the wrapper that applies it to a driver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import sleep

from nnhal.common.model.budget import current_budget
from nnhal.common.model.capabilities import WORST_PERFORMANCE, Capabilities, PerformanceInfo
from nnhal.common.model.enums import DeviceType, OperandType
from nnhal.common.model.graph import Array
from nnhal.common.runtime import GraphRunner
from nnhal.common.runtime.driver import Driver, Executable
from nnhal.common.support.errors import BadFile
from nnhal.common.validation.valid_model import Node, ValidModel
from nnhal.server.profiles.float16 import Float16Compiler
from nnhal.server.profiles.rules import TensorRules, computes_with
from nnhal.server.wrappers import DriverWrapper, Runs

_LONGEST_SLEEP_SECONDS = 0.5


@dataclass(frozen=True)
class Latency:
    """Milliseconds added to a preparation, to an execution, and for each operation executed."""

    prepare_ms: float = 0.0
    execute_ms: float = 0.0
    operation_ms: float = 0.0


@dataclass(frozen=True)
class Profile:
    """A device's limits, as `load_profile` returns them. Only `apply` is public.

    Operations and types go by name, so those of extensions and later versions need nothing more.
    """

    source: str
    digest: str
    name: str | None
    type: DeviceType | None
    operations: frozenset[str] | None
    except_operations: frozenset[str]
    tensors: TensorRules
    per_operation: Mapping[str, TensorRules]
    extension_names: Mapping[str, str]  # Each "extension:code" that is used, with its key.
    performance: Mapping[str, PerformanceInfo]
    relaxed_float16: bool
    latency: Latency

    def apply(self, driver: Driver) -> Driver:
        """Returns a driver that also declines what this profile does, and runs on `driver`.

        Raises BadFile if the profile names something of an extension that `driver` lacks.
        """
        offered = {op.code.name for each in driver.extensions for op in each.operations}
        offered |= {kind.name for each in driver.extensions for kind in each.operand_types}
        for name, key in self.extension_names.items():
            if name not in offered:
                raise BadFile(f"{self.source}: {key} has {name}, which {driver.name} lacks")
        return _ProfiledDriver(driver, self)


class _ProfiledDriver(DriverWrapper):
    def __init__(self, inner: Driver, profile: Profile) -> None:
        super().__init__(inner)
        self._profile = profile
        self.name = profile.name or inner.name
        self.type = profile.type or inner.type
        # Runtimes key their caches on this, so it must change when the device's behaviour does.
        self.version_string = f"{inner.version_string} profile {profile.digest}"
        self.capabilities = _capabilities(profile, inner.capabilities)

    def why_unsupported(self, node: Node) -> str | None:
        profile, name = self._profile, node.type.name
        rules = profile.per_operation.get(name, profile.tensors)
        if fault := _why_forbidden(profile, name) or rules.why_unsupported(node):
            return f"profile: {fault}"
        return self.inner.why_unsupported(node)

    def prepare(self, model: ValidModel) -> Executable:
        latency = self._profile.latency
        _spend(latency.prepare_ms / 1000)
        if self._profile.relaxed_float16 and model.relaxed:
            executable: Executable = GraphRunner(model, Float16Compiler(self.inner, model))
        else:
            executable = self.inner.prepare(model)
        seconds = (latency.execute_ms + latency.operation_ms * len(model.nodes)) / 1000

        def run(inputs: Sequence[Array | None]) -> Sequence[Array]:
            _spend(seconds)
            return executable.run(inputs)

        return Runs(run) if seconds else executable


def _why_forbidden(profile: Profile, operation: str) -> str | None:
    if operation in profile.except_operations:
        return f"except_operations has {operation}"
    if profile.operations is not None and operation not in profile.operations:
        return f"operations does not have {operation}"
    return None


def _capabilities(profile: Profile, own: Capabilities) -> Capabilities:
    stated, listed = profile.performance, dict(own.operand_performance)
    rules = [profile.tensors, *profile.per_operation.values()]
    costs = {
        kind: stated.get(kind.name) or stated.get("default") or listed[kind]
        for kind in sorted(OperandType)
        if kind.name in stated
        or (kind in listed and (not kind.is_tensor or computes_with(kind.name, rules)))
    }

    def relaxed(cost: PerformanceInfo | None, kind: OperandType) -> PerformanceInfo | None:
        if "relaxed" in stated:
            return stated["relaxed"]
        if OperandType.TENSOR_FLOAT32 not in costs:
            return WORST_PERFORMANCE
        return stated.get(kind.name) or stated.get("default") or cost

    def control_flow(cost: PerformanceInfo | None, name: str) -> PerformanceInfo | None:
        if _why_forbidden(profile, name):
            return WORST_PERFORMANCE
        return stated.get(name) or stated.get("default") or cost

    return replace(
        own,
        if_performance=control_flow(own.if_performance, "IF"),
        while_performance=control_flow(own.while_performance, "WHILE"),
        operand_performance=tuple(costs.items()),
        relaxed_scalar=relaxed(own.relaxed_scalar, OperandType.FLOAT32),
        relaxed_tensor=relaxed(own.relaxed_tensor, OperandType.TENSOR_FLOAT32),
    )


def _spend(seconds: float) -> None:
    """Sleeps as a slow device works: it can be stopped, and is not taken for a hang."""
    while seconds > _LONGEST_SLEEP_SECONDS:
        sleep(_LONGEST_SLEEP_SECONDS)
        seconds -= _LONGEST_SLEEP_SECONDS
        current_budget().check()
    sleep(seconds)
