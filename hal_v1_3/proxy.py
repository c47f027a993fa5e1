"""A HAL 1.3 device as a client calls it."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from nnhal.common.model.enums import ErrorStatus, FenceState
from nnhal.common.model.graph import Shape
from nnhal.common.model.replies import (
    Allocation,
    CallOptions,
    ExecutionResult,
    FencedLaunch,
    Mode,
    Reply,
    Timing,
)
from nnhal.common.support.errors import ProtocolError
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import Runner, read_written_pools
from nnhal.hal_v1_0.transport.link import NO_ARGUMENTS, Link, checked, read_reply
from nnhal.hal_v1_0.transport.pools import PoolContents, SentPools, discard
from nnhal.hal_v1_2 import proxy as v1_2
from nnhal.hal_v1_2.results import read_timing
from nnhal.hal_v1_3.convert import Codec
from nnhal.hal_v1_3.stubs import (
    buffer_pb2,
    buffer_pb2_grpc,
    device_pb2,
    device_pb2_grpc,
    fence_pb2,
    fence_pb2_grpc,
    types_pb2,
)

_LONGEST = 2**64 - 1


def _nanoseconds(**seconds: float | None) -> dict[str, Any]:
    """Converts seconds to the wire's nanoseconds, leaving out those that are None."""
    return {n: round(min(max(s, 0) * 1e9, _LONGEST)) for n, s in seconds.items() if s is not None}


