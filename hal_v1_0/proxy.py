"""A HAL 1.0 device as a client calls it. Later versions subclass the proxy.

A proxy sends wire messages as they are, valid or not, and reports what came back.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Protocol

from nnhal.common.model.capabilities import Capabilities
from nnhal.common.model.enums import DeviceStatus, ErrorStatus, ExecutionPreference, Version
from nnhal.common.model.graph import Model
from nnhal.common.model.info import DeviceInfo
from nnhal.common.model.replies import (
    CompilationCache,
    ExecutionResult,
    Mode,
    Preparation,
    Supported,
)
from nnhal.common.model.request import RequestArgument
from nnhal.common.support.errors import BadInput, ProtocolError
from nnhal.hal_v1_0.convert import Codec, Wire, write_arguments
from nnhal.hal_v1_0.stubs import device_pb2, device_pb2_grpc, types_pb2
from nnhal.hal_v1_0.transport.link import NO_ARGUMENTS, Link, checked, read_reply
from nnhal.hal_v1_0.transport.pools import SentPools


class Runner(Protocol):
    """Executes one prepared model in one mode."""

    mode: Mode

    def execute(self, request: Wire, measure: int = 0) -> ExecutionResult: ...

    def close(self) -> None: ...


class Proxy:
    """The 1.0 interface of a device."""

    codec: ClassVar[Codec] = Codec()
    # The module with this version's request messages.
    calls: ClassVar[Any] = device_pb2
    modes: ClassVar[Sequence[Mode]] = (Mode.ASYNC,)
    reports_shapes: ClassVar[bool] = False
    # Whether an argument may have padding. Its length is then exactly its size, if that is known.
    has_padding: ClassVar[bool] = False

    def __init__(self, link: Link) -> None:
        self.link = link
        self.version = self.codec.version
        device = device_pb2_grpc.IDeviceStub(link.channel)
        self._get_status = device.getStatus
        self._get_capabilities = device.getCapabilities
        self._get_supported_operations = device.getSupportedOperations
        self._prepare_model = device.prepareModel
        self._executions = {Mode.ASYNC: device_pb2_grpc.IPreparedModelStub(link.channel).execute}

    @classmethod
    def of_version(cls, version: Version) -> type["Proxy"]:
        """Returns the class for one of the versions that this class's package serves."""
        return cls

    def preparers(self) -> Mapping[str, "Proxy"]:
        """Returns a proxy for each method that prepares a model, by the method's name."""
        return {"prepareModel": self}

    def status(self, timeout: float | None = None) -> DeviceStatus:
        value = self.link.call(self._get_status, NO_ARGUMENTS, timeout).device_status
        if value not in list(DeviceStatus):
            raise ProtocolError(f"getStatus answered with {value}, which is no DeviceStatus")
        return DeviceStatus(value)

    def name(self) -> str:
        return str(checked(self.link.call(self.link.host.getName, NO_ARGUMENTS)).name)

    def capabilities(self) -> Capabilities:
        reply = checked(self.link.call(self._get_capabilities, NO_ARGUMENTS))
        return self.codec.read_capabilities(reply.capabilities)

    def info(self) -> DeviceInfo:
        return DeviceInfo(self.version, self.name(), self.status(), self.capabilities())

    @contextmanager
    def sent_model(self, model: Model, register: bool = False) -> Iterator[Wire]:
        """Yields the message of `model`, whose pools the device can see until the block ends."""
        wire, pools = self.codec.write_model(model)
        with SentPools(self.link, pools, register) as sent:
            wire.pools.extend(sent.memories)
            yield wire

    def supported_operations(self, model: Wire) -> Supported:
        call = self.calls.GetSupportedOperationsRequest(model=model)
        reply = self.link.call(self._get_supported_operations, call)
        return Supported(
            **read_reply(reply),
            operations=tuple(reply.supported_operations),
            reasons=dict(reply.reasons),
        )

    def prepare(
        self, model: Wire, preference: int = ExecutionPreference.FAST_SINGLE_ANSWER
    ) -> Preparation:
        """Calls prepareModel. HAL 1.0 has no preference, so it is ignored."""
        return read_preparation(*self._prepare(model=model))

    def prepare_with_cache(self, model: Wire, preference: int, token: bytes) -> Preparation:
        """Prepares a model and asks for a compilation cache, which needs 1.2 to be given."""
        return self.prepare(model, preference)

    def prepare_from_cache(self, cache: CompilationCache) -> Preparation:
        raise BadInput(f"HAL {self.version} has no compilation caching")

    def write_request(
        self,
        inputs: Sequence[RequestArgument],
        outputs: Sequence[RequestArgument],
        pools: SentPools,
    ) -> Wire:
        """Returns a Request for a Runner, with all that this interface can say of an argument."""
        return write_request(inputs, outputs, pools)

    def runner(self, model_id: str, mode: Mode) -> Runner:
        """Returns a Runner for a prepared model in one mode. Close it after use."""
        if mode not in self.modes:
            raise BadInput(f"HAL {self.version} has no {mode} execution; use {self.modes[0]}")
        return _Calls(self, model_id, mode)

    def execute(self, model_id: str, request: Wire, mode: Mode, measure: int) -> ExecutionResult:
        """Executes a request with one call, async or sync."""
        call = self._execution(model_id, request, measure)
        if mode is Mode.ASYNC:
            return self._read_result(*self.link.callback(self._executions[mode], call))
        result = self.link.call(self._executions[mode], call)
        return self._read_result(result, read_reply(result))

    def _execution(self, model_id: str, request: Wire, measure: int) -> Wire:
        """Returns the message of an execute call. HAL 1.0 has no timing."""
        return device_pb2.ExecuteRequest(prepared_model_id=model_id, request=request)

    def _read_result(self, result: Wire, reply: dict[str, Any]) -> ExecutionResult:
        return ExecutionResult(**reply, pools=read_written_pools(result))

    def _prepare(self, **fields: Any) -> tuple[Wire, dict[str, Any]]:
        return self.link.callback(self._prepare_model, self.calls.PrepareModelRequest(**fields))


class _Calls:
    def __init__(self, proxy: Proxy, model_id: str, mode: Mode) -> None:
        self._proxy, self._model_id, self.mode = proxy, model_id, mode

    def execute(self, request: Wire, measure: int = 0) -> ExecutionResult:
        return self._proxy.execute(self._model_id, request, self.mode, measure)

    def close(self) -> None:
        return


def write_request(
    inputs: Sequence[RequestArgument], outputs: Sequence[RequestArgument], pools: SentPools
) -> Wire:
    return types_pb2.Request(
        inputs=write_arguments(inputs), outputs=write_arguments(outputs), pools=pools.memories
    )


def read_preparation(result: Wire, reply: dict[str, Any]) -> Preparation:
    preparation = Preparation(**reply, model_id=result.prepared_model_id)
    if bool(preparation.model_id) != (preparation.status is ErrorStatus.NONE):
        has = "a" if preparation.model_id else "no"
        raise ProtocolError(f"a preparation ended with {preparation} and {has} prepared model")
    return preparation


def read_written_pools(result: Wire) -> dict[int, bytes]:
    written = result.pools[:]
    pools = {pool.pool_index: pool.data for pool in written}
    if len(pools) != len(written):
        raise ProtocolError("a result has the same pool twice")
    return pools
