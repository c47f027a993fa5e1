"""The services of the AIDL HAL. A device has one version, and lacks the methods of later ones."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import grpc

from nnhal.common.hosting.call_kind import CallKind
from nnhal.common.hosting.host import Caller, Host
from nnhal.common.model.enums import Priority, Version
from nnhal.common.model.replies import NO_TIMING
from nnhal.common.runtime.footprint import BOOKKEEPING_BYTES
from nnhal.hal_aidl import arguments
from nnhal.hal_aidl.arguments import copy_time, execution_call
from nnhal.hal_aidl.convert import codec_of
from nnhal.hal_aidl.objects import Burst, ReusableExecution
from nnhal.hal_aidl.results import write_result, write_timing
from nnhal.hal_aidl.stubs import device_pb2, device_pb2_grpc, execution_pb2, execution_pb2_grpc
from nnhal.hal_v1_0.convert import Wire, read_enum
from nnhal.hal_v1_0.servicers import add_host
from nnhal.hal_v1_0.serving import Servicer, Work
from nnhal.hal_v1_2.burst.local_server import carry_burst
from nnhal.hal_v1_2.burst.server import serve_burst
from nnhal.hal_v1_2.results import read_timing
from nnhal.hal_v1_3 import servicers as v1_3
from nnhal.hal_v1_3.buffers import Buffers
from nnhal.hal_v1_3.execution import budget_of, launch_request, run_within, validating_within
from nnhal.hal_v1_3.fenced import launch_fenced_call
from nnhal.hal_v1_3.servicers import answer, callback
from nnhal.hal_v1_3.stubs import device_pb2 as older_calls
from nnhal.hal_v1_3.stubs import fence_pb2_grpc
from nnhal.hal_v1_3.stubs.types_pb2 import Status

CARRIERS = {"/nnhal.aidl.ILocalBurst/configure": carry_burst}
_Context = grpc.ServicerContext


def add_services(server: grpc.Server, host: Host) -> None:
    """Adds all the services of a device of `host.version` to `server`."""
    buffers, fences = Buffers(), FenceServicer(host)
    add_host(server, host)
    fence_pb2_grpc.add_IFenceServicer_to_server(fences, server)
    own = server if host.version >= Version.AIDL4 else _WithoutVersion4(server)
    device_pb2_grpc.add_IDeviceServicer_to_server(DeviceServicer(host, buffers), own)
    device_pb2_grpc.add_IBufferServicer_to_server(v1_3.BufferServicer(host), own)
    prepared = PreparedModelServicer(host, buffers)
    execution_pb2_grpc.add_IPreparedModelServicer_to_server(prepared, own)
    execution_pb2_grpc.add_ILocalBurstServicer_to_server(prepared, own)
    execution_pb2_grpc.add_IBurstServicer_to_server(BurstServicer(host, buffers), own)
    execution_pb2_grpc.add_IExecutionServicer_to_server(ExecutionServicer(host), own)
    execution_pb2_grpc.add_IFencedExecutionCallbackServicer_to_server(fences, own)


class _WithoutVersion4:
    """Stands in for a server while services are added, and leaves out the methods of version 4."""

    def __init__(self, server: grpc.Server) -> None:
        self._server: Any = server

    def add_generic_rpc_handlers(self, handlers: object) -> None:
        return  # The next method gets the same ones, by name.

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, Any]) -> None:
        if service.endswith(".IExecution"):
            return
        newer = ("WithConfig", "createReusableExecution")
        kept = {name: handler for name, handler in handlers.items() if not name.endswith(newer)}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, kept)])
        self._server.add_registered_method_handlers(service, kept)


class DeviceServicer(v1_3.DeviceServicer):
    def __init__(self, host: Host, buffers: Buffers) -> None:
        super().__init__(host, buffers)
        self.codec = codec_of(host.version)

    def getInterfaceVersion(self, call: Wire, context: _Context) -> Wire:
        return device_pb2.GetInterfaceVersionReply(version=self.codec.version.aidl)

    def getCapabilities(self, call: Wire, context: _Context) -> Wire:
        return answer(device_pb2.GetCapabilitiesReply, self.capabilities)

    def getSupportedExtensions(self, call: Wire, context: _Context) -> Wire:
        older = super().getSupportedExtensions(call, context)
        return device_pb2.GetSupportedExtensionsReply.FromString(older.SerializeToString())

    def getNumberOfCacheFilesNeeded(self, call: Wire, context: _Context) -> Wire:
        older = super().getNumberOfCacheFilesNeeded(call, context)
        return device_pb2.NumberOfCacheFiles.FromString(older.SerializeToString())

    def getSupportedOperations(self, call: Wire, context: _Context) -> Wire:
        return self.supported_operations(call, context)

    def prepareModel(self, call: Wire, context: _Context) -> Iterator[Wire]:
        launch = partial(self._launch, self.caller(context), call.model, call, call.token)
        return callback(older_calls.PrepareModelEvent, launch)

    def prepareModelWithConfig(self, call: Wire, context: _Context) -> Iterator[Wire]:
        caller, config = self.caller(context), call.config

        def launch() -> Work:
            arguments.require_hints(config, config.compilation_hints)
            return self._launch(caller, call.model, config, config.cache_token)

        return callback(older_calls.PrepareModelEvent, launch)

    def prepareModelFromCache(self, call: Wire, context: _Context) -> Iterator[Wire]:
        caller = self.caller(context)

        def launch() -> Work:
            copy_time(call, "deadline", older := older_calls.PrepareModelRequest())
            with validating_within(budget := budget_of(older)):
                model = self.from_cache(caller, call)
            return partial(run_within, budget, lambda: self.prepare(caller, model))

        return callback(older_calls.PrepareModelEvent, launch)

    def allocate(self, call: Wire, context: _Context) -> Wire:
        def work() -> dict[str, Any]:
            return self._buffers.allocate(self.caller(context), arguments.allocation_call(call))

        return answer(device_pb2.DeviceBuffer, work)

    def _launch(self, caller: Caller, wire: Wire, settings: Wire, token: bytes) -> Work:
        copy_time(settings, "deadline", older := older_calls.PrepareModelRequest())
        budget, priority = budget_of(older), read_enum(Priority, settings.priority, "priority")
        with validating_within(budget):
            model = replace(self.validated(caller, wire, settings.preference), priority=priority)
        counts = {name: getattr(settings, name) for name in ("num_model_cache", "num_data_cache")}
        files = SimpleNamespace(token=token, **counts)
        return partial(run_within, budget, lambda: self.prepare_and_save(caller, model, files))


class _Executing(Servicer):
    def __init__(self, host: Host, buffers: Buffers) -> None:
        super().__init__(host)
        self._buffers = buffers

    def _execute(self, caller: Caller, model_id: str, call: Wire) -> Wire:
        older = execution_call(older_calls.ExecuteRequest, caller, model_id, call)
        copy_time(call, "deadline", older)
        return write_result(launch_request(caller, self._buffers, older)())


class PreparedModelServicer(_Executing):
    def executeSynchronously(self, call: Wire, context: _Context) -> Wire:
        work = partial(self._execute, self.caller(context), call.prepared_model_id, call)
        return answer(execution_pb2.ExecutionResult, work)

    def executeFenced(self, call: Wire, context: _Context) -> Wire:
        def work() -> dict[str, Any]:
            caller, kind = self.caller(context), older_calls.ExecuteFencedRequest
            older = execution_call(kind, caller, call.prepared_model_id, call)
            older.wait_for.extend(call.wait_for)
            copy_time(call, "deadline", older)
            copy_time(call, "duration", older)
            return launch_fenced_call(caller, self._buffers, older)

        return answer(older_calls.ExecuteFencedReply, work)

    executeSynchronouslyWithConfig = executeSynchronously
    executeFencedWithConfig = executeFenced

    def configureExecutionBurst(self, call: Wire, context: _Context) -> Wire:
        def work() -> dict[str, Any]:
            caller, burst = self.caller(context), Burst(call.prepared_model_id)
            caller.model(burst.model_id)
            self.host.memory.hold_for(burst, BOOKKEEPING_BYTES, "a burst")
            claim = self.host.bursts.claim(1, "a burst")
            try:
                return {"burst_id": caller.add(burst, burst.noun, claim)}
            except BaseException:
                claim.close()
                raise

        return answer(execution_pb2.ConfigureExecutionBurstReply, work)

    def createReusableExecution(self, call: Wire, context: _Context) -> Wire:
        def work() -> dict[str, Any]:
            caller = self.caller(context)
            execution = ReusableExecution(caller, self._buffers, call)
            return {"execution_id": caller.add(execution, execution.noun)}

        return answer(execution_pb2.CreateReusableExecutionReply, work)

    @CallKind.BURST
    def configure(self, messages: Iterator[Wire], context: _Context) -> Iterator[Wire]:
        """Serves ILocalBurst."""
        return serve_burst(self.caller(context), messages)


class BurstServicer(_Executing):
    def executeSynchronously(self, call: Wire, context: _Context) -> Wire:
        def work() -> Wire:
            caller = self.caller(context)
            burst = caller.get(call.burst_id, Burst, Burst.noun)
            arguments.require_memory_tokens(call)
            with burst:
                return self._execute(caller, burst.model_id, call)

        return answer(execution_pb2.ExecutionResult, work)

    executeSynchronouslyWithConfig = executeSynchronously

    @CallKind.FREE
    def releaseMemoryResource(self, call: Wire, context: _Context) -> Wire:
        def work() -> dict[str, Any]:
            self.caller(context).get(call.burst_id, Burst, Burst.noun)
            arguments.require_memory_token(call.memory_identifier_token)
            return {}

        return answer(Status, work)


class ExecutionServicer(Servicer):
    def executeSynchronously(self, call: Wire, context: _Context) -> Wire:
        caller = self.caller(context)
        return answer(
            execution_pb2.ExecutionResult, lambda: _of(caller, call).execute(caller, call)
        )

    def executeFenced(self, call: Wire, context: _Context) -> Wire:
        caller, reply = self.caller(context), older_calls.ExecuteFencedReply
        return answer(reply, lambda: _of(caller, call).execute_fenced(caller, call))


def _of(caller: Caller, call: Wire) -> ReusableExecution:
    return caller.get(call.execution_id, ReusableExecution, ReusableExecution.noun)


class FenceServicer(v1_3.FenceServicer):
    @CallKind.COLLECT
    def getExecutionInfo(self, call: Wire, context: _Context) -> Wire:
        older = super().getExecutionInfo(call, context)
        timings = {name: read_timing(older, name) for name in ("timing_launched", "timing_fenced")}
        measured: dict[str, Any] = {
            n: write_timing(t) for n, t in timings.items() if t != NO_TIMING
        }
        return execution_pb2.ExecutionInfo(
            status=older.status, message=older.message, pools=older.pools, **measured
        )
