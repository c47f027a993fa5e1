"""The basic recurrent layer: one step, or a sequence in one direction or both."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F16, F32, V1_0, V1_2
from nnhal.common.operations.blockwise import real_of
from nnhal.common.operations.cost import Cut
from nnhal.common.operations.definitions._matmul import matmul
from nnhal.common.operations.definitions._recurrent import (
    ACTIVATIONS,
    joined,
    real_type,
    recurrent_activation,
    recurrent_cost,
)
from nnhal.common.operations.definitions._sequence import (
    AUX_INPUT,
    DIRECTIONS,
    MERGE_OUTPUTS,
    TIME_MAJOR,
    aux_size,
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
from nnhal.common.operations.op import Op, require, require_shape
from nnhal.common.operations.signature import Param, Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import reducing

_STATES = ("hidden_state",)


def _cell_params(prefix: str = "") -> list[Param]:
    ranks = {"weights": 2, "recurrent_weights": 2, "bias": 1, "hidden_state": 2}
    return [tensor(prefix + name, rank=rank) for name, rank in ranks.items()]


def _check_cell(given: Mapping[str, Any], batch: int, input_size: int, prefix: str = "") -> int:
    """Checks a cell's weights and state, and returns its number of units."""
    units: int = given[f"{prefix}weights"].shape[0]
    shapes = {
        "weights": (units, input_size),
        "aux_weights": (units, aux_size(given)),
        "recurrent_weights": (units, units),
        "bias": (units,),
        "hidden_state": (batch, units),
    }
    for name, shape in shapes.items():
        require_shape(prefix + name, given.get(prefix + name), shape)
    return units


@dataclass(frozen=True)
class _RnnCell:
    from_input: Array
    from_state: Array
    bias: Array
    activation: Callable[[Array], Array]

    @classmethod
    def pack(cls, given: Mapping[str, Any], prefix: str = "") -> "_RnnCell":
        own = given[f"{prefix}weights"]
        if aux := given.get(f"{prefix}aux_weights"):
            weights = joined([[own.data, aux.data]], real_type(own))
        else:
            weights = real_of(own)
        return cls(
            weights.T,
            real_of(given[f"{prefix}recurrent_weights"]).T,
            given[f"{prefix}bias"].real,
            ACTIVATIONS[given["activation"]],
        )

    def step(self, driven: Array, state: Sequence[Array]) -> Sequence[Array]:
        return [self.activation(driven + self.bias + matmul(state[0], self.from_state))]


class Rnn(Op, code=OperationType.RNN):
    """activation(x @ weights.T + hidden_state @ recurrent_weights.T + bias).

    Both outputs hold this value.
    """

    inputs = forms(tensor("x", rank=2), *_cell_params(), recurrent_activation())
    outputs = forms(tensor("hidden_state_out"), tensor("output"))
    types = (Types(V1_0, T=F32), Types(V1_2, T=F16))
    error_bound = Bound.PROBED
    sweep = reducing.RNN
    cut = Cut(rows=("x", *_STATES))
    cost = recurrent_cost

    @staticmethod
    def shape(x: Tensor, **given: Any) -> list[Shape]:
        batch, input_size = x.shape
        return [(batch, _check_cell(given, batch, input_size))] * 2

    @staticmethod
    def pack(**given: Any) -> _RnnCell:
        return _RnnCell.pack(given)

    @staticmethod
    def kernel(x: Tensor, hidden_state: Tensor, packed: _RnnCell) -> list[Array]:
        (output,) = packed.step(matmul(x.real, packed.from_input), [hidden_state.real])
        return [output, output]


class UnidirectionalSequenceRnn(Op, code=OperationType.UNIDIRECTIONAL_SEQUENCE_RNN):
    """RNN's output at every step of a sequence, starting from hidden_state.

    x is [time, batch, input size] if time_major is 1, and [batch, time, input size] if it is 0.
    The output has the same layout. The state after the last step may be a second output.
    """

    inputs = forms(
        tensor("x", rank=3),
        *_cell_params(),
        recurrent_activation(),
        scalar("time_major", default=0),
    )
    outputs = unidirectional_outputs(_STATES)
    types = (Types(V1_2, T=(F32, F16)),)
    error_bound = Bound.PROBED
    sweep = reducing.RNN_SEQUENCE
    cost = recurrent_cost

    @staticmethod
    def shape(
        x: Tensor, time_major: int, hidden_state_out: Tensor | None, **given: Any
    ) -> list[Shape]:
        require(time_major in (0, 1), "time_major", f"is {time_major}, must be 0 or 1")
        shape = (*x.shape[:2], _check_cell(given, batch_size(x, time_major), x.shape[2]))
        return [shape, given["hidden_state"].shape] if hidden_state_out else [shape]

    @staticmethod
    def pack(**given: Any) -> _RnnCell:
        return _RnnCell.pack(given)

    @staticmethod
    def kernel(
        x: Tensor,
        hidden_state: Tensor,
        time_major: int,
        hidden_state_out: Tensor | None,
        packed: _RnnCell,
    ) -> list[Array]:
        results = unroll(packed, [x], [hidden_state], time_major)
        return results if hidden_state_out else results[:1]


class BidirectionalSequenceRnn(Op, code=OperationType.BIDIRECTIONAL_SEQUENCE_RNN):
    """Two RNN layers over a sequence: one from its start (fw), and one from its end (bw).

    x is [time, batch, input size] if time_major, else [batch, time, input size]. With auxiliary
    weights, both layers read aux_input as well as x; without them, an aux_input replaces x for
    the backward layer. merge_outputs joins both results along the last axis of fw_output, and
    there is then no bw_output. Each layer's state after its last step may follow.
    """

    inputs = forms(
        tensor("x", rank=3),
        *(param for way in DIRECTIONS for param in _cell_params(way)),
        AUX_INPUT,
        *(tensor(f"{way}aux_weights", rank=2, omittable=True) for way in DIRECTIONS),
        recurrent_activation(),
        TIME_MAJOR,
        MERGE_OUTPUTS,
    )
    outputs = bidirectional_outputs(_STATES)
    types = (Types(V1_2, T=(F32, F16)),)
    error_bound = Bound.PROBED
    sweep = reducing.RNN_BOTH_WAYS
    cost = recurrent_cost

    @staticmethod
    def shape(
        bw_output: Tensor | None, fw_hidden_state_out: Tensor | None, **given: Any
    ) -> list[Shape]:
        if given["merge_outputs"]:
            require(not bw_output, "merge_outputs", "is true, but the operation has a bw_output")
        batch = batch_size(given["x"], given["time_major"])
        sizes = [
            _check_cell(given, batch, input_size, way)
            for way, input_size in zip(DIRECTIONS, check_linking(given, "aux_weights"), strict=True)
        ]
        shapes = bidirectional_shapes(given, sizes, bw_output)
        return shapes + state_shapes(given, _STATES) if fw_hidden_state_out else shapes

    @staticmethod
    def pack(**given: Any) -> list[_RnnCell]:
        return [_RnnCell.pack(given, way) for way in DIRECTIONS]

    @staticmethod
    def kernel(
        fw_hidden_state_out: Tensor | None, packed: list[_RnnCell], **given: Any
    ) -> list[Array]:
        outputs, states = unroll_both(packed, given, _STATES)
        return outputs + states if fw_hidden_state_out else outputs
