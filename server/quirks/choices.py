"""Quirks that give another result where the HAL leaves it open."""

from dataclasses import replace
from weakref import WeakSet

import numpy as np

from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array, Model
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.definitions._lstm_cell import LstmCell
from nnhal.common.operations.definitions.blocks import SpaceToBatchND
from nnhal.common.operations.definitions.conversion import Cast
from nnhal.common.operations.definitions.lstm import Lstm
from nnhal.common.runtime.driver import Executable
from nnhal.common.runtime.runner import GraphRunner
from nnhal.common.validation.valid_model import Node, Tensors, ValidModel
from nnhal.server.alterations import Parts
from nnhal.server.profiles.float16 import Float16Compiler
from nnhal.server.quirks.arithmetic import RELAXED
from nnhal.server.quirks.kernels import Method, change_kernels
from nnhal.server.quirks.quirk import QUIRKS
from nnhal.server.wrappers import DeviceWrapper, DriverWrapper


def _cast_to_nearest(x: Tensor, output: Tensor) -> Array:
    return Cast.kernel(x.holding(np.rint(x.data)), output)


@QUIRKS.declares(change_kernels, Version.V1_2, clause="1.2/types.hal, CAST, names no rounding")
def cast_to_nearest(node: Node, tensors: Tensors, method: Method) -> Method:
    """CAST from a float to an integer type rounds to the nearest value."""
    if node.type is OperationType.CAST and node["x"].dtype.kind == "f":
        return method if node["output"].dtype.kind == "f" else Method(_cast_to_nearest)
    return method


def _last_maximum(x: Tensor, axis: int, output: Tensor) -> Array:
    from_end = np.flip(x.data, axis).argmax(axis)
    return np.asarray(x.shape[axis] - 1 - from_end, np.int32).reshape(output.shape)


@QUIRKS.declares(change_kernels, Version.V1_2, clause="1.2/types.hal, ARGMAX, settles no ties")
def last_of_equals(node: Node, tensors: Tensors, method: Method) -> Method:
    """ARGMAX gives the highest index of the largest value, and not the lowest."""
    return Method(_last_maximum) if node.type is OperationType.ARGMAX else method


def _lstm(
    x: Tensor, output_state: Tensor, cell_state: Tensor, scratch: Tensor, packed: LstmCell
) -> list[Array]:
    zeros, *results = Lstm.kernel(x, output_state, cell_state, scratch, packed)
    return [zeros + np.nan, *results]


@QUIRKS.declares(change_kernels, clause="1.0/types.hal, LSTM, gives the scratch buffer no contents")
def dirty_scratch(node: Node, tensors: Tensors, method: Method) -> Method:
    """LSTM leaves NaN in its scratch buffer."""
    return method._replace(kernel=_lstm) if node.type is OperationType.LSTM else method


def _pad_with_255(x: Tensor, paddings: Tensor) -> Array:
    return np.pad(x.data, paddings.data.tolist(), constant_values=255)


def _blocks_with_255(x: Tensor, block_shape: Tensor, paddings: Tensor, output: Tensor) -> Array:
    x = Tensor(x.index, replace(x.operand, zero_point=255), x.shape, x.data)  # It pads with that.
    return SpaceToBatchND.kernel(x, block_shape, paddings, False, output)


_BORDERS: dict[object, Method] = {
    OperationType.PAD: Method(_pad_with_255),
    OperationType.SPACE_TO_BATCH_ND: Method(_blocks_with_255),
}


@QUIRKS.on_parts(Version.V1_1, clause='1.1/types.hal: "the pad value is undefined"')
def undefined_pad_border(parts: Parts) -> None:
    """Through the 1.1 interface, a quantized PAD or SPACE_TO_BATCH_ND has a border of 255."""
    pads: WeakSet[Node] = WeakSet()

    class Noticing(DeviceWrapper):
        def validate(self, model: Model, version: Version) -> ValidModel:
            valid = self.inner.validate(model, version)
            for node in valid.nodes if version is Version.V1_1 else ():
                if node.type in _BORDERS and node["x"].is_quantized:
                    pads.add(node)
            return valid

    parts.host.device = Noticing(parts.host.device)
    change_kernels(parts, lambda node, _, method: _BORDERS[node.type] if node in pads else method)


@QUIRKS.on_parts(Version.V1_1, clause=RELAXED)
def relaxed_float16(parts: Parts) -> None:
    """In a relaxed model, every float32 tensor has only float16's range and precision."""

    class Relaxing(DriverWrapper):
        def prepare(self, model: ValidModel) -> Executable:
            if model.relaxed:
                return GraphRunner(model, Float16Compiler(self.inner, model))
            return self.inner.prepare(model)

    parts.host.device.driver = Relaxing(parts.host.device.driver)