class Proxy(v1_2.Proxy):
    """The 1.3 interface of a device. `options` go with each call that has a place for them."""

    codec = Codec()
    calls: ClassVar[Any] = device_pb2
    buffer_calls: ClassVar[Any] = buffer_pb2
    options = CallOptions()
    # The modes whose calls have a place for the options. A burst is still that of 1.2.
    modes_with_options: ClassVar[Sequence[Mode]] = (Mode.ASYNC, Mode.SYNC, Mode.FENCED)

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        device = self._device_1_3 = device_pb2_grpc.IDeviceStub(link.channel)
        self._get_capabilities = device.getCapabilities_1_3
        self._get_supported_operations = device.getSupportedOperations_1_3
        self._prepare_model = device.prepareModel_1_3
        self._prepare_model_from_cache = device.prepareModelFromCache_1_3
        self._prepared_1_3 = device_pb2_grpc.IPreparedModelStub(link.channel)
        self._executions = {
            Mode.ASYNC: self._prepared_1_3.execute_1_3,
            Mode.SYNC: self._prepared_1_3.executeSynchronously_1_3,
        }
        self._buffer = buffer_pb2_grpc.IBufferStub(link.channel)
        self._fence = fence_pb2_grpc.IFenceStub(link.channel)
        self._fenced = fence_pb2_grpc.IFencedExecutionCallbackStub(link.channel)

    def with_options(self, **changes: Any) -> Self:
        """Returns a copy of this proxy with other CallOptions."""
        other = copy.copy(self)
        other.options = replace(self.options, **changes)
        return other

    def runner(self, model_id: str, mode: Mode) -> Runner:
        """Returns a Runner. FENCED is not among `modes`, because it cannot report shapes."""
        return _Fenced(self, model_id) if mode is Mode.FENCED else super().runner(model_id, mode)

    def launch_fenced(self, model_id: str, request: Wire, measure: int = 0) -> FencedLaunch:
        call = self._call(device_pb2.ExecuteFencedRequest, model_id, request, measure)
        call.MergeFrom(
            type(call)(
                wait_for=self.options.wait_for, **_nanoseconds(duration=self.options.duration)
            )
        )
        return read_launch(self.link.call(self._prepared_1_3.executeFenced, call))

    def finish_fenced(self, launch: FencedLaunch) -> ExecutionResult:
        """Waits for the execution. Its timing is from the launch."""
        state = self.wait_fence(launch.fence) if launch.fence else None
        result, fenced = self.execution_info(launch.callback)
        # A signalled fence says only that the execution is over. It may still have failed.
        if state is FenceState.ACTIVE or (state is FenceState.ERROR and not result.status):
            raise ProtocolError(f"a fenced execution gave {result}, but its fence is {state!r}")
        known = [(a, b) for a, b in zip(result.timing, fenced, strict=True) if None not in (a, b)]
        if any((launched or 0) < (since_fence or 0) for launched, since_fence in known):
            raise ProtocolError(
                f"timingLaunched {result.timing} is less than timingFenced {fenced}"
            )
        return replace(result, timing_fenced=fenced, fence=state)

    def outcome_of(self, launch: FencedLaunch) -> ExecutionResult:
        """Returns the refusal of a launch, or waits for its result and frees its objects."""
        if launch.status is not ErrorStatus.NONE:
            return ExecutionResult(
                status=launch.status, message=launch.message, launch=launch.status
            )
        try:
            return self.finish_fenced(launch)
        finally:
            self.discard_fenced(launch)

    def execution_info(self, callback_id: str) -> tuple[ExecutionResult, Timing]:
        call = fence_pb2.GetExecutionInfoRequest(callback_id=callback_id)
        info = self.link.call(self._fenced.getExecutionInfo, call)
        launched, pools = self._read_timing(info, "timing_launched"), read_written_pools(info)
        result = ExecutionResult(
            **read_reply(info), timing=launched, pools=pools, launch=ErrorStatus.NONE
        )
        return result, self._read_timing(info, "timing_fenced")

    def discard_fenced(self, launch: FencedLaunch) -> None:
        for object_id in {launch.fence, launch.callback} - {""}:
            discard(self.link, object_id)

    def create_fence(self) -> str:
        return str(checked(self.link.call(self._fence.createFence, NO_ARGUMENTS)).fence_id)

    def signal_fence(self, fence_id: str, error: bool = False) -> None:
        call = fence_pb2.SignalFenceRequest(fence_id=fence_id, error=error)
        checked(self.link.call(self._fence.signalFence, call))

    def wait_fence(self, fence_id: str, timeout: float | None = None) -> FenceState:
        """Returns the state, which is ACTIVE after `timeout`. Without one, raises CallTimeout."""
        call = fence_pb2.WaitFenceRequest(fence_id=fence_id, **_nanoseconds(timeout=timeout))
        patience = self.link.timeout + min(max(timeout or 0, 0), 1e9)
        state = checked(self.link.call(self._fence.waitFence, call, patience)).state
        if state not in list(FenceState):
            raise ProtocolError(f"waitFence answered with {state}, which is no FenceState")
        return FenceState(state)

    def allocate(
        self,
        model_ids: Sequence[str],
        input_roles: Sequence[tuple[int, int, float]],
        output_roles: Sequence[tuple[int, int, float]],
        dimensions: Shape = (),
    ) -> Allocation:
        """Allocates a buffer. A role is an index into `model_ids`, a position and a frequency."""
        call: Wire = buffer_pb2.AllocateRequest(prepared_models=model_ids)
        call.desc.dimensions.extend(dimensions)
        for roles, given in ((call.input_roles, input_roles), (call.output_roles, output_roles)):
            for model_index, io_index, frequency in given:
                roles.add(model_index=model_index, io_index=io_index, frequency=frequency)
        return read_allocation(self.link.call(self._device_1_3.allocate, call))

    def copy_from(self, buffer_id: str, data: PoolContents, dimensions: Shape = ()) -> Reply:
        with SentPools(self.link, [data]) as sent:
            call = self.buffer_calls.CopyFromRequest(
                buffer_id=buffer_id, src=sent.memories[0], dimensions=dimensions
            )
            return Reply(**read_reply(self.link.call(self._buffer.copyFrom, call)))

    def copy_to(self, buffer_id: str, size: int) -> ExecutionResult:
        """Reads a buffer, whose value comes back as pool 0."""
        with SentPools(self.link, [size]) as sent:
            call = buffer_pb2.CopyToRequest(buffer_id=buffer_id, dst=sent.memories[0])
            reply = self.link.call(self._buffer.copyTo, call)
            result = ExecutionResult(**read_reply(reply), pools={0: reply.data})
            return result if result.status else replace(result, pools={0: sent.fetch(0, result)})

    def _read_timing(self, wire: Wire, field: str) -> Timing:
        return read_timing(wire, field)

    def _execution(self, model_id: str, request: Wire, measure: int) -> Wire:
        return self._call(device_pb2.ExecuteRequest, model_id, request, measure)

    def _call(self, call_type: Any, model_id: str, request: Wire, measure: int) -> Wire:
        """Returns a 1.3 execute message for a 1.0 `request`. The tokens follow its pools."""
        options = self.options
        pools = [types_pb2.MemoryPool(hidl_memory=memory) for memory in request.pools]
        pools += [types_pb2.MemoryPool(token=token) for token in options.tokens]
        return call_type(
            prepared_model_id=model_id,
            request=types_pb2.Request(inputs=request.inputs, outputs=request.outputs, pools=pools),
            measure=measure,
            **_nanoseconds(deadline=options.deadline, loop_timeout_duration=options.loop_timeout),
        )

    def _prepare(self, **fields: Any) -> tuple[Wire, dict[str, Any]]:
        fields |= _nanoseconds(deadline=self.options.deadline)
        return super()._prepare(**fields, priority=self.options.priority)

    def _prepare_from_cache(self, **fields: Any) -> tuple[Wire, dict[str, Any]]:
        return super()._prepare_from_cache(**fields, **_nanoseconds(deadline=self.options.deadline))


def read_launch(reply: Wire) -> FencedLaunch:
    """Reads the reply to executeFenced. Raises ProtocolError."""
    launch = FencedLaunch(**read_reply(reply), fence=reply.sync_fence, callback=reply.callback_id)
    succeeded = launch.status is ErrorStatus.NONE
    if bool(launch.callback) != succeeded or (launch.fence and not succeeded):
        raise ProtocolError(f"executeFenced gave {launch}, with ids that do not go with that")
    return launch


def read_allocation(reply: Wire) -> Allocation:
    """Reads the reply to allocate. Raises ProtocolError."""
    allocation = Allocation(**read_reply(reply), buffer_id=reply.buffer_id, token=reply.token)
    succeeded = allocation.status is ErrorStatus.NONE
    if not bool(reply.buffer_id) == bool(reply.token) == succeeded or reply.token < 0:
        raise ProtocolError(f"allocate gave {allocation}, with a buffer or token that does not fit")
    return allocation


class _Fenced:
    """Launches a fenced execution, and waits for it."""

    mode = Mode.FENCED

    def __init__(self, proxy: Proxy, model_id: str) -> None:
        self._proxy, self._model_id = proxy, model_id

    def execute(self, request: Wire, measure: int = 0) -> ExecutionResult:
        return self._proxy.outcome_of(self._proxy.launch_fenced(self._model_id, request, measure))

    def close(self) -> None:
        return
