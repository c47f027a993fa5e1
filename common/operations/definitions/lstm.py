"""The float LSTM operations."""

from typing import Any

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F16, F32, FLOAT16, FLOAT32, V1_0, V1_2
from nnhal.common.operations.definitions._lstm_cell import (
    BY_BATCH,
    SETTINGS,
    STATES,
    LstmCell,
    aux_params,
    cell_params,
    check_cell,
    layer_norm_params,
    state_params,
)
from nnhal.common.operations.definitions._matmul import matmul
from nnhal.common.operations.definitions._recurrent import recurrent_cost
from nnhal.common.operations.definitions._sequence import (
    AUX_INPUT,
    DIRECTIONS,
    MERGE_OUTPUTS,
    TIME_MAJOR,
    batch_size,
    bidirectional_outputs,
    bidirectional_shapes,
    check_linking,
    state_shapes,
    unidirectional_outputs,
    unroll,
    unroll_both,
)
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Op
from nnhal.common.operations.signature import Types, forms, optional, tensor
from nnhal.common.operations.sweeps import reducing

_SEQUENCE_TYPES = (Types(V1_2, T=F32, S=FLOAT32), Types(V1_2, T=F16, S=FLOAT16))


class Lstm(Op, code=OperationType.LSTM):
    """One step of an LSTM layer.

    Omitting the input gate's weights and bias couples it to the forget gate. Peepholes,
    projection and layer normalization apply when their weights are given. A clip of 0 is none.
    The contents of the scratch buffer are not specified.
    """

    inputs = forms(
        tensor("x", rank=2),
        *cell_params(),
        *state_params(),
        *SETTINGS,
        optional(V1_2, *layer_norm_params()),
    )
    outputs = forms(
        tensor("scratch", unspecified=True),
        *map(tensor, ("output_state_out", "cell_state_out", "output")),
    )
    types = (Types(V1_0, T=F32, S=FLOAT32), Types(V1_2, T=F16, S=FLOAT16))
    error_bound = Bound.PROBED
    sweep = reducing.LSTM
    cut = BY_BATCH
    cost = recurrent_cost

    @staticmethod
    def shape(x: Tensor, **given: Any) -> list[Shape]:
        batch, input_size = x.shape
        gates, units, outputs = check_cell(given, batch, input_size)
        return [(batch, gates * units), (batch, outputs), (batch, units), (batch, outputs)]

    @staticmethod
    def pack(**given: Any) -> LstmCell:
        return LstmCell.pack(given)

    @staticmethod
    def kernel(
        x: Tensor, output_state: Tensor, cell_state: Tensor, scratch: Tensor, packed: LstmCell
    ) -> list[Array]:
        driven = matmul(x.real, packed.from_input)
        output, cell = packed.step(driven, (output_state.real, cell_state.real))
        return [np.zeros(scratch.shape, scratch.dtype), output, cell, output]


class UnidirectionalSequenceLstm(Op, code=OperationType.UNIDIRECTIONAL_SEQUENCE_LSTM):
    """LSTM's output at every step of a sequence, starting from the given state.

    x is [time, batch, input size] if time_major, else [batch, time, input size]. The output has
    the same layout. The state after the last step may follow it.
    """

    inputs = forms(
        tensor("x", rank=3),
        *cell_params(),
        *state_params(),
        *SETTINGS,
        TIME_MAJOR,
        *layer_norm_params(),
    )
    outputs = unidirectional_outputs(STATES)
    types = _SEQUENCE_TYPES
    error_bound = Bound.PROBED
    sweep = reducing.LSTM_SEQUENCE
    cost = recurrent_cost

    @staticmethod
    def shape(
        x: Tensor, time_major: bool, cell_state_out: Tensor | None, **given: Any
    ) -> list[Shape]:
        batch = batch_size(x, time_major)
        _, units, outputs = check_cell(given, batch, x.shape[2])
        shape = (*x.shape[:2], outputs)
        return [shape, (batch, outputs), (batch, units)] if cell_state_out else [shape]

    @staticmethod
    def pack(**given: Any) -> LstmCell:
        return LstmCell.pack(given)

    @staticmethod
    def kernel(
        x: Tensor,
        output_state: Tensor,
        cell_state: Tensor,
        time_major: bool,
        cell_state_out: Tensor | None,
        packed: LstmCell,
    ) -> list[Array]:
        results = unroll(packed, [x], (output_state, cell_state), time_major)
        return results if cell_state_out else results[:1]


class BidirectionalSequenceLstm(Op, code=OperationType.BIDIRECTIONAL_SEQUENCE_LSTM):
    """Two LSTM layers over a sequence: one from its start (fw), and one from its end (bw).

    x is [time, batch, input size] if time_major, else [batch, time, input size]. With auxiliary
    weights, both layers read aux_input as well as x; without them, an aux_input replaces x for
    the backward layer. merge_outputs joins both results along the last axis of fw_output, and
    bw_output is then absent or unused. Each layer's state after its last step may follow.
    """

    inputs = forms(
        tensor("x", rank=3),
        *(param for way in DIRECTIONS for param in cell_params(way)),
        *(param for way in DIRECTIONS for param in state_params(way)),
        AUX_INPUT,
        *(param for way in DIRECTIONS for param in aux_params(way)),
        *SETTINGS,
        MERGE_OUTPUTS,
        TIME_MAJOR,
        *(param for way in DIRECTIONS for param in layer_norm_params(way)),
    )
    outputs = bidirectional_outputs(STATES)
    types = _SEQUENCE_TYPES
    error_bound = Bound.PROBED
    sweep = reducing.LSTM_BOTH_WAYS
    cost = recurrent_cost

    @staticmethod
    def shape(
        bw_output: Tensor | None, fw_cell_state_out: Tensor | None, **given: Any
    ) -> list[Shape]:
        batch = batch_size(given["x"], given["time_major"])
        input_sizes = check_linking(given, "aux_input_to_output_weights")
        sizes = [
            check_cell(given, batch, input_size, way)[2]
            for way, input_size in zip(DIRECTIONS, input_sizes, strict=True)
        ]
        shapes = bidirectional_shapes(given, sizes, bw_output)
        if given["merge_outputs"] and bw_output:  # Unused, so any declared shape will do.
            shapes.append(bw_output.shape if bw_output.has_shape else (*shapes[0][:2], sizes[1]))
        return shapes + state_shapes(given, STATES) if fw_cell_state_out else shapes

    @staticmethod
    def pack(**given: Any) -> list[LstmCell]:
        return [LstmCell.pack(given, way) for way in DIRECTIONS]

    @staticmethod
    def kernel(
        bw_output: Tensor | None,
        fw_cell_state_out: Tensor | None,
        packed: list[LstmCell],
        **given: Any,
    ) -> list[Array]:
        outputs, states = unroll_both(packed, given, STATES)
        if given["merge_outputs"] and bw_output:
            outputs.append(np.zeros(bw_output.shape, bw_output.dtype))
        return outputs + states if fw_cell_state_out else outputs
