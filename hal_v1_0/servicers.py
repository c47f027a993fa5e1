"""The services of HAL 1.0."""

from collections.abc import Iterator
from functools import partial
from operator import methodcaller
from queue import SimpleQueue
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass

from nnhal.common.hosting.call_kind import CallKind
from nnhal.common.hosting.host import Host
from nnhal.common.model.enums import DeviceStatus, Version
from nnhal.common.model.errors import InvalidArgument
from nnhal.hal_v1_0.convert import Codec, Wire
from nnhal.hal_v1_0.execution import launch_execution, result_fields
from nnhal.hal_v1_0.serving import (
    DeviceServicerBase,
    Servicer,
    Work,
    answer,
    callback,
    failure,
)
from nnhal.hal_v1_0.stubs import device_pb2, device_pb2_grpc, host_pb2, types_pb2
from nnhal.hal_v1_0.transport.chunks import Chunk, parse_chunk
from nnhal.hal_v1_0.transport.link import CHUNK_BYTES
from nnhal.hal_v1_0.transport.sharing import shared_pool

_HANDLERS: dict[tuple[bool, bool], Any] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
}


def add_services(server: grpc.Server, host: Host) -> None:
    """Adds the services that are new in this version to `server`."""
    add_host(server, host)
    device_pb2_grpc.add_IDeviceServicer_to_server(DeviceServicer(host), server)
    device_pb2_grpc.add_IPreparedModelServicer_to_server(PreparedModelServicer(host), server)


def add_host(server: grpc.Server, host: Host) -> None:
    """Adds IHost as the generated function would, but lets a Chunk stand in for its message."""
    servicer = HostServicer(host)
    service, handlers = host_pb2.DESCRIPTOR.services_by_name["IHost"], {}
    for method in service.methods:
        kind = GetMessageClass(method.input_type)
        handlers[method.name] = _HANDLERS[method.client_streaming, method.server_streaming](
            getattr(servicer, method.name),
            partial(parse_chunk, kind) if kind is host_pb2.PoolChunk else kind.FromString,
            methodcaller("SerializeToString"),
        )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(service.full_name, handlers)]
    )
    server.add_registered_method_handlers(service.full_name, handlers)


class DeviceServicer(DeviceServicerBase):
    codec = Codec()

    def getCapabilities(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(device_pb2.GetCapabilitiesReply, self.capabilities)

    def getSupportedOperations(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return self.supported_operations(call, context)

    def prepareModel(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        return self.prepare_events(call, context)

    def getStatus(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return device_pb2.GetStatusReply(device_status=DeviceStatus.AVAILABLE.name)


class PreparedModelServicer(Servicer):
    def execute(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        def launch() -> Work:
            run = launch_execution(self.caller(context), call, call.request.pools, Version.V1_0)
            return lambda: result_fields(run())

        return callback(device_pb2.ExecuteEvent, launch)


class HostServicer(Servicer):
    def getName(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(host_pb2.GetNameReply, lambda: {"name": self.host.device.driver.name})

    @CallKind.SESSION
    def openSession(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        ended: SimpleQueue[list[object]] = SimpleQueue()
        owner = self.host.objects.open_session(self.caller(context).identity)

        def end() -> None:
            ended.put(self.host.objects.close_session(owner))

        if not context.add_callback(end):  # The client has already gone.
            end()
        yield host_pb2.OpenSessionReply(session_id=owner.session)
        ended.get().clear()  # Here, since `end` runs on the thread that accepts every call.

    @CallKind.FREE
    def release(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        def work() -> dict[str, Any]:
            self.caller(context).release(call.id)
            return {}

        return answer(types_pb2.Status, work)

    @CallKind.COLLECT  # A large device buffer is read through a new pool.
    def registerPool(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        def work() -> dict[str, Any]:
            caller = self.caller(context)
            pool = shared_pool(caller, call.size, call.sharing) or caller.new_pool(call.size)
            return {"pool_id": caller.add(pool)}

        return answer(host_pb2.RegisterPoolReply, work)

    def writePool(self, chunks: Iterator[Wire], context: grpc.ServicerContext) -> Wire:
        caller = self.caller(context)
        for chunk in chunks:
            data = chunk.data
            try:
                _range_of(caller.pool(chunk.pool_id), chunk.offset, len(data))[:] = data
            except InvalidArgument as error:
                return types_pb2.Status(**failure(error))
        return types_pb2.Status()

    @CallKind.COLLECT
    def readPool(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        try:
            pool = self.caller(context).pool(call.pool_id)
            wanted = _range_of(pool, call.offset, call.length or max(0, len(pool) - call.offset))
        except InvalidArgument as error:
            yield host_pb2.ReadPoolReply(**failure(error))
            return
        for start in range(0, len(wanted), CHUNK_BYTES):
            yield Chunk(host_pb2.ReadPoolReply(), wanted[start : start + CHUNK_BYTES])


def _range_of(pool: memoryview, offset: int, length: int) -> memoryview:
    if offset + length > len(pool):
        raise InvalidArgument(f"bytes {offset} to {offset + length} of a pool of {len(pool)}")
    return pool[offset : offset + length]
