"""What the device reports and declines."""

from contextlib import suppress
from importlib import metadata

from nnhal.common.model.capabilities import WORST_PERFORMANCE, Capabilities
from nnhal.common.model.enums import DeviceType, OperandType
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.op import RuleViolation
from nnhal.common.runtime.driver import Driver
from nnhal.common.support.about import software_version
from nnhal.common.support.errors import BadInput
from nnhal.common.validation.valid_model import Node, ValidModel
from nnhal.server.drivers._rules import first_fault
from nnhal.server.drivers.xnnpack.executable import XnnpackExecutable
from nnhal.server.drivers.xnnpack.graph import Graph, TooLarge
from nnhal.server.drivers.xnnpack.lowerings import LOWERINGS
from nnhal.server.drivers.xnnpack.program import silence_greeting

_MAX_THREADS = 256
# Within this, the product of two scales, and the square of any value, is a normal float32.
_SCALE_BITS = 50
_UNSUPPORTED = (OperandType.TENSOR_QUANT16_ASYMM, OperandType.TENSOR_QUANT16_SYMM)


class XnnpackDriver(Driver):
    """Runs models in LiteRT with XNNPACK. Each execution uses `threads` threads."""

    name = "nnhal-xnnpack"
    type = DeviceType.CPU
    # What it runs, it runs as fast as a client's own CPU would with LiteRT.
    capabilities = Capabilities(
        tuple(
            (kind, WORST_PERFORMANCE if kind in _UNSUPPORTED else even)
            for kind, even in Capabilities().operand_performance
        ),
        if_performance=WORST_PERFORMANCE,
        while_performance=WORST_PERFORMANCE,
    )

    def __init__(self, threads: int = 1) -> None:
        if not isinstance(threads, int) or not 1 <= threads <= _MAX_THREADS:
            raise BadInput(
                f"driver xnnpack: option threads is {threads!r}, must be from 1 to {_MAX_THREADS}"
            )
        silence_greeting()
        self._threads = threads
        litert = metadata.version("ai-edge-litert")
        self.version_string = f"{software_version()} (LiteRT {litert})"

    def why_unsupported(self, node: Node) -> str | None:
        if (lowering := LOWERINGS.get(node.op.name)) is None or lowering.op is not node.op:
            return f"{node.op.name} has no lowering to LiteRT"
        if reason := first_fault(node, _tensor_fault) or lowering.rule(node):
            return reason
        try:
            with suppress(NotKnownYet):
                lowering.apply(Graph(), node, list(node.model_tensors), {})
        except RuleViolation as violation:
            return f"{node.place(violation.param)} {violation.fact}"
        except TooLarge as fault:
            return str(fault)
        return None

    def prepare(self, model: ValidModel) -> XnnpackExecutable:
        return XnnpackExecutable(model, self._threads)


def _tensor_fault(tensor: Tensor) -> str | None:
    if tensor.type in _UNSUPPORTED:
        return f"is {tensor.type.name}; only 8-bit quantization is supported"
    quant = tensor.channel_quant
    for scale in quant.scales if quant else [tensor.scale] * tensor.is_quantized:
        if not 2.0**-_SCALE_BITS <= scale <= 2.0**_SCALE_BITS:
            return f"has scale {scale:.9g}, outside [2^-{_SCALE_BITS}, 2^{_SCALE_BITS}]"
    return None
