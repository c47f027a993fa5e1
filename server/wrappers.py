"""Wrappers that forward every call. A profile or a fault overrides the ones that it changes."""

from collections.abc import Callable, Sequence

from nnhal.common.hosting.device import Device, PreparedModel
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array, Model
from nnhal.common.model.replies import ExecutionResult
from nnhal.common.model.request import Request
from nnhal.common.runtime.driver import Driver, Executable
from nnhal.common.validation.requests import ValidRequest
from nnhal.common.validation.valid_model import Node, ValidModel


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

    def execute(self, request: ValidRequest, measure: bool) -> ExecutionResult:
        return self.inner.execute(request, measure)
