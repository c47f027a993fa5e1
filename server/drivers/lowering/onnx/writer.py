"""An ONNX graph under construction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from nnhal.common.runtime import Shape, activation_bounds, import_extra, quantize
from nnhal.server.drivers.lowering.tflite import TfliteFile, Value

_OPSET, _IR_VERSION = 19, 9
# The start of a model in ONNX's text form.
HEADER = f'<ir_version: {_IR_VERSION}, opset_import: ["" : {_OPSET}]>'
TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


def library() -> Any:
    """Returns the onnx module. Raises BadInput if it is not installed."""
    return import_extra("onnx", "onnxruntime")


class Writer:
    """Adds nodes and constants, and returns their names. A Value has the name that `file` gives."""

    def __init__(self, file: TfliteFile) -> None:
        self._onnx, self._file = library(), file
        self._graph = self._onnx.GraphProto(name="nnhal")
        self._constants: dict[tuple[Value, Shape | None], str] = {}

    def node(self, kind: str, /, *inputs: str, **attributes: Any) -> str:
        return self.nodes(kind, inputs, [""], **attributes)[0]

    def nodes(
        self, kind: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any
    ) -> list[str]:
        """Adds a node. An output whose name is empty gets a new one."""
        name = f"{kind}{len(self._graph.node)}"
        names = [output or f"{name}_{at}" for at, output in enumerate(outputs)]
        made = self._onnx.helper.make_node(kind, inputs, names, name, **attributes)
        self._graph.node.append(made)
        return names

    def constant(self, values: npt.ArrayLike, dtype: npt.DTypeLike = np.int64) -> str:
        name = f"constant{len(self._graph.initializer)}"
        tensor = self._onnx.numpy_helper.from_array(np.asarray(values, dtype), name)
        self._graph.initializer.append(tensor)
        return name

    def cast(self, x: str, dtype: npt.DTypeLike) -> str:
        return self.node("Cast", x, to=self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.node("Reshape", x, self.constant(shape))

    def stored(self, value: Value, order: Shape | None = None) -> str:
        """Returns the stored numbers of `value`, transposed by any `order`."""
        if value.data is None:
            name = self._file.name(value)
            return self.node("Transpose", name, perm=order) if order else name
        if (value, order) not in self._constants:
            data = value.data.reshape(value.stored_shape)
            data = data.transpose(order) if order else data
            self._constants[value, order] = self.constant(data, value.dtype)
        return self._constants[value, order]

    def real(self, value: Value, order: Shape | None = None) -> str:
        """Returns what `stored` does, dequantized if it is quantized."""
        stored = self.stored(value, order)
        if not value.scales:
            return stored
        axis = order.index(value.axis) if order else value.axis
        per_channel = {"axis": axis} if len(value.scales) > 1 else {}
        return self.node("DequantizeLinear", stored, *self._quantization(value), **per_channel)

    def _quantization(self, value: Value) -> tuple[str, str]:
        scales = np.array(value.scales if len(value.scales) > 1 else value.scale)
        zero_points = np.full(scales.shape, value.zero_point)
        return self.constant(scales, np.float32), self.constant(zero_points, value.dtype)

    def give_real(
        self, value: Value, real: str, activation: int = 0, order: Shape | None = None
    ) -> None:
        """Defines `value` as `real`, activated, quantized if need be, and transposed by `order`."""
        bounds = np.array(activation_bounds(activation), np.float32)
        result = real
        if value.scales:
            # A clip before the quantization would keep the runtime from its integer kernel.
            result = self.node("QuantizeLinear", real, *self._quantization(value))
            with np.errstate(invalid="ignore", over="ignore"):  # A bound may be infinite.
                bounds = quantize(bounds, value.scale, value.zero_point, value.dtype)
            limits = np.iinfo(value.dtype)
            if activation and bounds.tolist() != [limits.min, limits.max]:
                result = self.node("Clip", result, *(self.constant(b, value.dtype) for b in bounds))
        elif activation:
            result = self.activate(real, activation, value.dtype)
        self.give(value, self.node("Transpose", result, perm=order) if order else result)

    def activate(self, x: str, activation: int, dtype: npt.DTypeLike = np.float32) -> str:
        bounds = activation_bounds(activation)
        if bounds[1] > np.iinfo(np.int32).max:
            return self.node("Relu", x)
        return self.node("Clip", x, *(self.constant(bound, dtype) for bound in bounds))

    def give(self, value: Value, stored: str) -> None:
        """Defines `value` as the tensor `stored`, which no node reads yet if it is the newest."""
        last = self._graph.node[-1].output if self._graph.node else []
        if stored in last and not stored.startswith("tensor"):
            last[list(last).index(stored)] = self._file.name(value)
        else:
            self.nodes("Identity", [stored], [self._file.name(value)])

    def finish(self) -> bytes:
        helper, file = self._onnx.helper, self._file
        for side, values in ((self._graph.input, file.inputs), (self._graph.output, file.outputs)):
            for value in values:
                kind = helper.np_dtype_to_tensor_dtype(value.dtype)
                side.append(
                    helper.make_tensor_value_info(file.name(value), kind, value.stored_shape)
                )
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())
