"""A model compiled to PyTorch calls for one device, and what it does when memory runs out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch

from nnhal.common import (
    Node,
    OperandLifeTime,
    ResourceExhaustedTransient,
    Tensor,
    ValidModel,
    current_budget,
    runtime,
)
from nnhal.common.runtime import Array, GraphRunner, OperationCompiler, Tensors, claim_memory
from nnhal.server.drivers.torch.kernel import (
    Binding,
    Constants,
    DeviceTensor,
    download,
    torch_dtype,
    upload,
)
from nnhal.server.drivers.torch.lowerings import LOWERINGS

_FLOAT32_BYTES = 4
# Pinned memory, cuBLAS, cuDNN and the CPU's allocator report it as a plain RuntimeError.
_SIGNS = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "allocate memory")


class Program:
    """Runs a model on a device, one kernel after another. Many threads may call `run` at once."""

    def __init__(self, model: ValidModel, device: torch.device, avoid_cudnn: bool = False) -> None:
        self.model = model
        self._device = device
        constants = Constants(model.tensors, device, avoid_cudnn)
        _claim_copies(device, [tensor for tensor in model.tensors if tensor.has_data])
        self._runner = GraphRunner(model, _Compiler(constants))
        self._outputs = [constants.source(index) for index in model.model.output_indexes]
        read = {tensor.index for node in model.nodes for tensor in node.tensors}
        # The inputs that go to the device, by their position in a request.
        self.inputs = {at: tensor for at, tensor in enumerate(model.inputs) if tensor.index in read}
        self.is_static = self._runner.is_static and all(t.has_shape for t in self.inputs.values())

    def run(self, inputs: Sequence[Array | None]) -> list[Array]:
        given = dict(zip(self.model.model.input_indexes, inputs, strict=True))
        read = ((tensor.index, inputs[at]) for at, tensor in self.inputs.items())
        values = {index: upload(array, self._device) for index, array in read if array is not None}
        return [download(value) for value in self.launch(values, given)]

    def launch(
        self, values: Mapping[int, torch.Tensor], given: Mapping[int, Array | None]
    ) -> list[torch.Tensor]:
        """Launches the kernels, and returns the outputs on the device.

        `values` has the inputs on the device. `given` has them on the host, which a static program
        does not need.
        """
        declared = self.model.tensors
        tensors: list[Tensor | None] = list(declared)
        for index, array in given.items():
            tensors[index] = None if array is None else declared[index].holding(array)
        for index, value in values.items():
            shaped = tensors[index] or declared[index]
            tensors[index] = DeviceTensor(shaped, value, given.get(index))
        self._runner.run_steps(tensors, {})
        return [source(tensors) for source in self._outputs]


class _Compiler(OperationCompiler):
    def __init__(self, constants: Constants) -> None:
        self._constants = constants

    def compile(self, node: Node, tensors: Tensors) -> runtime.Kernel:
        current_budget().check()
        outputs = [tensor for index in node.operation.outputs if (tensor := tensors[index])]
        kernel = LOWERINGS[node.type.name](Binding(node, tensors, outputs, self._constants))
        typed = [(output, torch_dtype(output)) for output in outputs]

        def launch(tensors: Tensors, buffers: runtime.OutputBuffers) -> list[DeviceTensor]:
            return [
                DeviceTensor(output, value if value.dtype is dtype else value.to(dtype))
                for value, (output, dtype) in zip(kernel(tensors), typed, strict=True)
            ]

        is_preparing = tensors is node.model_tensors
        if not (is_preparing and self._is_worth_folding(node)):
            return launch
        _claim_copies(self._constants.device, outputs)
        results = launch(tensors, {})
        self._constants.folded |= {result.index: result.value for result in results}
        return lambda tensors, buffers: results

    def _is_worth_folding(self, node: Node) -> bool:
        """Returns whether `node` only converts or rearranges constants, such as weights."""
        inputs = [t for t in node.inputs if t.operand.lifetime is not OperandLifeTime.NO_VALUE]
        if not all(self._constants.has(tensor.index) for tensor in inputs):
            return False
        return sum(t.size for t in node.outputs) <= sum(t.size for t in inputs)


def _claim_copies(device: torch.device, constants: Sequence[Tensor]) -> None:
    """Counts float32 copies of `constants` against a server's limits, if they are on the host."""
    if device.type == "cpu":
        size = _FLOAT32_BYTES * sum(t.size for t in constants if t.type.is_tensor)
        claim_memory(size, "the model's weights")


def is_out_of_memory(error: Exception) -> bool:
    is_typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return is_typed or any(sign in str(error) for sign in _SIGNS)


@contextmanager
def exhaustion_reported(device: torch.device) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        # The frames would keep their tensors for as long as the error is kept.
        error.__traceback__ = None
        raise ResourceExhaustedTransient(f"the device {device} is out of memory") from None
