"""Runs a valid model with the numpy kernels of the operations' definitions."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.graph import MAX_OPERAND_BYTES, Array
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.op import RuleViolation, parameters_of
from nnhal.common.runtime.compiler import Kernel, OperationCompiler, OutputBuffers
from nnhal.common.runtime.footprint import array_bytes, packed_bytes
from nnhal.common.runtime.large import LargeCall
from nnhal.common.runtime.quota import current_claim
from nnhal.common.runtime.runner import GraphRunner
from nnhal.common.validation.inference import infer_outputs
from nnhal.common.validation.valid_model import Node, Tensors, ValidModel

DEFAULT_MAX_TENSOR_BYTES = 2**31
# With fewer floats than this, computing into an output buffer gains nothing over a copy.
_LARGE_SIZE = 16 << 10


class Executor(GraphRunner):
    """The reference executable. `run` may be called from many threads at once.

    A result of more than `max_tensor_bytes` is refused before it is allocated. By default that is
    2 GiB, except in a server, whose memory limits apply instead.
    """

    def __init__(self, model: ValidModel, max_tensor_bytes: int | None = None) -> None:
        default = MAX_OPERAND_BYTES if current_claim.get() else DEFAULT_MAX_TENSOR_BYTES
        compiler = ReferenceCompiler()
        compiler.max_tensor_bytes = default if max_tensor_bytes is None else max_tensor_bytes
        super().__init__(model, compiler)


class ReferenceCompiler(OperationCompiler):
    """Compiles each operation to its definition's kernel."""

    takes_any_shape = uses_definitions = True

    def compile(self, node: Node, tensors: Tensors) -> Kernel:
        return BoundKernel(node, node.op.kernel, node.op.pack).run


class BoundKernel:
    """A kernel in a definition's form, with its constant arguments and its packed weights."""

    def __init__(
        self, node: Node, kernel: Callable[..., Any], pack: Callable[..., object] | None
    ) -> None:
        self._node, self._function, self._pack = node, kernel, pack
        self._constants: dict[str, object] = {}
        # The other arguments, each with its operand's index if it needs no more than a look-up.
        self._variables: dict[str, int | None] = {}
        for name in (names := node.wanted_by(self._function)):
            try:
                self._constants[name] = _constant(node[name])
            except NotKnownYet:
                self._variables[name] = node.plain_operand(name)
        if self._pack:
            with suppress(NotKnownYet, RuleViolation):
                self._constants["packed"] = _pack(node, self._pack)
                self._pack = None
        takes_out = "out" in parameters_of(self._function)[0] and "out" not in names
        self._out = _large_output(node) if takes_out else None
        self._large: LargeCall | None = None
        self._is_planned = False

    def run(self, tensors: Tensors, buffers: OutputBuffers) -> list[Array]:
        node, arguments = self._node, self._constants.copy()
        for name, index in self._variables.items():
            arguments[name] = node.argument(name, tensors) if index is None else tensors[index]
        large = self._large if self._is_planned else self._plan(tensors)
        if self._out is not None:
            arguments["out"] = buffers.get(self._out)
        if large:
            pack = self._pack and partial(node.call, self._pack, tensors)
            return large(self._function, arguments, pack)
        if self._pack:
            arguments["packed"] = node.call(self._pack, tensors)
        results = self._function(**arguments)
        return results if isinstance(results, list) else [results]

    def _plan(self, tensors: Tensors) -> LargeCall | None:
        """Returns how to handle large tensors. Keeps the answer if no request can change it."""
        large = LargeCall.of(self._node, tensors, self._pack is not None, self._out is not None)
        if self._is_fixed:
            self._large, self._is_planned = large, True
        return large

    @cached_property
    def _is_fixed(self) -> bool:
        """Whether the model alone settles every shape, every scalar and what is omitted."""
        for param, index in self._node.bound():
            tensor = self._node.model_tensors[index]
            if tensor.has_data or tensor.operand.lifetime is OperandLifeTime.NO_VALUE:
                continue
            if not tensor.has_shape or not param.is_tensor or param.omittable:
                return False
        return True


def _constant(argument: object) -> object:
    """Returns `argument`. Raises NotKnownYet if an execution would give a different one."""
    if isinstance(argument, list) or (isinstance(argument, Tensor) and not argument.has_data):
        raise NotKnownYet
    return argument


def _large_output(node: Node) -> int | None:
    """Returns the index of the operation's only output, if that is a large float32 tensor."""
    output, *others = node.outputs
    is_large = output.has_shape and output.size >= _LARGE_SIZE
    return output.index if is_large and output.dtype == np.float32 and not others else None


def _pack(node: Node, pack: Callable[..., object]) -> object:
    """Packs constants. On a server, claims an allowance first, and then keeps what they take."""
    claim = current_claim.get()
    before, what = claim.amount if claim else 0, f"the weights of {node}"
    try:
        if claim:
            claim.grow_to(before + packed_bytes(node, node.model_tensors), what)
        packed = node.call(pack, node.model_tensors)
    except (ValueError, IndexError):
        # Shapes that are not checked yet may not fit. An execution's check will then say how.
        infer_outputs(node, node.model_tensors)
        raise
    finally:
        if claim:
            claim.shrink_to(before)
    if claim:
        claim.grow_to(before + array_bytes(packed), what)
    return packed
