"""Runs a model on LiteRT's reference kernels, an implementation that shares nothing with ours.

The model becomes a .tflite flatbuffer in memory. It must be NHWC, with implicit padding, constant
scalars and known shapes. LiteRT pairs per-channel filters only with int8, so in a model that has
one, every uint8 value and zero point is moved down by 128 on the way in, and back on the way out.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nnhal.common.enums import OperandType, PaddingCode
from nnhal.common.model import Array, Model, Operand, Operation

_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int32": schema.TensorType.INT32,
    "uint8": schema.TensorType.UINT8,
    "int8": schema.TensorType.INT8,
}
_STRIDED = ("padding", "strideW", "strideH")
# LiteRT numbers the fused activations as the HAL does.
_ACTIVATION = "fusedActivationFunction"
_DILATED = ("nchw", "dilationWFactor", "dilationHFactor")
_POOL = ("Pool2DOptions", (*_STRIDED, "filterWidth", "filterHeight", _ACTIVATION, "nchw"))
_RESIZE = ("width", "height", "nchw", "alignCorners", "halfPixelCenters")
# Each operation's table of options, and the fields that its scalars fill, in the HAL's order.
_OPTIONS: Mapping[str, tuple[str, tuple[str, ...]]] = {
    "CONV_2D": ("Conv2DOptions", (*_STRIDED, _ACTIVATION, *_DILATED)),
    "DEPTHWISE_CONV_2D": (
        "DepthwiseConv2DOptions",
        (*_STRIDED, "depthMultiplier", _ACTIVATION, *_DILATED),
    ),
    "GROUPED_CONV_2D": ("Conv2DOptions", (*_STRIDED, "groups", _ACTIVATION, "nchw")),
    "TRANSPOSE_CONV_2D": ("TransposeConvOptions", (*_STRIDED, _ACTIVATION, "nchw")),
    "FULLY_CONNECTED": ("FullyConnectedOptions", (_ACTIVATION,)),
    "AVERAGE_POOL_2D": _POOL,
    "MAX_POOL_2D": _POOL,
    "L2_POOL_2D": _POOL,
    "RESIZE_BILINEAR": ("ResizeBilinearOptions", _RESIZE),
    "RESIZE_NEAREST_NEIGHBOR": ("ResizeNearestNeighborOptions", _RESIZE),
    "RESHAPE": ("ReshapeOptions", ()),
    "SOFTMAX": ("SoftmaxOptions", ("beta",)),
}
_RENAMED = {"GROUPED_CONV_2D": "CONV_2D", "TRANSPOSE_CONV_2D": "TRANSPOSE_CONV"}


def run(model: Model, inputs: Sequence[Array]) -> list[Array]:
    """The outputs of `model` on LiteRT's reference kernels."""
    return prepare(model)(inputs)


def prepare(model: Model) -> Callable[[Sequence[Array]], list[Array]]:
    """`run` with the loading done, for running a model many times."""
    interpreter = Interpreter(
        model_content=to_tflite(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()

    def execute(inputs: Sequence[Array]) -> list[Array]:
        for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], _recast(values, details["dtype"]))
        interpreter.invoke()
        outputs = zip(interpreter.get_output_details(), model.output_indexes, strict=True)
        return [
            _recast(interpreter.get_tensor(details["index"]), model.operands[index].type.dtype)
            for details, index in outputs
        ]

    return execute


