"""Constants that are shared or folded, and conversions between float and quantized values."""

from dataclasses import replace

import numpy as np

from nnhal.client.builder import Spec
from nnhal.client.cases import Case
from nnhal.client.vts.graphs.network import Network
from nnhal.client.vts.graphs.patterns.pattern import Outputs, pattern
from nnhal.client.vts.graphs.steps import specs_of, tensor_of
from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.model.graph import Operand
from nnhal.common.operations.aliases import F32


@pattern(each="SUB DIV", rare="ADD MUL MAXIMUM PRELU")
def constant_on_either_side_of(net: Network, op: str) -> Outputs:
    """One constant of each shape is the first operand, and then the second."""
    x = net.image(0.5, 3) if op == "DIV" else net.image()
    constants = [net.constant(shape, 0.5, 2) for shape in ((1,), x.shape[-1:], x.shape)]
    if op == "PRELU":
        constants = [net.constant(x.shape)]
    return [net(op, *pair) for each in constants for pair in ((each, x), (x, each))]


@pattern(each="CONV_2D FULLY_CONNECTED", rare="DEPTHWISE_CONV_2D TRANSPOSE_CONV_2D")
def weights_shared_by(net: Network, op: str) -> Outputs:
    """The inputs differ in quantization and the layers in bias, so packed weights differ too."""
    x, y = net.input((1, 6, 7, 4), -1, 3), net.input((1, 7, 5, 4), -4, 1)
    first = net(op, x)
    given = net.last_arguments
    weights = given.get("filter") or given["weights"]
    strided = {} if op == "FULLY_CONNECTED" else {"stride": 2}
    return [first, net(op, y, weights, **strided), net(op, x, weights)]


@pattern(rare="CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED")
def bias_shared_by(net: Network, op: str) -> Outputs:
    """A quantized layer folds its weights' sums into the bias, which the other must not see."""
    x = net.input((1, 5, 6, 4), -1, 3)
    first = net(op, x)
    given = net.last_arguments
    weights = given.get("filter") or given["weights"]
    other = tensor_of(weights.operand, np.roll(weights.data, 3))
    return [first, net(op, x, other, bias=given["bias"])]


@pattern(rare="CONV_2D FULLY_CONNECTED")
def equal_bytes_in_weights_of(net: Network, op: str) -> Outputs:
    """Two constants have the same bytes, but another shape and scale."""
    net.kind = net.kind._replace(per_channel=False)
    shapes = ((4, 1, 1, 8), (8, 1, 1, 4)) if op == "CONV_2D" else ((4, 8), (8, 4))
    x, y = (net.input((1, 3, 4, shape[-1])) for shape in shapes)
    weights = net.weights(x, shapes[0])
    twin = replace(weights.operand, scale=2 * weights.scale)
    return [net(op, x, weights), net(op, y, tensor_of(twin, weights.data.reshape(shapes[1])))]


@pattern("CONV_2D MUL", rare=True)
def weights_shared_with_mul(net: Network) -> Outputs:
    """Folding the factor into the weights must leave them as they are for the other layer."""
    x = net.input((1, 6, 7, 4))
    weights = net.weights(x, (4, 1, 1, 4))
    bias = net.bias(x, weights)
    scaled = net("MUL", net("CONV_2D", x, weights, bias=bias))
    return [scaled, net("CONV_2D", net.input_like(x), weights, bias=bias)]


@pattern("CONV_2D DEPTHWISE_CONV_2D", rare=True)
def filter_in_two_layouts(net: Network) -> Outputs:
    """A device reorders the one filter differently for each operation."""
    x, net.kind = net.image(), net.kind._replace(per_channel=False)  # Their channel axes differ.
    filter = net.weights(x, (1, 3, 3, x.shape[3]))
    return [net("CONV_2D", x, filter), net("DEPTHWISE_CONV_2D", x, filter)]


@pattern("ADD MUL")
def constant_shared_by_add_and_mul(net: Network) -> Outputs:
    """Besides the shared constant, another has the same bytes in another shape and scale."""
    x, shared = net.input((1, 3, 4, 4)), net.constant((4,))
    twin = tensor_of(replace(shared.operand, scale=2 * shared.scale), shared.data.reshape(4, 1))
    return [net("MUL", net("ADD", x, shared), shared), net("ADD", x, twin)]


def _with_constants_merged(case: Case) -> Case:
    """Makes all operations read the first of the constants that are equal, scalars too."""
    operands = case.model.operands
    first = [operands.index(o) if o.lifetime.is_constant else at for at, o in enumerate(operands)]
    operations = tuple(
        replace(each, inputs=tuple(first[index] for index in each.inputs))
        for each in case.model.operations
    )
    return replace(case, model=replace(case.model, operations=operations))


