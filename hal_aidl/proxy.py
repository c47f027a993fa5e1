"""An AIDL device as a client calls it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from nnhal.common.model.enums import DeviceStatus, Version
from nnhal.common.model.graph import Shape
from nnhal.common.model.replies import Allocation, ExecutionResult, FencedLaunch, Mode, Timing
from nnhal.common.model.request import RequestArgument
from nnhal.common.support.errors import BadInput, NoLocalBurst, ProtocolError
from nnhal.hal_aidl.convert import Codec, codec_of
from nnhal.hal_aidl.options import Options, nanoseconds
from nnhal.hal_aidl.results import read_result, read_timing
from nnhal.hal_aidl.runners import Burst, Reusable, Stubs
from nnhal.hal_aidl.stubs import (
    device_pb2,
    device_pb2_grpc,
    execution_pb2,
    execution_pb2_grpc,
    types_pb2,
)
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import Runner
from nnhal.hal_v1_0.transport.link import NO_ARGUMENTS, Link, Unimplemented, checked
from nnhal.hal_v1_0.transport.pools import SentPools
from nnhal.hal_v1_3 import proxy as v1_3


class Proxy(v1_3.Proxy):
    """Version 1 of the AIDL interface. `of_version` gives the class of any version."""

    codec = Codec()
    calls: ClassVar[Any] = device_pb2
    buffer_calls: ClassVar[Any] = device_pb2
    modes: ClassVar[Sequence[Mode]] = (Mode.SYNC, Mode.BURST)
    modes_with_options = (Mode.SYNC, Mode.BURST, Mode.FENCED)
    has_padding = True
    options: Options = Options()

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        device: Any = device_pb2_grpc.IDeviceStub(link.channel)
        self._device = self._device_1_2 = device  # Where the methods that 1.2 brought are found.
        self._get_capabilities = device.getCapabilities
        self._get_supported_operations = device.getSupportedOperations
        self._prepare_model_from_cache = device.prepareModelFromCache
        self._buffer: Any = device_pb2_grpc.IBufferStub(link.channel)
        self._fenced: Any = execution_pb2_grpc.IFencedExecutionCallbackStub(link.channel)
        self.configure_burst = execution_pb2_grpc.ILocalBurstStub(link.channel).configure
        self.stubs = Stubs(link)

    @classmethod
    def of_version(cls, version: Version) -> type["Proxy"]:
        return _class_of(version)

    def preparers(self) -> Mapping[str, "Proxy"]:
        if self.version < Version.AIDL4:
            return {"prepareModel": self}
        forms = {"prepareModel": False, "prepareModelWithConfig": True}
        return {name: self.with_options(with_config=form) for name, form in forms.items()}

    def interface_version(self, timeout: float | None = None) -> int:
        call = self.link.call(self._device.getInterfaceVersion, NO_ARGUMENTS, timeout)
        return int(checked(call).version)

    def status(self, timeout: float | None = None) -> DeviceStatus:
        """Returns AVAILABLE if the device answers, since AIDL has no getStatus."""
        self.interface_version(timeout)
        return DeviceStatus.AVAILABLE

    def cache_files_needed(self) -> tuple[int, int]:
        if min(counts := super().cache_files_needed()) < 0:
            raise ProtocolError(f"getNumberOfCacheFilesNeeded gave {counts}, with a negative count")
        return counts

    def write_request(
        self,
        inputs: Sequence[RequestArgument],
        outputs: Sequence[RequestArgument],
        pools: SentPools,
    ) -> Wire:
        request = types_pb2.Request.FromString(
            super().write_request(inputs, outputs, pools).SerializeToString()
        )
        for argument, wire in zip(
            (*inputs, *outputs), (*request.inputs, *request.outputs), strict=True
        ):
            wire.location.padding = argument.padding
        return request

    def runner(self, model_id: str, mode: Mode) -> Runner:
        """Returns a Runner. BURST is an IBurst, and REUSABLE an IExecution."""
        if mode is Mode.REUSABLE and mode in self.modes:
            return Reusable(self.stubs, model_id, self.options)
        if mode is Mode.FENCED and self.options.reusable:
            return _FencedReusable(Reusable(self.stubs, model_id, self.options), self.outcome_of)
        return super().runner(model_id, mode)

    def burst(self, model_id: str, try_local: bool = False) -> Any:
        """Returns a same-host burst if that is asked for and can be had, or else an IBurst."""
        try:
            if try_local:
                return self.local_burst(model_id)
        except NoLocalBurst:
            pass
        return Burst(self.stubs, model_id, self.options)

    def local_burst(self, model_id: str) -> Any:
        try:
            burst = super().burst(model_id, try_local=True)
        except Unimplemented:
            raise NoLocalBurst("the device offers no same-host burst", was_offered=False) from None
        if burst.why_not_local:
            burst.close()
            raise burst.why_not_local
        return burst

    def execute(self, model_id: str, request: Wire, mode: Mode, measure: int) -> ExecutionResult:
        if mode is not Mode.SYNC:
            raise BadInput(f"HAL {self.version} has no {mode} call; use sync")
        return read_result(self._execute("Synchronously", "", model_id, request, measure))

    def launch_fenced(self, model_id: str, request: Wire, measure: int = 0) -> FencedLaunch:
        if not self.options.reusable:
            fields = self.options.fence_fields()
            return v1_3.read_launch(
                self._execute("Fenced", "Fenced", model_id, request, measure, **fields)
            )
        reusable = Reusable(self.stubs, model_id, self.options)
        launch = reusable.launch_fenced(request, measure)
        if launch.status:
            reusable.close()
            return launch
        return _ReusableLaunch(fence=launch.fence, callback=launch.callback, reusable=reusable)

    def discard_fenced(self, launch: FencedLaunch) -> None:
        super().discard_fenced(launch)
        if isinstance(launch, _ReusableLaunch):
            launch.reusable.close()

    def allocate(
        self,
        model_ids: Sequence[str],
        input_roles: Sequence[tuple[int, int, float]],
        output_roles: Sequence[tuple[int, int, float]],
        dimensions: Shape = (),
    ) -> Allocation:
        inputs, outputs = (
            [{"model_index": model, "io_index": at, "probability": p} for model, at, p in roles]
            for roles in (input_roles, output_roles)
        )
        call = device_pb2.AllocateRequest(
            desc={"dimensions": dimensions},
            prepared_models=model_ids,
            input_roles=inputs,
            output_roles=outputs,
        )
        return v1_3.read_allocation(self.link.call(self._device.allocate, call))

    def _execute(
        self, method: str, kind: str, model_id: str, request: Wire, measure: int, **fields: Any
    ) -> Wire:
        """Calls executeMETHOD with an ExecuteKINDRequest, or the WithConfig form of both."""
        options = self.options
        form = "WithConfig" * options.with_config
        call = getattr(execution_pb2, f"Execute{kind}{form}Request")(
            prepared_model_id=model_id,
            request=options.request(request),
            **options.execution_fields(measure),
            **fields,
        )
        return self.link.call(getattr(self.stubs.prepared, f"execute{method}{form}"), call)

    def _read_timing(self, wire: Wire, field: str) -> Timing:
        return read_timing(wire, field)

    def _prepare(self, **fields: Any) -> tuple[Wire, dict[str, Any]]:
        options = self.options
        fields |= nanoseconds(deadline_ns=options.deadline) | {"priority": options.priority}
        if not options.with_config:
            return self.link.callback(
                self._device.prepareModel, device_pb2.PrepareModelRequest(**fields)
            )
        model, fields["cache_token"] = fields.pop("model"), fields.pop("token")
        config = fields | options.hint_fields("compilation_hints")
        call = device_pb2.PrepareModelWithConfigRequest(model=model, config=config)
        return self.link.callback(self._device.prepareModelWithConfig, call)

    def _prepare_from_cache(self, **fields: Any) -> tuple[Wire, dict[str, Any]]:
        fields |= nanoseconds(deadline_ns=self.options.deadline)
        call = device_pb2.PrepareModelFromCacheRequest(**fields)
        return self.link.callback(self._prepare_model_from_cache, call)


@functools.cache
def _class_of(version: Version) -> type[Proxy]:
    more = (Mode.REUSABLE,) if version >= Version.AIDL4 else ()
    members = {
        "codec": codec_of(version),
        "modes": (*Proxy.modes, *more),
        "modes_with_options": (*Proxy.modes_with_options, *more),
    }
    return type("Proxy", (Proxy,), members)


@dataclass(kw_only=True, slots=True)
class _ReusableLaunch(FencedLaunch):
    """A fenced execution with an IExecution of its own, which is freed with it."""

    reusable: Reusable


class _FencedReusable:
    """Launches each request through IExecution.executeFenced, and waits for it."""

    mode = Mode.FENCED

    def __init__(
        self, reusable: Reusable, outcome_of: Callable[[FencedLaunch], ExecutionResult]
    ) -> None:
        self._reusable, self._outcome_of = reusable, outcome_of

    def execute(self, request: Wire, measure: int = 0) -> ExecutionResult:
        return self._outcome_of(self._reusable.launch_fenced(request, measure))

    def close(self) -> None:
        self._reusable.close()
