"""The services of HAL 1.3."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import grpc

from nnhal.common.hosting.call_kind import CallKind
from nnhal.common.hosting.fence import Fence
from nnhal.common.hosting.fenced_work import FencedWork
from nnhal.common.hosting.host import Host
from nnhal.common.model.enums import FenceState, Priority, Version
from nnhal.common.model.errors import InvalidArgument
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.hal_v1_0 import serving
from nnhal.hal_v1_0.convert import Wire, read_enum
from nnhal.hal_v1_0.serving import Servicer, Work
from nnhal.hal_v1_2 import servicers as v1_2
from nnhal.hal_v1_2.results import result_fields
from nnhal.hal_v1_3.buffers import Buffers, copy_from, copy_to
from nnhal.hal_v1_3.convert import Codec
from nnhal.hal_v1_3.execution import (
    budget_of,
    launch_request,
    run_within,
    seconds_of,
    validating_within,
)
from nnhal.hal_v1_3.fenced import FencedExecution, launch_fenced_call
from nnhal.hal_v1_3.stubs import (
    buffer_pb2,
    buffer_pb2_grpc,
    device_pb2,
    device_pb2_grpc,
    fence_pb2,
    fence_pb2_grpc,
    types_pb2,
)

answer = partial(serving.answer, version=Version.V1_3)
callback = partial(serving.callback, version=Version.V1_3)


def add_services(server: grpc.Server, host: Host) -> None:
    """Adds the services that are new in this version to `server`."""
    buffers, fences = Buffers(), FenceServicer(host)
    device_pb2_grpc.add_IDeviceServicer_to_server(DeviceServicer(host, buffers), server)
    prepared = PreparedModelServicer(host, buffers)
    device_pb2_grpc.add_IPreparedModelServicer_to_server(prepared, server)
    buffer_pb2_grpc.add_IBufferServicer_to_server(BufferServicer(host), server)
    fence_pb2_grpc.add_IFenceServicer_to_server(fences, server)
    fence_pb2_grpc.add_IFencedExecutionCallbackServicer_to_server(fences, server)


class DeviceServicer(v1_2.DeviceServicer):
    codec = Codec()
    replies = device_pb2

    def __init__(self, host: Host, buffers: Buffers) -> None:
        super().__init__(host)
        self._buffers = buffers

    def getCapabilities_1_3(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(device_pb2.GetCapabilitiesReply, self.capabilities)

    def getSupportedOperations_1_3(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return self.supported_operations(call, context)

    def prepareModel_1_3(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        caller = self.caller(context)

        def launch() -> Work:
            budget, priority = budget_of(call), read_enum(Priority, call.priority, "priority")
            with validating_within(budget):
                model = self.validated(caller, call.model, call.preference)
            model = replace(model, priority=priority)
            return partial(run_within, budget, lambda: self.prepare_and_save(caller, model, call))

        return callback(device_pb2.PrepareModelEvent, launch)

    def prepareModelFromCache_1_3(
        self, call: Wire, context: grpc.ServicerContext
    ) -> Iterator[Wire]:
        caller = self.caller(context)

        def launch() -> Work:
            with validating_within(budget := budget_of(call)):
                model = self.from_cache(caller, call)
            return partial(run_within, budget, lambda: self.prepare(caller, model))

        return callback(device_pb2.PrepareModelEvent, launch)

    def allocate(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        caller = self.caller(context)
        return answer(buffer_pb2.AllocateReply, lambda: self._buffers.allocate(caller, call))


class PreparedModelServicer(Servicer):
    def __init__(self, host: Host, buffers: Buffers) -> None:
        super().__init__(host)
        self._buffers = buffers

    def execute_1_3(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        return callback(device_pb2.ExecuteEvent, lambda: self._launch(call, context))

    def executeSynchronously_1_3(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(types_pb2.ExecutionResult, lambda: self._launch(call, context)())

    def executeFenced(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        work = partial(launch_fenced_call, self.caller(context), self._buffers, call)
        return answer(device_pb2.ExecuteFencedReply, work)

    def _launch(self, call: Wire, context: grpc.ServicerContext) -> Work:
        run = launch_request(self.caller(context), self._buffers, call)
        return lambda: result_fields(run())


class BufferServicer(Servicer):
    @CallKind.COLLECT
    def copyTo(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(buffer_pb2.CopyToReply, lambda: copy_to(self.caller(context), call))

    def copyFrom(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(types_pb2.Status, lambda: copy_from(self.caller(context), call))


class FenceServicer(Servicer):
    def createFence(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        def work() -> dict[str, Any]:
            fence, at_death = Fence(), ExitStack()
            self.host.memory.hold_for(fence, BOOKKEEPING_BYTES, "a fence")
            at_death.callback(fence.settle, FenceState.ERROR)
            return {"fence_id": self.caller(context).add(fence, "fence", at_death)}

        return answer(fence_pb2.CreateFenceReply, work)

    @CallKind.FREE
    def signalFence(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        def work() -> dict[str, Any]:
            fence = self.caller(context).get(call.fence_id, Fence, "fence")
            if isinstance(fence, FencedWork):
                raise InvalidArgument("the fence belongs to an execution, which alone signals it")
            if not fence.settle(FenceState.ERROR if call.error else FenceState.SIGNALED):
                raise InvalidArgument(f"the fence is already {fence.state.name}")
            return {}

        return answer(types_pb2.Status, work)

    @CallKind.WAIT
    def waitFence(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        def work() -> dict[str, Any]:
            fence, over = self.caller(context).get(call.fence_id, Fence, "fence"), threading.Event()

            def wake(state: FenceState | None = None) -> None:
                over.set()

            fence.listen(wake)
            if context.add_callback(wake):  # So that a client which has gone holds no worker.
                timeout = seconds_of(call, "timeout")
                over.wait(timeout and min(timeout, threading.TIMEOUT_MAX / 2))
            fence.forget(wake)
            return {"state": fence.state}

        return answer(fence_pb2.WaitFenceReply, work)

    @CallKind.COLLECT
    def getExecutionInfo(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        try:
            caller = self.caller(context)
            execution = caller.get(call.callback_id, FencedExecution, "fenced execution")
            execution.collect()
            return execution.info
        except InvalidArgument as error:
            return fence_pb2.ExecutionInfo(**serving.failure(error))
