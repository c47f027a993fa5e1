"""What a fault's condition can test in one execution of an operation."""

from collections.abc import Iterator, Sequence

import numpy as np

from nnhal.client.vts.sweep import values_of
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import I32
from nnhal.common.operations.properties import Value
from nnhal.common.operations.signature import Param
from nnhal.common.validation.valid_model import Node


def facts_of(node: Node, tensors: Sequence[Tensor], relaxed: bool) -> dict[str, Value]:
    """Returns the sweep's properties, and the facts of each operand under NAME.FACT.

    `tensors` are those of an execution, with the node's results. Of a list, the first one counts.
    """
    facts = values_of(node, relaxed, tensors)
    operands = {param.name: (param, tensors[index]) for param, index in [*node.bound()][::-1]}
    _, x = operands.get("x", (None, None))
    for name, (param, tensor) in reversed(operands.items()):
        if tensor.has_data and not param.unspecified:
            facts |= {f"{name}.{fact}": value for fact, value in _raw(param, tensor, x)}
    facts["inputs.count"] = len(node.operation.inputs)
    return facts


def _raw(param: Param, tensor: Tensor, x: Tensor | None) -> Iterator[tuple[str, Value]]:
    lifetime = tensor.operand.lifetime
    yield "is_constant", int(lifetime.is_constant)
    yield "is_temporary", int(lifetime is OperandLifeTime.TEMPORARY_VARIABLE)
    if not param.is_tensor:
        yield "value", tensor.data.item() + 0
        return
    if param.type is I32 and tensor.size:  # A list of parameters, such as axes or paddings.
        yield "least", int(tensor.data.min())
        yield "most", int(tensor.data.max())
    elif tensor.size and tensor.dtype.kind != "b":
        yield "peak", float(np.abs(tensor.real).max())
    yield "rank", tensor.rank
    yield "size", tensor.size
    for axis in {0, *range(1 - tensor.rank, 0), -1} if tensor.rank else ():
        yield f"shape[{axis}]", tensor.shape[axis]
    if tensor.is_quantized and not tensor.channel_quant:
        yield "zero_point", tensor.zero_point
        if x and x is not tensor and x.scale:
            yield "scale_ratio", tensor.scale / x.scale
