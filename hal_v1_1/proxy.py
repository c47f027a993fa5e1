"""A HAL 1.1 device as a client calls it."""

from typing import Any

from nnhal.common.model.enums import ExecutionPreference
from nnhal.common.model.replies import Preparation
from nnhal.hal_v1_0 import proxy as v1_0
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.transport.link import Link
from nnhal.hal_v1_1.convert import Codec
from nnhal.hal_v1_1.stubs import device_pb2, device_pb2_grpc


class Proxy(v1_0.Proxy):
    """The 1.1 interface of a device."""

    codec = Codec()

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._device_1_1 = device_pb2_grpc.IDeviceStub(link.channel)

    def prepare(
        self, model: Wire, preference: int = ExecutionPreference.FAST_SINGLE_ANSWER
    ) -> Preparation:
        call: Wire = device_pb2.PrepareModelRequest(model=model)
        call.preference = preference
        return v1_0.read_preparation(*self.link.callback(self._device_1_1.prepareModel_1_1, call))

    def _get_capabilities(self) -> Any:
        return self._device_1_1.getCapabilities_1_1

    def _get_supported_operations(self, model: Wire) -> Wire:
        call = device_pb2.GetSupportedOperationsRequest(model=model)
        return self.link.call(self._device_1_1.getSupportedOperations_1_1, call)
