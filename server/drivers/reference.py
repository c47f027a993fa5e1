"""The reference device: the kernels of the operation definitions, in numpy."""

from nnhal.common.model.enums import DeviceType
from nnhal.common.runtime.driver import Driver, Executable
from nnhal.common.runtime.executor import Executor
from nnhal.common.support.about import software_version
from nnhal.common.validation.valid_model import Node, ValidModel


class ReferenceDriver(Driver):
    """Runs every defined operation, those of a subclass's `extensions` included."""

    name = "nnhal-reference"
    type = DeviceType.CPU
    version_string = software_version()

    def why_unsupported(self, node: Node) -> str | None:
        return None

    def prepare(self, model: ValidModel) -> Executable:
        return Executor(model)
