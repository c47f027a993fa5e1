"""A HAL 1.1 device as a client calls it."""

from typing import Any, ClassVar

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
    calls: ClassVar[Any] = device_pb2

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        device = device_pb2_grpc.IDeviceStub(link.channel)
        self._get_capabilities = device.getCapabilities_1_1
        self._get_supported_operations = device.getSupportedOperations_1_1
        self._prepare_model = device.prepareModel_1_1

    def prepare(
        self, model: Wire, preference: int = ExecutionPreference.FAST_SINGLE_ANSWER
    ) -> Preparation:
        return v1_0.read_preparation(*self._prepare(model=model, preference=preference))
