"""The reference device: the kernels of the operation definitions, in numpy."""

from nnhal.common import DeviceType, Driver, Executable, Executor, Node, ValidModel
from nnhal.common.runtime import software_version


class ReferenceDriver(Driver):
    """Runs every defined operation, those of a subclass's `extensions` included."""

    name = "nnhal-reference"
    type = DeviceType.CPU
    version_string = software_version()

    def why_unsupported(self, node: Node) -> str | None:
        return None

    def prepare(self, model: ValidModel) -> Executable:
        return Executor(model)
