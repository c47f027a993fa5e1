"""Runs a model on LiteRT's reference kernels, an implementation that shares nothing with ours.

The model becomes a .tflite flatbuffer in memory. It must be NHWC, with implicit padding, constant
scalars and known shapes. LiteRT pairs per-channel filters only with int8, so in a model that has
one, every uint8 value and zero point is moved down by 128 on the way in, and back on the way out.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nnhal.client.delegate.source import recast
from nnhal.client.tflite import TfliteWriter
from nnhal.common.model.enums import OperandType, PaddingCode
from nnhal.common.model.graph import Array, Model, Operand, Operation

_STRIDED = ("padding", "strideW", "strideH")
# LiteRT numbers the fused activations as the HAL does.
_ACTIVATION = "fusedActivationFunction"
_DILATED = ("nchw", "dilationWFactor", "dilationHFactor")
_POOL = (*_STRIDED, "filterWidth", "filterHeight", _ACTIVATION, "nchw")
_RESIZE = ("width", "height", "nchw", "alignCorners", "halfPixelCenters")
# The options that each operation's scalars fill, in the HAL's order.
_OPTIONS: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "FULLY_CONNECTED"), (_ACTIVATION,)),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), _POOL),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), _RESIZE),
    "CONV_2D": (*_STRIDED, _ACTIVATION, *_DILATED),
    "DEPTHWISE_CONV_2D": (*_STRIDED, "depthMultiplier", _ACTIVATION, *_DILATED),
    "GROUPED_CONV_2D": (*_STRIDED, "groups", _ACTIVATION, "nchw"),
    "TRANSPOSE_CONV_2D": (*_STRIDED, _ACTIVATION, "nchw"),
    "RESHAPE": (),
    "SOFTMAX": ("beta",),
}
_NOT_OPTIONS = ("nchw", "groups", "width", "height")
_RENAMED = {"GROUPED_CONV_2D": "CONV_2D", "TRANSPOSE_CONV_2D": "TRANSPOSE_CONV"}


def run(model: Model, inputs: Sequence[Array]) -> list[Array]:
    """Runs `model` on LiteRT's reference kernels, and returns its outputs."""
    return prepare(model)(inputs)


def prepare(model: Model) -> Callable[[Sequence[Array]], list[Array]]:
    """Loads `model` once, and returns a function that runs it."""
    interpreter = Interpreter(
        model_content=to_tflite(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()

    def execute(inputs: Sequence[Array]) -> list[Array]:
        for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], recast(values, details["dtype"]))
        interpreter.invoke()
        outputs = zip(interpreter.get_output_details(), model.output_indexes, strict=True)
        return [
            recast(interpreter.get_tensor(details["index"]), model.operands[index].type.dtype)
            for details, index in outputs
        ]

    return execute


def to_tflite(model: Model) -> bytes:
    """Returns the model as the contents of a .tflite file."""
    translator = _Translator(model)
    for operation in model.operations:
        translator.add(operation)
    inputs, outputs = (
        list(map(translator.tensor, indexes))
        for indexes in (model.input_indexes, model.output_indexes)
    )
    return translator.file.finish(inputs, outputs)


def _values(operand: Operand) -> Array:
    return np.frombuffer(operand.value or b"", operand.type.dtype)


class _Translator:
    """Translates operations to TFLite, adding each tensor when it is first used."""

    def __init__(self, model: Model) -> None:
        self.file = TfliteWriter()
        self._operands = model.operands
        self._signed = any(operand.channel_quant for operand in model.operands)
        self._indexes: dict[int, int] = {}

    def add(self, operation: Operation) -> None:
        name = operation.type.name
        if name not in _OPTIONS:
            raise ValueError(f"{name} has no translation to LiteRT")
        fields = _OPTIONS[name]
        operands = [self._operands[index] for index in operation.inputs]
        scalars = [_values(operand).item() for operand in operands if not operand.type.is_tensor]
        given = dict(zip(fields, scalars, strict=False))
        # Explicit padding shows as too many scalars, or as an integer where the layout belongs.
        if len(scalars) > len(fields) or given.get("nchw", False) is not False:
            raise ValueError(f"LiteRT's {name} takes only NHWC, implicit padding and no axis")
        if "padding" in given:
            same = given["padding"] == PaddingCode.SAME
            given["padding"] = schema.Padding.SAME if same else schema.Padding.VALID
        if len(operands) > 2 and (quant := operands[1].channel_quant):
            # The HAL leaves a per-channel bias's scales implied.
            self.tensor(operation.inputs[2], [operands[0].scale * scale for scale in quant.scales])

        inputs = [self.tensor(i) for i in operation.inputs if self._operands[i].type.is_tensor]
        if name == "TRANSPOSE_CONV_2D":
            x, filter, bias, output_shape = inputs
            inputs = [output_shape, filter, x, bias]
        elif name.startswith("RESIZE"):
            size = self._operands[operation.outputs[0]].dimensions[1:3]
            inputs.append(self.file.constant(np.array(size, np.int32)))
        outputs = list(map(self.tensor, operation.outputs))
        options = {field: value for field, value in given.items() if field not in _NOT_OPTIONS}
        self.file.operator(_RENAMED.get(name, name), inputs, outputs, **options)

    def tensor(self, index: int, scales: Sequence[float] = ()) -> int:
        """Returns the index of the TFLite tensor for operand `index`, and adds it if it is new."""
        if index not in self._indexes:
            operand = self._operands[index]
            values, zero_point, shape = _values(operand), operand.zero_point, operand.dimensions
            if self._signed and operand.type is OperandType.TENSOR_QUANT8_ASYMM:
                values, zero_point = recast(values, np.int8), zero_point - 128
            quantization = (scales or operand.scale or (), zero_point, 0)
            if quant := operand.channel_quant:
                quantization = (quant.scales, 0, quant.channel_dim)
            if values.size:
                self._indexes[index] = self.file.constant(values.reshape(shape), *quantization)
            else:
                self._indexes[index] = self.file.tensor(shape, values.dtype, *quantization)
        return self._indexes[index]