@pattern(rare="CONV_2D MAX_POOL_2D", rewrite=_with_constants_merged)
def scalars_shared_by(net: Network, op: str) -> Outputs:
    """One operand is the padding code, both strides and the activation. Its copies are unread."""
    return [net(op, net(op, net.image(), activation="relu"), stride=2, padding="valid")]


@pattern(rare="TRANSPOSE PAD", rewrite=_with_constants_merged)
def parameter_shared_by(net: Network, op: str) -> Outputs:
    """Merging the two operations must not change the tensor that the third reads too."""
    how = {"perm": (0, 2, 3, 1)} if op == "TRANSPOSE" else {"paddings": ((0, 1), (1, 0)) * 2}
    x = net.input((1, 4, 4, 4))
    return [net(op, net(op, x, **how), **how), net(op, net.input(x.shape), **how)]


@pattern(each="ADD", rare="MUL SUB CONV_2D")
def constant_folding_of(net: Network, op: str) -> Outputs:
    """Two operations have only constant operands. The result of one is a model output."""
    x = net.input((1, 4, 5, 4))
    folded, output = (net(op, net.constant(x.shape), activation="relu1") for _ in range(2))
    return [net(op, x) if op == "CONV_2D" else net(op, x, folded), output]


@pattern("FULLY_CONNECTED", rare="TRANSPOSE RESHAPE")
def weights_computed_by(net: Network, op: str) -> Outputs:
    """Computes one layer's weights from a constant, and another's from an input."""
    x, how = net.input((5, 8)), {"perm": (1, 0)} if op == "TRANSPOSE" else {"shape": (6, 8)}
    sources = net.constant((8, 6), -1, 1), net.input((8, 6), -1, 1)
    return [net("FULLY_CONNECTED", x, net(op, source, **how)) for source in sources]


@pattern("DEQUANTIZE", quantized_since=Version.V1_2)
def dequantize_then_quantize(net: Network) -> Outputs:
    """The pair cancels only if it ends with the quantization that it began with."""
    x = net.image()
    outs = x, Spec(x.scale * 0.75, x.zero_point - 20, x.type)
    return [net("QUANTIZE", net("DEQUANTIZE", x, out=Spec(type=F32)), out=out) for out in outs]


@pattern("DEQUANTIZE", quantized_since=Version.V1_2)
def quantize_then_dequantize(net: Network) -> Outputs:
    """The pair rounds and clamps, so it does not cancel. No value is near a rounding tie."""
    (out,), shape = specs_of([net.constant((64,))]), (1, 6, 7, 8)
    steps = net.dice.integers(-200, 200, shape) + net.dice.uniform(-0.3, 0.3, shape)
    x = net.fed(tensor_of(Operand(F32, (), OperandLifeTime.MODEL_INPUT), steps * out.scale))
    return [net("DEQUANTIZE", net("QUANTIZE", x, out=out), out=Spec(type=F32))]


@pattern("DEQUANTIZE", each="ADD", quantized_since=Version.V1_2)
def quantized_around_float(net: Network, op: str) -> Outputs:
    """A compiler may run the float operation on the quantized values. Its result is an output."""
    x = net.image()
    real = [net("DEQUANTIZE", each, out=Spec(type=F32)) for each in (x, net.input(x.shape, -1, 3))]
    result = net(op, *real, activation="relu")
    return [net("QUANTIZE", result, out=x), result]


@pattern("DEQUANTIZE", rare="CONV_2D FULLY_CONNECTED ADD MAX_POOL_2D")
def dequantize_after(net: Network, op: str) -> Outputs:
    """If the two are fused, the result must still be clamped to the quantized range."""
    net.room = -0.15
    return [net("DEQUANTIZE", net(op, net.image()), out=Spec(type=F32))]


@pattern("DEQUANTIZE", rare="CONV_2D FULLY_CONNECTED")
def dequantized_weights_of(net: Network, op: str) -> Outputs:
    """A float layer whose weights are stored quantized, as converters do to save space."""
    image = net.constant((1, 5, 6, 8))
    x = net.fed(tensor_of(Operand(F32, (), OperandLifeTime.MODEL_INPUT), image.real))
    stored = net.weights(x, (6, 1, 1, 8) if op == "CONV_2D" else (6, 8))
    bias = tensor_of(Operand(F32, (), OperandLifeTime.CONSTANT_COPY), np.linspace(-1, 1, 6))
    return [net(op, x, net("DEQUANTIZE", stored, out=Spec(type=F32)), bias=bias)]
