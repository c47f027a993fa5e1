"""The dense layer."""

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import ACTIVATION
from nnhal.common.operations.aliases import F16, F32, I32, Q8, Q8_SIGNED, V1_0, V1_2, V1_3
from nnhal.common.operations.blockwise import LIGHT, Block, assembled, fits
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.definitions._matmul import converted_matmul, matmul
from nnhal.common.operations.definitions._weights import Weights, has_small_output_scale, layer_cost
from nnhal.common.operations.error_bound import Bound
from nnhal.common.operations.op import Op, require, require_shape
from nnhal.common.operations.quant import product_of
from nnhal.common.operations.signature import Gate, Types, forms, tensor
from nnhal.common.operations.sweeps import layers


class FullyConnected(Op, code=OperationType.FULLY_CONNECTED):
    """x @ weights.T + bias for weights [units, input_size], with x read as rows of input_size."""

    inputs = forms(
        tensor("x", rank=(2, 3, 4)),
        tensor("weights", rank=2),
        tensor("bias", "B", rank=1, quant=product_of("x", "weights")),
        ACTIVATION,
    )
    early_ranks = ("x", "weights", "bias")
    types = (
        Types(V1_0, T=F32, B=F32),
        Types(V1_0, T=Q8, B=I32),
        Types(V1_2, T=F16, B=F16),
        Types(V1_3, T=Q8_SIGNED, B=I32),
    )
    gates = (
        Gate(V1_2, "an output scale not above input scale * weights scale", has_small_output_scale),
    )
    zero_sized = True
    error_bound = Bound.DOT_PRODUCT
    sweep = layers.DENSE

    @staticmethod
    def shape(x: Tensor, weights: Tensor, bias: Tensor) -> Shape:
        units, input_size = weights.shape
        require(weights.size, "weights", "is zero-sized")
        require_shape("bias", bias, (units,))
        require(
            x.size % input_size == 0,
            "x",
            f"has {x.size} values, must have a multiple of the weights' input size {input_size}",
        )
        return x.size // input_size, units

    @staticmethod
    def pack(x: Tensor, weights: Tensor, bias: Tensor, activation: int, output: Tensor) -> Weights:
        return Weights.pack(x, weights, bias, activation, output)

    @staticmethod
    def cost(x: Tensor, bias: Tensor) -> Cost:
        return layer_cost(x.size * bias.size, bias.size)

    @staticmethod
    def kernel(x: Tensor, packed: Weights) -> Array:
        input_size, units = packed.filter.shape
        rows = x.data.reshape(-1, input_size)
        if fits(len(rows) * max(input_size, units) * LIGHT):
            return packed.finish(matmul(packed.centred(rows), packed.filter))

        def compute(block: Block) -> Array:
            sums = converted_matmul(rows[block], packed.filter, packed.centred, np.asarray)
            return packed.finish(sums)

        return assembled((len(rows),), compute, units * LIGHT)
