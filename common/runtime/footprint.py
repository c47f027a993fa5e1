"""Estimates of the memory that a model needs, made before it is allocated."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from nnhal.common.model.budget import stoppable
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import B8, I32
from nnhal.common.operations.cost import ELEMENTWISE
from nnhal.common.validation.valid_model import Node, Tensors, ValidModel

# What Python spends on keeping one operand, operation, pool or slot, apart from its contents.
BOOKKEEPING_BYTES = 1024
# The same for each place in an operation's lists of inputs and outputs.
REFERENCE_BYTES = 64
_WORKING_ITEM_BYTES = 4
# What it takes to work out the requantization of one channel.
_CHANNEL_BYTES = 128
_NOT_REAL = (I32, B8)


def stored_bytes(tensors: Iterable[Tensor | None]) -> int:
    """Returns the total size of the tensors whose shapes are known."""
    return sum(t.size * t.dtype.itemsize for t in tensors if t and t.has_shape)


def working_bytes(tensors: Iterable[Tensor | None]) -> int:
    """Allows a kernel a float32 copy of its largest variable tensor of real numbers."""
    sizes = (
        t.size
        for t in tensors
        if t and t.has_shape and t.type not in _NOT_REAL and not t.operand.lifetime.is_constant
    )
    return _WORKING_ITEM_BYTES * max(sizes, default=0)


def packed_bytes(node: Node, tensors: Tensors) -> int:
    """Returns the most that packing takes for the weights that have values in `tensors`."""
    cut = node.op.cut
    if not node.op.pack or cut == ELEMENTWISE:
        return 0
    names = {*node.wanted_by(node.op.pack)} - {"x", *(cut.rows if cut else ())}
    total = 0
    for param, index in node.bound():
        if param.name in names and (tensor := tensors[index]) and tensor.has_data:
            if param.name.endswith("bias"):
                each = _CHANNEL_BYTES if tensor.type is I32 else 2 * _WORKING_ITEM_BYTES
            else:  # 8-bit matrices may be joined before they become floats.
                each = _WORKING_ITEM_BYTES + tensor.is_quantized
            total += each * tensor.size
    return total


def array_bytes(value: object, depth: int = 4) -> int:
    """Returns the size of the arrays in `value`, except those that view a constant's bytes."""
    if isinstance(value, np.ndarray):
        return value.nbytes if value.base is None else array_bytes(value.base, depth)
    if isinstance(value, dict):
        value = list(value.values())
    parts = value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
    return sum(array_bytes(part, depth - 1) for part in parts) if depth else 0


def last_uses(model: ValidModel) -> dict[int, list[int]]:
    """Returns, by operation index, the temporaries that no later operation reads."""
    last = {index: node.index for node in stoppable(model.nodes) for _, index in node.bound()}
    outputs = set(model.model.output_indexes)
    freed = defaultdict(list)
    for index, operation in last.items():
        if model.tensors[index].operand.lifetime.is_computed and index not in outputs:
            freed[operation].append(index)
    return freed


def peak_bytes(model: ValidModel) -> int:
    """Returns the most that an execution holds at once, counting only known shapes."""
    freed, live, peak = last_uses(model), 0, 0
    for node in stoppable(model.nodes):
        live += stored_bytes(node.outputs)
        peak = max(peak, live + working_bytes(node.inputs + node.outputs))
        live -= stored_bytes(model.tensors[index] for index in freed[node.index])
    return peak
