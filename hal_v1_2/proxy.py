"""A HAL 1.2 device as a client calls it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from nnhal.common.model.enums import DeviceType, ExecutionPreference
from nnhal.common.model.graph import ExtensionOperandType
from nnhal.common.model.info import DeviceInfo, ExtensionInfo
from nnhal.common.model.replies import CompilationCache, ExecutionResult, Mode, Preparation
from nnhal.common.support.errors import ProtocolError
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.proxy import Runner, read_preparation
from nnhal.hal_v1_0.transport.link import NO_ARGUMENTS, Link, checked
from nnhal.hal_v1_0.transport.pools import SentPools, discard, read_pool
from nnhal.hal_v1_1 import proxy as v1_1
from nnhal.hal_v1_2.burst.client import Burst, open_burst
from nnhal.hal_v1_2.burst.local_client import open_local_burst
from nnhal.hal_v1_2.convert import Codec
from nnhal.hal_v1_2.results import read_result
from nnhal.hal_v1_2.stubs import device_pb2, device_pb2_grpc


class Proxy(v1_1.Proxy):
    """The 1.2 interface of a device."""

    codec = Codec()
    calls: ClassVar[Any] = device_pb2
    modes: ClassVar[Sequence[Mode]] = (Mode.ASYNC, Mode.SYNC, Mode.BURST)
    reports_shapes = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        device = self._device_1_2 = device_pb2_grpc.IDeviceStub(link.channel)
        self._get_capabilities = device.getCapabilities_1_2
        self._get_supported_operations = device.getSupportedOperations_1_2
        self._prepare_model = device.prepareModel_1_2
        self._prepare_model_from_cache = device.prepareModelFromCache
        prepared = device_pb2_grpc.IPreparedModelStub(link.channel)
        self._executions = {
            Mode.ASYNC: prepared.execute_1_2,
            Mode.SYNC: prepared.executeSynchronously,
        }
        self.configure_burst = prepared.configureExecutionBurst

    def version_string(self) -> str:
        return str(self._ask(self._device_1_2.getVersionString).version)

    def device_type(self) -> DeviceType:
        value = self._ask(self._device_1_2.getType).type
        if value not in list(DeviceType):
            raise ProtocolError(f"getType answered with {value}, which is no DeviceType")
        return DeviceType(value)

    def extensions(self) -> list[ExtensionInfo]:
        return [
            ExtensionInfo(
                extension.name,
                tuple(
                    ExtensionOperandType(extension.name, t.type, t.is_tensor, t.byte_size)
                    for t in extension.operand_types
                ),
            )
            for extension in self._ask(self._device_1_2.getSupportedExtensions).extensions
        ]

    def cache_files_needed(self) -> tuple[int, int]:
        reply = self._ask(self._device_1_2.getNumberOfCacheFilesNeeded)
        return reply.num_model_cache, reply.num_data_cache

    def info(self) -> DeviceInfo:
        num_model_cache, num_data_cache = self.cache_files_needed()
        return replace(
            super().info(),
            version_string=self.version_string(),
            type=self.device_type(),
            extensions=self.extensions(),
            num_model_cache=num_model_cache,
            num_data_cache=num_data_cache,
        )

    def prepare(
        self, model: Wire, preference: int = ExecutionPreference.FAST_SINGLE_ANSWER
    ) -> Preparation:
        return self.prepare_with_cache(model, preference, b"", (0, 0))

    def prepare_with_cache(
        self, model: Wire, preference: int, token: bytes, files: tuple[int, int] | None = None
    ) -> Preparation:
        """Prepares a model, offering `files` model and data caches: by default those needed."""
        num_model_cache, num_data_cache = files or self.cache_files_needed()
        result, reply = self._prepare(
            model=model,
            preference=preference,
            num_model_cache=num_model_cache,
            num_data_cache=num_data_cache,
            token=token,
        )
        preparation = read_preparation(result, reply)
        if not result.model_cache and not result.data_cache:
            return preparation
        saved = self._cache_files(result.model_cache), self._cache_files(result.data_cache)
        return replace(preparation, cache=CompilationCache(token, *saved))

    def prepare_from_cache(self, cache: CompilationCache) -> Preparation:
        with SentPools(self.link, [*cache.model_cache, *cache.data_cache]) as sent:
            split = len(cache.model_cache)
            return self.prepare_from_memories(
                sent.memories[:split], sent.memories[split:], cache.token
            )

    def prepare_from_memories(
        self, model_cache: Sequence[Wire], data_cache: Sequence[Wire], token: bytes
    ) -> Preparation:
        return read_preparation(
            *self._prepare_from_cache(model_cache=model_cache, data_cache=data_cache, token=token)
        )

    def runner(self, model_id: str, mode: Mode) -> Runner:
        """Returns a Runner. BURST is on the stream, and LOCAL_BURST may raise NoLocalBurst."""
        if mode is Mode.LOCAL_BURST:
            return self.local_burst(model_id)
        is_stream = mode in (Mode.BURST, Mode.STREAM_BURST)
        return self.burst(model_id) if is_stream else super().runner(model_id, mode)

    def burst(self, model_id: str, try_local: bool = False) -> Burst:
        open_one = open_local_burst if try_local else open_burst
        return open_one(self.link, self.configure_burst, model_id)

    def local_burst(self, model_id: str) -> Burst:
        burst = self.burst(model_id, try_local=True)
        if burst.why_not_local:
            burst.close()
            raise burst.why_not_local
        return burst

    def _execution(self, model_id: str, request: Wire, measure: int) -> Wire:
        call: Wire = device_pb2.ExecuteRequest(prepared_model_id=model_id, request=request)
        call.measure = measure
        return call

    def _read_result(self, result: Wire, reply: dict[str, Any]) -> ExecutionResult:
        return read_result(result, reply)

    def _prepare_from_cache(self, **fields: Any) -> tuple[Wire, dict[str, Any]]:
        call = self.calls.PrepareModelFromCacheRequest(**fields)
        return self.link.callback(self._prepare_model_from_cache, call)

    def _ask(self, method: Any) -> Wire:
        return checked(self.link.call(method, NO_ARGUMENTS))

    def _cache_files(self, memories: Sequence[Wire]) -> list[bytes]:
        files = []
        for memory in memories:
            if memory.HasField("pool_id"):
                files.append(bytes(read_pool(self.link, memory.pool_id)))
                discard(self.link, memory.pool_id)
            elif memory.size:
                raise ProtocolError("a cache file must come as data or as a registered pool")
            else:
                files.append(memory.data)
        return files
