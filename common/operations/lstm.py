"""The float LSTM operations."""

from typing import Any

import numpy as np

from nnhal.common.model import Array, Shape
from nnhal.common.op import Op, require_shape
from nnhal.common.operation_type import OperationType
from nnhal.common.operations._recurrent import (
    CLIPS,
    RECURRENT_ACTIVATION,
    LstmCell,
    cell_params,
    check_cell,
    layer_norm_params,
)
from nnhal.common.signature import (
    F16,
    F32,
    FLOAT16,
    FLOAT32,
    V1_0,
    V1_2,
    Types,
    forms,
    optional,
    tensor,
)
from nnhal.common.tensor import Tensor


class Lstm(Op, code=OperationType.LSTM):
    """One step of an LSTM layer.

    Omitting the input gate's weights and bias couples it to the forget gate. Peepholes,
    projection and layer normalization apply when their weights are given. A clip of 0 is none.
    The contents of the scratch buffer are not specified.
    """

    inputs = forms(
        tensor("x", rank=2),
        *cell_params(),
        tensor("output_state", rank=2),
        tensor("cell_state", rank=2),
        RECURRENT_ACTIVATION,
        *CLIPS,
        optional(V1_2, *layer_norm_params()),
    )
    outputs = forms(*map(tensor, ("scratch", "output_state_out", "cell_state_out", "output")))
    types = (Types(V1_0, T=F32, S=FLOAT32), Types(V1_2, T=F16, S=FLOAT16))

    @staticmethod
    def shape(x: Tensor, output_state: Tensor, cell_state: Tensor, **cell: Any) -> list[Shape]:
        batch, input_size = x.shape
        gates, units, outputs = check_cell(cell, input_size)
        require_shape("output_state", output_state, (batch, outputs))
        require_shape("cell_state", cell_state, (batch, units))
        return [(batch, gates * units), (batch, outputs), (batch, units), (batch, outputs)]

    @staticmethod
    def pack(**cell: Any) -> LstmCell:
        return LstmCell.pack(cell)

    @staticmethod
    def kernel(
        x: Tensor, output_state: Tensor, cell_state: Tensor, scratch: Tensor, packed: LstmCell
    ) -> list[Array]:
        output, cell = packed.step(x.real @ packed.from_input, output_state.real, cell_state.real)
        return [np.zeros(scratch.shape, scratch.dtype), output, cell, output]
