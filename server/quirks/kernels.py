"""The reference driver with other kernels for some operations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nnhal.common.model.enums import OperandType
from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.runtime.compiler import Kernel, OperationCompiler, OutputBuffers
from nnhal.common.runtime.driver import Driver, Executable
from nnhal.common.runtime.executor import BoundKernel
from nnhal.common.runtime.runner import GraphRunner
from nnhal.common.support.errors import BadInput
from nnhal.common.validation.valid_model import Node, Tensors, ValidModel
from nnhal.server.alterations import Parts
from nnhal.server.drivers.reference import ReferenceDriver
from nnhal.server.wrappers import DriverWrapper

_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal


class Method(NamedTuple):
    """How to compute an operation: a `kernel` and a `pack`, as its definition has them."""

    kernel: Callable[..., Any]
    pack: Callable[..., Any] | None = None
    flushes_denormals: bool = False


# Returns another method for an operation, or the one that it is given. It may raise NotKnownYet.
Change: TypeAlias = Callable[[Node, Tensors, Method], Method]
_Condition: TypeAlias = Callable[[ValidModel], bool]


def change_kernels(parts: Parts, change: Change, when: _Condition = lambda model: True) -> None:
    """Applies `change`, after any earlier ones, to the models that `when` picks at preparation.

    Raises BadInput on a driver with its own kernels.
    """
    driver = parts.host.device.driver
    if not isinstance(driver, _OtherKernels):
        if type(driver).prepare is not ReferenceDriver.prepare:
            raise BadInput(f"changes the reference's kernels, but the driver is {driver.name}")
        driver = parts.host.device.driver = _OtherKernels(driver)
    driver.changes.append((change, when))


class _OtherKernels(DriverWrapper):
    def __init__(self, inner: Driver) -> None:
        super().__init__(inner)
        self.changes: list[tuple[Change, _Condition]] = []

    def prepare(self, model: ValidModel) -> Executable:
        return GraphRunner(model, _Compiler([each for each, when in self.changes if when(model)]))


class _Compiler(OperationCompiler):
    takes_any_shape = True

    def __init__(self, changes: Sequence[Change]) -> None:
        self._changes = changes

    def compile(self, node: Node, tensors: Tensors) -> Kernel:
        method = Method(node.op.kernel, node.op.pack)
        for change in self._changes:
            method = change(node, tensors, method)
        if not method.flushes_denormals:
            return BoundKernel(node, method.kernel, method.pack).run
        floats = [t for t in node.inputs if t.type is OperandType.TENSOR_FLOAT32]
        constants = _with_flushed(node.model_tensors, [t.index for t in floats if t.has_data])
        run = BoundKernel(replace(node, model_tensors=constants), method.kernel, method.pack).run

        def kernel(tensors: Tensors, buffers: OutputBuffers) -> list[Array]:
            results = run(_with_flushed(tensors, [t.index for t in floats]), {})
            pairs = zip(node.outputs, results, strict=True)
            return [_flushed(result.astype(output.dtype, copy=False)) for output, result in pairs]

        return kernel


def _flushed(values: Array) -> Array:
    """Returns float32 `values` with each denormal as a zero of its sign, and others unchanged."""
    if values.dtype != np.float32:
        return values
    return np.asarray(values * (np.abs(values) >= _SMALLEST_NORMAL))


def _with_flushed(tensors: Sequence[Any], indexes: Sequence[int]) -> list[Tensor]:
    changed = list(tensors)
    for index in indexes:
        changed[index] = changed[index].holding(_flushed(changed[index].data))
    return changed
