"""The services of HAL 1.2."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import grpc

from nnhal.common.hosting.call_kind import CallKind
from nnhal.common.hosting.host import Caller, Host
from nnhal.common.hosting.turns import task_of
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Buffer
from nnhal.common.validation.valid_model import ValidModel
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.execution import launch_execution
from nnhal.hal_v1_0.serving import (
    DeviceServicerBase,
    Servicer,
    Work,
    answer,
    callback,
    read_pools,
)
from nnhal.hal_v1_0.transport.link import CHUNK_BYTES
from nnhal.hal_v1_2 import cache
from nnhal.hal_v1_2.burst.local_server import carry_burst
from nnhal.hal_v1_2.burst.server import serve_burst
from nnhal.hal_v1_2.convert import Codec
from nnhal.hal_v1_2.results import read_measure, result_fields
from nnhal.hal_v1_2.stubs import device_pb2, device_pb2_grpc, types_pb2

CARRIERS = {"/nnhal.v1_2.IPreparedModel/configureExecutionBurst": carry_burst}
_log = logging.getLogger("nnhal.server")


def add_services(server: grpc.Server, host: Host) -> None:
    """Adds the services that are new in this version to `server`."""
    device_pb2_grpc.add_IDeviceServicer_to_server(DeviceServicer(host), server)
    device_pb2_grpc.add_IPreparedModelServicer_to_server(PreparedModelServicer(host), server)


class DeviceServicer(DeviceServicerBase):
    codec = Codec()

    def getVersionString(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        driver = self.host.device.driver
        return answer(device_pb2.GetVersionStringReply, lambda: {"version": driver.version_string})

    def getType(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(device_pb2.GetTypeReply, lambda: {"type": self.host.device.driver.type})

    def getCapabilities_1_2(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(device_pb2.GetCapabilitiesReply, self.capabilities)

    def getSupportedExtensions(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        def work() -> dict[str, Any]:
            extensions = [
                {
                    "name": extension.name,
                    "operand_types": [
                        {"type": t.code, "is_tensor": t.is_tensor, "byte_size": t.byte_size}
                        for t in extension.operand_types
                    ],
                }
                for extension in self.host.device.driver.extensions
            ]
            return {"extensions": extensions}

        return answer(device_pb2.GetSupportedExtensionsReply, work)

    def getSupportedOperations_1_2(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return self.supported_operations(call, context)

    def getNumberOfCacheFilesNeeded(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return device_pb2.GetNumberOfCacheFilesNeededReply(
            num_model_cache=cache.NUM_MODEL_CACHE, num_data_cache=cache.NUM_DATA_CACHE
        )

    def prepareModel_1_2(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        caller = self.caller(context)

        def launch() -> Work:
            model = self.validated(caller, call.model, call.preference)
            return lambda: self.prepare_and_save(caller, model, call)

        return callback(device_pb2.PrepareModelEvent, launch)

    def prepareModelFromCache(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        caller = self.caller(context)

        def launch() -> Work:
            model = self.from_cache(caller, call)
            return lambda: self.prepare(caller, model)

        return callback(device_pb2.PrepareModelEvent, launch)

    def prepare_and_save(self, caller: Caller, model: ValidModel, call: Wire) -> dict[str, Any]:
        return self.prepare(caller, model) | self._cache_files(caller, model, call)

    def from_cache(self, caller: Caller, call: Wire) -> ValidModel:
        model_cache = read_pools(caller, call.model_cache, "model cache file")
        data_cache = read_pools(caller, call.data_cache, "data cache file")
        size = sum(map(len, [*model_cache, *data_cache]))
        with self.host.memory.claim(size, "a copy of the cache files"):
            wire, pools, settings = self.host.resources.run(
                task_of("checking a cache"),
                cache.load,
                self.host,
                self.codec,
                model_cache,
                data_cache,
                call.token,
            )
            return replace(self.validated_with(wire, pools), **settings)

    def _cache_files(self, caller: Caller, model: ValidModel, call: Wire) -> dict[str, Any]:
        if cache.why_not_cacheable(call.num_model_cache, call.num_data_cache, call.token):
            return {}
        try:
            graphs = (model.model, *model.model.referenced)
            size = sum(len(o.value or b"") for graph in graphs for o in graph.operands)
            with self.host.memory.claim(size, "the cache files"):
                files = self.host.resources.run(
                    task_of("caching", model), cache.save, self.host, self.codec, model, call.token
                )
                # Neither gets an id until there is room for both.
                kept = [f if len(f) <= CHUNK_BYTES else caller.pool_of(f) for f in files]
            graph, data = (_memory(caller, contents) for contents in kept)
            return {"model_cache": [graph], "data_cache": [data]}
        except (HalError, MemoryError) as error:  # Trouble with a cache never fails a preparation.
            _log.warning("a compilation cache was not saved: %s", str(error))
            return {}


def _memory(caller: Caller, contents: Buffer) -> dict[str, Any]:
    if len(contents) <= CHUNK_BYTES:
        return {"data": bytes(contents)}
    return {"pool_id": caller.add(contents)}


class PreparedModelServicer(Servicer):
    def execute_1_2(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        return callback(device_pb2.ExecuteEvent, lambda: self._launch(call, context))

    def executeSynchronously(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(types_pb2.ExecutionResult, lambda: self._launch(call, context)())

    @CallKind.BURST
    def configureExecutionBurst(
        self, messages: Iterator[Wire], context: grpc.ServicerContext
    ) -> Iterator[Wire]:
        return serve_burst(self.caller(context), messages)

    def _launch(self, call: Wire, context: grpc.ServicerContext) -> Work:
        caller, measure = self.caller(context), read_measure(call.measure)
        run = launch_execution(caller, call, call.request.pools, Version.V1_2, measure)
        return lambda: result_fields(run())
