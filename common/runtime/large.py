"""Calling a definition's kernel on large tensors: in blocks, and with its memory counted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.blockwise import Block, assign, blocks, copied, fits, part
from nnhal.common.operations.cost import Cut
from nnhal.common.runtime.footprint import packed_bytes, working_bytes
from nnhal.common.runtime.quota import working_memory
from nnhal.common.validation.valid_model import Node, Tensors

# What a kernel holds for a value of a block is not counted, up to this many bytes.
_UNCOUNTED_BYTES = 32
# A recurrent cell has several sums for each value of its state.
_ROW_WEIGHT = 4
# A kernel that computes from float32 into `out` has no temporaries, and is cut only to be stopped.
_IN_PLACE = 1 / 32


@dataclass(frozen=True)
class LargeCall:
    """How to call the kernel of `node`.

    `weight` is that of a value in a block, and `extra_bytes` what it needs beyond the estimate.
    """

    node: Node
    outputs: Sequence[Tensor]
    weight: float
    extra_bytes: int

    @classmethod
    def of(cls, node: Node, tensors: Tensors, packs: bool, takes_out: bool) -> "LargeCall | None":
        """Returns None if a plain call will do. `packs` is whether the call packs the weights."""
        operands = [tensor for _, index in node.bound() if (tensor := tensors[index])]
        largest = max(each.size for each in operands if each.has_shape)
        if fits(largest * _UNCOUNTED_BYTES):
            return None
        needed = node.call(node.op.cost, tensors).scratch if node.op.cost else 0
        needed += packed_bytes(node, tensors) if packs else 0
        extra = 0 if fits(needed / _UNCOUNTED_BYTES) else max(0, needed - working_bytes(operands))
        weight = 1.0
        if cut := node.op.cut:
            weight = _ROW_WEIGHT if cut.rows else _IN_PLACE if takes_out else 1
        if fits(largest * weight) and not extra:
            return None
        return cls(node, operands[-len(node.operation.outputs) :], weight, extra)

    def __call__(
        self,
        kernel: Callable[..., Any],
        arguments: dict[str, Any],
        pack: Callable[[], object] | None,
    ) -> list[Array]:
        """Returns contiguous results of the outputs' types, which no later step need copy."""
        if not self.extra_bytes:
            return self._results(kernel, arguments, pack)
        with working_memory(self.extra_bytes, str(self.node)):
            return self._results(kernel, arguments, pack)

    def _results(
        self,
        kernel: Callable[..., Any],
        arguments: dict[str, Any],
        pack: Callable[[], object] | None,
    ) -> list[Array]:
        if pack:
            arguments["packed"] = pack()
        if cut := self.node.op.cut:
            return self._in_blocks(kernel, arguments, cut)
        results = _as_list(kernel(**arguments))
        for position, (result, output) in enumerate(zip(results, self.outputs, strict=False)):
            is_float = result.dtype.kind == output.dtype.kind == "f"
            dtype = output.dtype if is_float else result.dtype
            if not result.flags.c_contiguous or result.dtype != dtype:
                results[position] = copied(result, dtype)
        return results

    def _in_blocks(
        self, kernel: Callable[..., Any], arguments: Mapping[str, Any], cut: Cut
    ) -> list[Array]:
        written = self.node.operation.outputs
        tensors = {
            name: each
            for name, each in arguments.items()
            if isinstance(each, Tensor)
            and (not cut.rows or name in cut.rows or each.index in written)
        }
        whole: Block = ()
        shape, weight = self.outputs[0].shape, self.weight
        if cut.rows:
            longest = max(each.shape[1] for each in (*tensors.values(), *self.outputs))
            shape, whole, weight = shape[:1], (slice(None),), longest * weight
        if (buffer := arguments.get("out")) is None:
            results = [np.empty(each.shape, each.dtype) for each in self.outputs]
        else:
            results = [buffer]
        for spans in blocks(shape, weight):
            block = (*spans, *whole)
            targets = [result[block] for result in results]
            given = {**arguments, **{name: part(each, block) for name, each in tensors.items()}}
            if "out" in given:
                given["out"] = targets[0]
            for target, values in zip(targets, _as_list(kernel(**given)), strict=True):
                if values is not target:
                    assign(target, values)
        return results


def _as_list(results: Array | list[Array]) -> list[Array]:
    return results if isinstance(results, list) else [results]
