"""The steps of a GraphRunner, each compiled at preparation if it can be, and otherwise later."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress

import numpy as np

from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.op import RuleViolation
from nnhal.common.runtime.compiler import (
    Group,
    GroupCompiler,
    Kernel,
    OperationCompiler,
    OutputBuffers,
)
from nnhal.common.runtime.feasibility import require_feasible
from nnhal.common.runtime.footprint import stored_bytes, working_bytes
from nnhal.common.runtime.quota import Claim
from nnhal.common.validation.inference import infer_outputs, with_shape
from nnhal.common.validation.valid_model import Node, Tensors

_KEPT_KERNELS = 4
_UNTIL_EXECUTION = suppress(NotKnownYet, RuleViolation)


class OperationStep:
    """Runs one operation. `frees` are the temporaries that no later step reads.

    `is_inferred` says that validation has already run its shape rule.
    """

    def __init__(
        self, node: Node, frees: Sequence[int], compiler: OperationCompiler, is_inferred: bool
    ) -> None:
        self.node, self.outputs, self.frees = node, node.operation.outputs, frees
        self._compiler = compiler
        self._inferred: list[Tensor] | None = None
        self._kernel: Kernel | None = None
        # A violation is reported by the execution that meets it, as the HAL's late checks are.
        with _UNTIL_EXECUTION:
            outputs = node.outputs if is_inferred else infer_outputs(node, node.model_tensors)
            self._inferred = self._limited(node.model_tensors, outputs)
        inferred = self._inferred or ()
        self.has_shapes = bool(inferred) and all(each.has_shape for each in inferred)
        if inferred or compiler.takes_any_shape:
            with _UNTIL_EXECUTION:
                empty = _if_empty(inferred) if inferred else None
                self._kernel = empty or compiler.compile(node, node.model_tensors)
        self.is_static = self.has_shapes and self._kernel is not None

    def run(
        self, tensors: list[Tensor | None], buffers: OutputBuffers, claim: Claim | None
    ) -> None:
        """Adds the results to `tensors`. Grows `claim`, if given, before anything is allocated."""
        node, outputs, kernel = self.node, self._inferred, self._kernel
        if outputs is None:
            outputs = self._limited(tensors, infer_outputs(node, tensors))
            kernel = _if_empty(outputs) or kernel
            for output in outputs:
                tensors[output.index] = output
        if claim:
            operands = [tensors[index] for index in node.operation.inputs] + outputs
            claim.grow_to(claim.held + stored_bytes(outputs) + working_bytes(operands), str(node))
        results = (kernel or self._compiler.compile(node, tensors))(tensors, buffers)
        if len(results) != len(outputs):
            raise TypeError(f"{node} gave {len(results)} results for {len(outputs)} outputs")
        for output, result in zip(outputs, results):  # noqa: B905  `strict` is slow.
            if isinstance(result, Tensor):
                tensors[output.index] = result
                continue
            if result.dtype is not output.operand.type.dtype or result.shape != output.known_shape:
                result = self._fit(output, result)
            tensors[output.index] = Tensor(output.index, output.operand, result.shape, result)

    def _limited(self, tensors: Tensors, outputs: list[Tensor]) -> list[Tensor]:
        limit = self._compiler.max_tensor_bytes
        for param, output in zip(self.node.output_params, outputs, strict=True):
            size = output.size * output.dtype.itemsize if output.has_shape else 0
            if size > limit:
                fact = f"would take {size} bytes; the limit for a tensor is {limit}"
                raise RuleViolation(param.name, fact)
        if self.node.op.cost:
            by_definition = self._compiler.uses_definitions
            require_feasible(self.node, tensors, outputs, by_definition=by_definition)
        return outputs

    def _fit(self, output: Tensor, result: Array) -> Array:
        """Rounds a float result to the output's type. Refuses any other difference from it."""
        if result.dtype != output.dtype:
            if result.dtype.kind != "f" or output.dtype.kind != "f":
                raise TypeError(f"{self.node} gave {result.dtype} for {output}")
            result = result.astype(output.dtype)
        if result.shape != output.known_shape:
            param = self.node.output_params[self.outputs.index(output.index)]
            with_shape(param, output, result.shape)
        return result


def _if_empty(outputs: Sequence[Tensor]) -> Kernel | None:
    """Returns a kernel that makes `outputs`, if every one is known to be zero-sized."""
    for output in outputs:
        if 0 not in (output.known_shape or ()) or not output.has_shape:
            return None
    return lambda tensors, buffers: [np.empty(each.shape, each.dtype) for each in outputs]


class GroupStep:
    """Runs a group of operations. Keeps the latest few kernels that had to wait for a request."""

    def __init__(self, nodes: Sequence[Node], dead: set[int], compiler: GroupCompiler) -> None:
        """`dead` are the temporaries that no later step reads."""
        self.node, declared = nodes[0], nodes[0].model_tensors
        written = {index for node in nodes for index in node.operation.outputs}
        read = {index for node in nodes for index in node.operation.inputs} - written
        inputs = [index for index in sorted(read) if _is_variable(declared[index])]
        self.outputs, self.frees = sorted(written - dead), sorted(dead - written)
        self._group, self._compiler = Group(nodes, inputs, self.outputs), compiler
        self._fixed = {i for node in nodes for i in compiler.fixed_operands(node)} & {*inputs}
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, Kernel] = OrderedDict()
        self._kernel: Kernel | None = None
        if not self._fixed:
            with suppress(NotKnownYet):
                self._kernel = compiler.compile(self._group, declared)
        self.has_shapes = all(declared[index].has_shape for index in self.outputs)
        self.is_static = self.has_shapes and self._kernel is not None

    def run(
        self, tensors: list[Tensor | None], buffers: OutputBuffers, claim: Claim | None
    ) -> None:
        """Adds the results to `tensors`. Grows `claim`, if given, for those of known shape."""
        if claim:
            outputs = [tensors[index] for index in self.outputs]
            needed = stored_bytes(outputs) + working_bytes(outputs)
            claim.grow_to(claim.held + needed, str(self.node))
        results = (self._kernel or self._kernel_for(tensors))(tensors, buffers)
        for index, result in zip(self.outputs, results, strict=True):
            if not isinstance(result, Tensor):
                result = self.node.model_tensors[index].holding(result)
            tensors[index] = result

    def _kernel_for(self, tensors: Tensors) -> Kernel:
        key = tuple(
            each and (each.known_shape, each.index in self._fixed and each.data.tobytes())
            for each in map(tensors.__getitem__, self._group.inputs)
        )
        with self._lock:
            if key not in self._kept:
                while len(self._kept) >= _KEPT_KERNELS:
                    self._kept.popitem(last=False)
                known = list(tensors)
                for index in self._fixed:
                    if tensor := known[index]:  # The kernel outlives the request's memory.
                        known[index] = tensor.holding(tensor.data.copy())
                self._kept[key] = self._compiler.compile(self._group, known)
            self._kept.move_to_end(key)
            return self._kept[key]


def _is_variable(tensor: Tensor) -> bool:
    lifetime = tensor.operand.lifetime
    return lifetime.is_computed or lifetime is OperandLifeTime.MODEL_INPUT
