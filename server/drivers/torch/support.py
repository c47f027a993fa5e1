"""What the driver declines, and why."""

from contextlib import suppress

from nnhal.common import Node, NotKnownYet, OperandType
from nnhal.common.runtime import RuleViolation, wrong_type
from nnhal.server.drivers.torch.lowerings import LOWERINGS, conversion
from nnhal.server.drivers.torch.lowerings.geometry import WINDOWED, trimmed_window

_ANYWHERE = (
    OperandType.TENSOR_FLOAT32,
    OperandType.TENSOR_FLOAT16,
    OperandType.TENSOR_INT32,
    OperandType.TENSOR_BOOL8,
)
_IN_CONVERSIONS = (*_ANYWHERE, *(kind for kind in OperandType if "QUANT8" in kind.name))


def why_unsupported(node: Node) -> str | None:
    if (name := node.type.name) not in LOWERINGS:
        return f"there is no lowering of {name} to PyTorch"
    types = _IN_CONVERSIONS if name in conversion.LOWERINGS else _ANYWHERE
    return wrong_type(node, types) or _too_much_padding(node)


def _too_much_padding(node: Node) -> str | None:
    if node.type.name in WINDOWED:
        try:
            with suppress(NotKnownYet):
                trimmed_window(node, node.model_tensors)
        except RuleViolation as violation:
            return f"{node.place(violation.param)} {violation.fact}"
    return None
