"""A complete driver, with float32 arithmetic of its own. docs/drivers.md walks through it.

hal-server --driver examples.simple_driver:SimpleDriver
"""

import numpy as np

from nnhal.common import DeviceType, Driver, Node, OperandType, OperationType, ValidModel

# The bounds of each fused activation: none, ReLU, ReLU1 and ReLU6.
BOUNDS = [(-np.inf, np.inf), (0, np.inf), (-1, 1), (0, 6)]
# Each takes an operation's inputs in the HAL's order.
KERNELS = {
    OperationType.ADD: lambda x, y, activation: np.clip(x + y, *BOUNDS[activation]),
    OperationType.MUL: lambda x, y, activation: np.clip(x * y, *BOUNDS[activation]),
    OperationType.RELU: lambda x: np.maximum(x, 0),
    OperationType.TANH: np.tanh,
}


class SimpleDriver(Driver):
    name = "example-simple"
    type = DeviceType.ACCELERATOR

    def why_unsupported(self, node: Node) -> str | None:
        if node.type not in KERNELS:
            return f"there is no kernel for {node.type.name}"
        for tensor in node.tensors:
            if tensor.type is not OperandType.TENSOR_FLOAT32:
                return f"operand {tensor.index} is {tensor.type.name}, not TENSOR_FLOAT32"
        for operand in node.inputs:
            if not operand.type.is_tensor and not operand.has_data:
                return f"operand {operand.index} is a parameter, but not a constant"
        return None

    def prepare(self, model: ValidModel) -> "SimpleExecutable":
        return SimpleExecutable(model)


class SimpleExecutable:
    def __init__(self, model: ValidModel) -> None:
        self.model = model
        self.constants = {tensor.index: tensor.data for tensor in model.tensors if tensor.has_data}

    def run(self, inputs):
        # Executions may overlap, so each has values of its own, by operand index.
        values = self.constants | dict(zip(self.model.model.input_indexes, inputs, strict=True))
        for node in self.model.nodes:
            arguments = [values[operand.index] for operand in node.inputs]
            values[node.outputs[0].index] = KERNELS[node.type](*arguments)
        return [values[output.index] for output in self.model.outputs]
