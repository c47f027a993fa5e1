"""The LSTM step on 8-bit values with a 16-bit cell state."""

from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.common.model.enums import FusedActivationFunc
from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import rounding_shift, saturate
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import I32, Q8, Q16_SYMM, V1_2
from nnhal.common.operations.definitions._fixed_point import clamp, logistic, multiply, tanh
from nnhal.common.operations.definitions._lstm_cell import BY_BATCH
from nnhal.common.operations.definitions._matmul import matmul
from nnhal.common.operations.definitions._recurrent import GATES, joined, recurrent_cost
from nnhal.common.operations.definitions._weights import Weights
from nnhal.common.operations.error_bound import NoBound
from nnhal.common.operations.op import Op, require_shape
from nnhal.common.operations.properties import Unswept
from nnhal.common.operations.quant import fixed, product_of, same_as
from nnhal.common.operations.signature import Types, forms, tensor

_UNIT_RANGE = fixed(1 / 128, 128)
_Q4_11 = fixed(2**-11, 0)
_FIRST_WEIGHTS = "input_to_input_weights"
_WEIGHTS = [f"{source}_to_{gate}_weights" for source in ("input", "recurrent") for gate in GATES]


class Quantized16BitLstm(Op, code=OperationType.QUANTIZED_16BIT_LSTM):
    """One step of a plain LSTM layer with tanh, in 16-bit fixed point.

    All weights share one scale and zeroPoint. As on Android, each gate multiplies the row
    [x, output_state] by the row [recurrent weights, input weights], in those opposite orders.
    For the textbook result, lay the input weights out first and split each row after the first
    `output size` columns.
    """

    inputs = forms(
        tensor("x", rank=2, quant=_UNIT_RANGE),
        tensor(_FIRST_WEIGHTS, rank=2),
        *(tensor(name, rank=2, quant=same_as(_FIRST_WEIGHTS)) for name in _WEIGHTS[1:]),
        *(
            tensor(f"{gate}_gate_bias", I32, rank=1, quant=product_of("x", _FIRST_WEIGHTS))
            for gate in GATES
        ),
        tensor("cell_state", Q16_SYMM, rank=2, quant=_Q4_11),
        tensor("output_state", rank=2, quant=_UNIT_RANGE),
    )
    outputs = forms(
        tensor("cell_state_out", Q16_SYMM, quant=_Q4_11), tensor("output", quant=_UNIT_RANGE)
    )
    types = (Types(V1_2, T=Q8),)
    error_bound = NoBound("the HAL does not say how precise its fixed-point steps are")
    sweep = Unswept("the HAL does not say how precise its fixed-point steps are")
    cut = BY_BATCH
    cost = recurrent_cost

    @staticmethod
    def shape(x: Tensor, **given: Any) -> list[Shape]:
        batch, input_size = x.shape
        units = given["output_state"].shape[1]
        shapes: dict[str, Shape] = {"output_state": (batch, units), "cell_state": (batch, units)}
        for gate in GATES:
            shapes[f"input_to_{gate}_weights"] = (units, input_size)
            shapes[f"recurrent_to_{gate}_weights"] = (units, units)
            shapes[f"{gate}_gate_bias"] = (units,)
        for name, shape in shapes.items():
            require_shape(name, given[name], shape)
        return [(batch, units), (batch, units)]

    @staticmethod
    def pack(x: Tensor, cell_state: Tensor, **given: Any) -> Weights:
        """Packs all four gates into one fully connected layer, whose result is Q3.12."""
        rows = [
            [given[f"{source}_to_{gate}_weights"].data for source in ("recurrent", "input")]
            for gate in GATES
        ]
        biases = [given[f"{gate}_gate_bias"].data for gate in GATES]
        return Weights.pack(
            x,
            given[_FIRST_WEIGHTS].holding(joined(rows, x.dtype)),
            given["input_gate_bias"].holding(np.concatenate(biases)),
            FusedActivationFunc.NONE,
            Tensor(cell_state.index, replace(cell_state.operand, scale=2**-12), None),
        )

    @staticmethod
    def kernel(
        x: Tensor, cell_state: Tensor, output_state: Tensor, output: Tensor, packed: Weights
    ) -> list[Array]:
        both = packed.centred(np.concatenate([x.data, output_state.data], axis=1))
        sums = packed.finish(matmul(both, packed.filter)).astype(np.int64)
        admit, keep, candidate, reveal = np.split(sums, len(GATES), axis=1)
        admitted = rounding_shift(multiply(logistic(admit), tanh(candidate)), 4)
        cell = clamp(admitted + multiply(logistic(keep), cell_state.data.astype(np.int64)))
        steps = rounding_shift(multiply(logistic(reveal), tanh(clamp(cell << 1))), 8)
        return [cell.astype(cell_state.dtype), saturate(steps + output.zero_point, output.dtype)]
