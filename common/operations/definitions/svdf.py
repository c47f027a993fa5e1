"""A layer with memory, factored into filters over features and filters over time."""

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import F16, F32, V1_0, V1_2
from nnhal.common.operations.blockwise import real_of
from nnhal.common.operations.cost import Cost, Cut
from nnhal.common.operations.definitions._matmul import matmul
from nnhal.common.operations.definitions._recurrent import (
    ACTIVATIONS,
    recurrent_activation,
)
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Op, require, require_shape
from nnhal.common.operations.signature import Types, forms, scalar, tensor
from nnhal.common.operations.sweeps import reducing


class Svdf(Op, code=OperationType.SVDF):
    """One step of a layer whose units each sum `rank` neighbouring filters.

    A filter weighs x by its row of weights_feature, puts the result in the last slot of its
    memory, and weighs the memory by its row of weights_time. The bias and the activation follow.
    state is [batch, filters * memory size], oldest slot first. state_out is the memory moved on
    by one slot, with 0 in each filter's last.
    """

    inputs = forms(
        tensor("x", rank=2),
        tensor("weights_feature", rank=2),
        tensor("weights_time", rank=2),
        tensor("bias", rank=1, omittable=True),
        tensor("state", rank=2),
        scalar("rank", default=1, minimum=1),
        recurrent_activation(),
    )
    outputs = forms(tensor("state_out"), tensor("output"))
    types = (Types(V1_0, T=F32), Types(V1_2, T=F16))
    error_bound = Bound.PROBED
    sweep = reducing.SVDF
    cut = Cut(rows=("x", "state"))

    @staticmethod
    def shape(
        x: Tensor,
        weights_feature: Tensor,
        weights_time: Tensor,
        bias: Tensor | None,
        state: Tensor,
        rank: int,
    ) -> list[Shape]:
        batch, input_size = x.shape
        filters, memory_size = weights_feature.shape[0], weights_time.shape[1]
        require(filters % rank == 0, "rank", f"is {rank}, must divide the {filters} filters")
        require_shape("weights_feature", weights_feature, (filters, input_size))
        require_shape("weights_time", weights_time, (filters, memory_size))
        require_shape("bias", bias, (filters // rank,))
        # The specification has one slot fewer a filter; Android's executor and cases do not.
        require_shape("state", state, (batch, filters * memory_size))
        return [state.shape, (batch, filters // rank)]

    @staticmethod
    def pack(weights_feature: Tensor, weights_time: Tensor) -> tuple[Array, Array]:
        return real_of(weights_feature).T, real_of(weights_time)

    @staticmethod
    def cost(x: Tensor, weights_feature: Tensor, weights_time: Tensor) -> Cost:
        piece = max(x.shape[1], weights_time.size)
        return Cost(x.shape[0] * (weights_feature.size + weights_time.size), 32 * piece, piece)

    @staticmethod
    def kernel(
        x: Tensor,
        bias: Tensor | None,
        state: Tensor,
        rank: int,
        activation: int,
        packed: tuple[Array, Array],
    ) -> list[Array]:
        over_features, over_time = packed
        batch = x.shape[0]
        memory = state.real.reshape(batch, *over_time.shape).copy()
        memory[..., -1] = matmul(x.real, over_features)
        sums = np.einsum("bfm,fm->bf", memory, over_time).reshape(batch, -1, rank).sum(2)
        moved_on = np.zeros_like(memory)
        moved_on[..., :-1] = memory[..., 1:]
        output = ACTIVATIONS[activation](sums + bias.real if bias else sums)
        return [moved_on.reshape(state.shape), output]
