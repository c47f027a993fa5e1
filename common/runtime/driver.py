"""The interface that a driver implements. It has no gRPC and no versions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from nnhal.common.model.capabilities import Capabilities
from nnhal.common.model.enums import DeviceType
from nnhal.common.model.graph import Array
from nnhal.common.operations.extension import Extension
from nnhal.common.validation.valid_model import Node, ValidModel


class Executable(Protocol):
    """A prepared model."""

    def run(self, inputs: Sequence[Array | None]) -> Sequence[Array]:
        """Returns the outputs, in the model's order and dtypes. Many threads may call it at once.

        `inputs` are read-only and valid only during the call; None is an omitted one. Raise a
        HalError to choose the status; anything else becomes GENERAL_FAILURE.

        A `run` that also has a parameter `output_buffers=None` may be given, for each output, None
        or a writable C-contiguous array of its dtype and shape. It may compute into that array and
        return it, which saves a copy; any other result is copied. The client can change these
        arrays at any time, so never read a shape or an index back from one.
        """


class Driver(ABC):
    """The part of a device that computes. It sees only validated models and requests."""

    name: str = "nnhal-driver"
    type: DeviceType = DeviceType.OTHER
    version_string: str = "1"
    capabilities: Capabilities = Capabilities()
    extensions: Sequence[Extension] = ()

    @abstractmethod
    def why_unsupported(self, node: Node) -> str | None:
        """Returns why the driver declines this operation, or None as a promise to run it."""

    @abstractmethod
    def prepare(self, model: ValidModel) -> Executable:
        """Compiles a model of which the driver declined no operation."""
