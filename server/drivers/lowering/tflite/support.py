"""Which operations cannot be lowered to TFLite, and why."""

from contextlib import suppress

from nnhal.common import Node, NotKnownYet, OperandType, OperationType, Tensor
from nnhal.common.runtime import RuleViolation, first_fault
from nnhal.server.drivers.lowering.tflite.graph import Graph, TooLarge
from nnhal.server.drivers.lowering.tflite.operations import LOWERINGS

UNSUPPORTED_TYPES = (OperandType.TENSOR_QUANT16_ASYMM, OperandType.TENSOR_QUANT16_SYMM)
# Within this, the product of two scales, and the square of any value, is a normal float32.
_SCALE_BITS = 50


def why_unsupported(node: Node, runtime: str) -> str | None:
    """Returns why `node` cannot be lowered, or None. `runtime` is a name for the message."""
    if not isinstance(node.type, OperationType) or node.op.name not in LOWERINGS:
        return f"{node.op.name} has no lowering to {runtime}"
    lowering = LOWERINGS[node.op.name]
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


def _tensor_fault(tensor: Tensor) -> str | None:
    if tensor.type in UNSUPPORTED_TYPES:
        return f"is {tensor.type.name}; only 8-bit quantization is supported"
    quant = tensor.channel_quant
    for scale in quant.scales if quant else [tensor.scale] * tensor.is_quantized:
        if not 2.0**-_SCALE_BITS <= scale <= 2.0**_SCALE_BITS:
            return f"has scale {scale:.9g}, outside [2^-{_SCALE_BITS}, 2^{_SCALE_BITS}]"
    return None