def to_tflite(model: Model) -> bytes:
    """The model as the contents of a .tflite file."""
    writer = _Writer(model)
    operators = [writer.operator(operation) for operation in model.operations]
    graph = schema.SubGraphT()
    graph.inputs = [writer.tensor(index) for index in model.input_indexes]
    graph.outputs = [writer.tensor(index) for index in model.output_indexes]
    graph.operators, graph.tensors = operators, writer.tensors
    file = schema.ModelT()
    file.version, file.subgraphs = 3, [graph]
    file.buffers, file.operatorCodes = writer.buffers, writer.codes
    builder = flatbuffers.Builder()
    builder.Finish(file.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _recast(values: Array, dtype: Any) -> Array:
    """Moves values between uint8 and int8 by 128, if `dtype` is not theirs already."""
    return values if values.dtype == dtype else (values.view(np.uint8) ^ 0x80).view(dtype)


def _values(operand: Operand) -> Array:
    return np.frombuffer(operand.value or b"", operand.type.dtype)


class _Writer:
    """The tables of a flatbuffer, filled as operations ask for their tensors."""

    def __init__(self, model: Model) -> None:
        self.tensors: list[Any] = []
        self.buffers: list[Any] = [schema.BufferT()]  # Buffer 0 means "no data".
        self.codes: list[Any] = []
        self._operands = model.operands
        self._signed = any(operand.channel_quant for operand in model.operands)
        self._indexes: dict[int, int] = {}

    def operator(self, operation: Operation) -> Any:
        name = operation.type.name
        if name not in _OPTIONS:
            raise ValueError(f"{name} has no translation to LiteRT")
        table, fields = _OPTIONS[name]
        operands = [self._operands[index] for index in operation.inputs]
        scalars = [_values(operand).item() for operand in operands if not operand.type.is_tensor]
        given = dict(zip(fields, scalars, strict=False))
        # Explicit padding shows as too many scalars, or as an integer where the layout belongs.
        if len(scalars) > len(fields) or given.get("nchw", False) is not False:
            raise ValueError(f"LiteRT's {name} takes only NHWC, implicit padding and no axis")
        if "padding" in given:
            same = given["padding"] == PaddingCode.SAME
            given["padding"] = schema.Padding.SAME if same else schema.Padding.VALID

        inputs = [self.tensor(i) for i in operation.inputs if self._operands[i].type.is_tensor]
        if name == "TRANSPOSE_CONV_2D":
            x, filter, bias, output_shape = inputs
            inputs = [output_shape, filter, x, bias]
        elif name.startswith("RESIZE"):
            size = np.array(self._operands[operation.outputs[0]].dimensions[1:3], np.int32)
            inputs.append(self._add(size.shape, size))
        if len(operands) > 2 and (quant := operands[1].channel_quant):
            # The HAL leaves a per-channel bias's scales implied.
            scales = [operands[0].scale * scale for scale in quant.scales]
            self.tensors[self.tensor(operation.inputs[2])].quantization = _quantization(scales, 0)

        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, _RENAMED.get(name, name))
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        self.codes.append(code)
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.codes) - 1
        operator.inputs, operator.outputs = inputs, [self.tensor(i) for i in operation.outputs]
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
        operator.builtinOptions = getattr(schema, f"{table}T")()
        vars(operator.builtinOptions).update(given)  # Fields that it lacks are not written.
        return operator

    def tensor(self, index: int) -> int:
        """The number of the tensor that stands for operand `index`."""
        if index not in self._indexes:
            operand = self._operands[index]
            values, zero_point, quantization = _values(operand), operand.zero_point, None
            if self._signed and operand.type is OperandType.TENSOR_QUANT8_ASYMM:
                values, zero_point = _recast(values, np.int8), zero_point - 128
            if quant := operand.channel_quant:
                quantization = _quantization(quant.scales, 0, quant.channel_dim)
            elif operand.scale:
                quantization = _quantization([operand.scale], zero_point)
            self._indexes[index] = self._add(operand.dimensions, values, quantization)
        return self._indexes[index]

    def _add(self, shape: Sequence[int], values: Array, quantization: Any = None) -> int:
        tensor = schema.TensorT()
        tensor.name = f"tensor{len(self.tensors)}"
        tensor.shape, tensor.type = list(shape), _TYPES[values.dtype.name]
        tensor.quantization = quantization
        if values.size:
            tensor.buffer = len(self.buffers)
            self.buffers.append(schema.BufferT())
            self.buffers[-1].data = values.view(np.uint8)
        self.tensors.append(tensor)
        return len(self.tensors) - 1


def _quantization(scales: Sequence[float], zero_point: int, axis: int = 0) -> Any:
    parameters = schema.QuantizationParametersT()
    parameters.scale, parameters.zeroPoint = list(scales), [zero_point] * len(scales)
    parameters.quantizedDimension = axis
    return parameters
