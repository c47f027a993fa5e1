"""The service of HAL 1.1."""

from collections.abc import Iterator

import grpc

from nnhal.common.hosting.host import Host
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_0.serving import DeviceServicerBase, answer
from nnhal.hal_v1_1.convert import Codec
from nnhal.hal_v1_1.stubs import device_pb2, device_pb2_grpc


def add_services(server: grpc.Server, host: Host) -> None:
    """Adds the services that are new in this version to `server`."""
    device_pb2_grpc.add_IDeviceServicer_to_server(DeviceServicer(host), server)


class DeviceServicer(DeviceServicerBase):
    codec = Codec()

    def getCapabilities_1_1(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return answer(device_pb2.GetCapabilitiesReply, self.capabilities)

    def getSupportedOperations_1_1(self, call: Wire, context: grpc.ServicerContext) -> Wire:
        return self.supported_operations(call, context)

    def prepareModel_1_1(self, call: Wire, context: grpc.ServicerContext) -> Iterator[Wire]:
        return self.prepare_events(call, context, call.preference)
