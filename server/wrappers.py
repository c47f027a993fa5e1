"""Stand-ins that pass everything on to a good device, but for one step."""

from collections.abc import Callable, Sequence

from nnhal.common.device import Device, PreparedModel
from nnhal.common.driver import Driver, Executable
from nnhal.common.enums import Version
from nnhal.common.model import Array, Model
from nnhal.common.node import Node
from nnhal.common.replies import Execution
from nnhal.common.request import Request, ValidRequest
from nnhal.common.validation import ValidModel


class DriverWrapper(Driver):
    def __init__(self, inner: Driver) -> None:
        self.inner = inner
        self.name, self.type, self.version_string = inner.name, inner.type, inner.version_string
        self.capabilities, self.extensions = inner.capabilities, inner.extensions

    def why_unsupported(self, node: Node) -> str | None:
        return self.inner.why_unsupported(node)

    def prepare(self, model: ValidModel) -> Executable:
        return self.inner.prepare(model)


class Runs:
    """An Executable made of a function."""

    def __init__(self, run: Callable[[Sequence[Array | None]], Sequence[Array]]) -> None:
        self._run = run

    def run(self, inputs: Sequence[Array | None]) -> Sequence[Array]:
        return self._run(inputs)


class DeviceWrapper(Device):
    def __init__(self, inner: Device) -> None:
        self.inner = inner

    @property
    def driver(self) -> Driver:
        return self.inner.driver

    @driver.setter
    def driver(self, driver: Driver) -> None:
        self.inner.driver = driver

    def validate(self, model: Model, version: Version) -> ValidModel:
        return self.inner.validate(model, version)

    def declined(self, model: ValidModel) -> dict[int, str]:
        return self.inner.declined(model)

    def prepare(self, model: ValidModel) -> PreparedModel:
        return self.inner.prepare(model)


class PreparedWrapper(PreparedModel):
    def __init__(self, inner: PreparedModel) -> None:
        self.inner = inner
        self.model = inner.model

    def validate(self, request: Request, version: Version) -> ValidRequest:
        return self.inner.validate(request, version)

    def execute(self, request: ValidRequest, measure: bool) -> Execution:
        return self.inner.execute(request, measure)
