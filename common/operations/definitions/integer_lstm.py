"""The LSTM step, with all its options, on signed 8-bit values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import FLOAT32, I32, Q8_SYMM, Q16_SYMM
from nnhal.common.operations.definitions._integer_lstm_cell import IntegerLstmCell
from nnhal.common.operations.definitions._lstm_cell import (
    BY_BATCH,
    cell_params,
    check_cell,
    check_weights,
    gates_of,
    layer_norm_params,
)
from nnhal.common.operations.definitions._pointwise import steps
from nnhal.common.operations.definitions._recurrent import GATES, recurrent_cost
from nnhal.common.operations.definitions._signed import SIGNED
from nnhal.common.operations.error_bound import NoBound
from nnhal.common.operations.op import Aspect, Op, require
from nnhal.common.operations.properties import Unswept
from nnhal.common.operations.quant import same_as
from nnhal.common.operations.signature import Param, forms, scalar, tensor


def _quantized(param: Param) -> Param:
    """Gives a float LSTM's weight or bias the type that it has in QUANTIZED_LSTM."""
    weights = Q8_SYMM if param.ranks == (2,) else Q16_SYMM
    return replace(param, type=I32 if param.name.endswith("_bias") else weights)


def _check_scales(given: Mapping[str, Any]) -> None:
    for name in (*(f"{gate}_intermediate_scale" for gate in gates_of(given)), "hidden_scale"):
        require(0 < given[name] < math.inf, name, f"is {given[name]}, must be positive and finite")
    scale = given["cell_state"].scale
    exponent = math.log2(scale)
    require(
        abs(exponent - round(exponent)) < 1e-3 and -15 <= round(exponent) <= -9,
        "cell_state",
        f"has scale {scale:.9g}, must have a power of two from 2^-15 to 2^-9",
        Aspect.TYPE,
    )


class QuantizedLstm(Op, code=OperationType.QUANTIZED_LSTM):
    """One step of an LSTM layer with tanh, in integers. Its options are those of LSTM.

    The cell state's scale is a power of two from 2^-15 to 2^-9. A gate's sums are int16 of its
    intermediate scale, which should be 2^-12 without layer normalization. A gate's bias counts
    steps of x's scale times its input weights' or, with layer normalization, of 2^-10 times those
    weights' scale. The hidden state is int8; it is projected, or else is the output as it stands.

    Android's own executor differs where it departs from the specification: it drops the biases
    without layer normalization, gives peepholes the wrong cell state, subtracts
    hidden_zero_point, and measures proj_clip in the scale of the projection weights.
    """

    inputs = forms(
        tensor("x", rank=2),
        *map(_quantized, cell_params()),
        tensor("output_state", rank=2),
        tensor("cell_state", Q16_SYMM, rank=2),
        *map(_quantized, layer_norm_params()),
        *(
            replace(scalar(name, FLOAT32, default=0.0), omittable=True)
            for name in ("cell_clip", "proj_clip")
        ),
        *(scalar(f"{gate}_intermediate_scale", FLOAT32, default=2**-12) for gate in GATES),
        scalar("hidden_zero_point", default=0),
        scalar("hidden_scale", FLOAT32),
    )
    outputs = forms(
        tensor("output_state_out", quant=same_as("output_state")),
        tensor("cell_state_out", Q16_SYMM, quant=same_as("cell_state")),
        tensor("output", quant=same_as("output_state")),
    )
    types = (SIGNED,)
    error_bound = NoBound("the HAL does not say how precise its fixed-point steps are")
    sweep = Unswept("the HAL does not say how precise its fixed-point steps are")
    cut = BY_BATCH
    cost = recurrent_cost

    @staticmethod
    def shape(x: Tensor, hidden_zero_point: int, **given: Any) -> list[Shape]:
        batch, input_size = x.shape
        _, units, outputs = check_cell(given, batch, input_size)
        _check_scales(given)
        require(
            -128 <= hidden_zero_point <= 127,
            "hidden_zero_point",
            f"is {hidden_zero_point}, must be in [-128, 127]",
        )
        return [(batch, outputs), (batch, units), (batch, outputs)]

    @staticmethod
    def pack(**given: Any) -> IntegerLstmCell:
        # With unknown extents, packing comes before the shape rule.
        _check_scales(given)
        check_weights(given, given["input_to_output_weights"].shape[1])
        return IntegerLstmCell.pack(given)

    @staticmethod
    def kernel(
        x: Tensor, output_state: Tensor, cell_state: Tensor, packed: IntegerLstmCell
    ) -> list[Array]:
        output, cell = packed.step(steps(x), steps(output_state), cell_state.data)
        return [output, cell, output]
