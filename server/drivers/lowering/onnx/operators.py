"""The ONNX nodes for each TFLite operator that the lowering writes.

What computes is done on real numbers, between DequantizeLinear and QuantizeLinear, which a runtime
fuses into its integer kernels. What only moves numbers is done on the stored ones. Images are
transposed around each node that needs NCHW, and a runtime cancels those transposes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from nnhal.common import FusedActivationFunc
from nnhal.server.drivers.lowering.onnx.writer import TO_NCHW, TO_NHWC, Writer
from nnhal.server.drivers.lowering.tflite import Operator, Value

OPERATORS: dict[str, Callable[[Writer, Operator], None]] = {}
_Function: TypeAlias = Callable[..., Any]
_SAME = _REFLECT = 0
_BEFORE_START = np.iinfo(np.int64).min


def _writes(*names: str, gives: str = "stored") -> Callable[[_Function], _Function]:
    """Registers a function of the writer, the output, the inputs and the options.

    "NAME:Kind" passes it that kind of node first. It returns the "stored" output, the "real" one,
    or a real "image" in NCHW. Any fused activation is applied to the last two.
    """

    def apply(function: _Function, writer: Writer, operator: Operator) -> None:
        options, output = dict(operator.options), operator.outputs[0]
        activation = options.pop("fusedActivationFunction", 0)
        result = function(writer, output, *operator.inputs, **options)
        if gives != "stored":
            writer.give_real(output, result, activation, TO_NHWC if gives == "image" else None)
            return
        results = [result] if isinstance(result, str) else result
        for value, name in zip(operator.outputs, results, strict=True):
            writer.give(value, name)

    def register(function: _Function) -> _Function:
        for entry in names:
            name, _, kind = entry.partition(":")
            OPERATORS[name] = partial(apply, partial(function, kind) if kind else function)
        return function

    return register


def _listed(value: Value) -> Any:
    return np.asarray(value.data).tolist()


@_writes("ABS:Abs", "ELU:Elu", "EXP:Exp", "FLOOR:Floor", "HARD_SWISH:HardSwish", gives="real")
@_writes("LOG:Log", "LOGISTIC:Sigmoid", "NEG:Neg", "SIN:Sin", "SQRT:Sqrt", gives="real")
@_writes("TANH:Tanh", "ADD:Add", "SUB:Sub", "MUL:Mul", "DIV:Div", "POW:Pow", gives="real")
@_writes("MAXIMUM:Max", "MINIMUM:Min", "PRELU:PRelu", "LOG_SOFTMAX:LogSoftmax", gives="real")
@_writes("LOGICAL_AND:And", "LOGICAL_OR:Or", "LOGICAL_NOT:Not", "EQUAL:Equal", gives="real")
@_writes("GREATER:Greater", "GREATER_EQUAL:GreaterOrEqual", "LESS:Less", gives="real")
@_writes("LESS_EQUAL:LessOrEqual", gives="real")
def _same(kind: str, w: Writer, output: Value, *inputs: Value) -> str:
    return w.node(kind, *map(w.real, inputs))


@_writes("NOT_EQUAL", gives="real")
def _unequal(w: Writer, output: Value, x: Value, y: Value) -> str:
    return w.node("Not", _same("Equal", w, output, x, y))


@_writes("RSQRT", gives="real")
def _inverse_root(w: Writer, output: Value, x: Value) -> str:
    return w.node("Reciprocal", _same("Sqrt", w, output, x))


@_writes("SQUARE", gives="real")
def _square(w: Writer, output: Value, x: Value) -> str:
    return w.node("Mul", real := w.real(x), real)


@_writes("FLOOR_DIV")
def _floor_divide(w: Writer, output: Value, x: Value, y: Value) -> str:
    """Subtracts the remainder first, since Div truncates. 64 bits hold the difference."""
    dividend, divisor = (w.cast(w.stored(side), np.int64) for side in (x, y))
    multiple = w.node("Sub", dividend, w.node("Mod", dividend, divisor))
    return w.cast(w.node("Div", multiple, divisor), output.dtype)


@_writes("RELU:RELU", "RELU6:RELU6", "RELU_N1_TO_1:RELU1", gives="real")
def _clamp(activation: str, w: Writer, output: Value, x: Value) -> str:
    return w.activate(w.real(x), FusedActivationFunc[activation])


@_writes("QUANTIZE", "DEQUANTIZE", gives="real")
def _convert(w: Writer, output: Value, x: Value) -> str:
    return w.real(x)


@_writes("CAST")
def _cast(w: Writer, output: Value, x: Value) -> str:
    return w.cast(w.stored(x), output.dtype)


@_writes("SELECT")
def _select(w: Writer, output: Value, *inputs: Value) -> str:
    return w.node("Where", *map(w.stored, inputs))


@_writes("SOFTMAX", gives="real")
def _softmax(w: Writer, output: Value, x: Value, beta: float) -> str:
    real = w.real(x)
    if beta != 1:  # Less the peak, so that the product loses no digits that count.
        below = w.node("Sub", real, w.node("ReduceMax", real, w.constant([-1])))
        real = w.node("Mul", below, w.constant(beta, np.float32))
    return w.node("Softmax", real)


@_writes("MEAN:ReduceMean", "SUM:ReduceSum", "REDUCE_PROD:ReduceProd", gives="real")
@_writes("REDUCE_MAX:ReduceMax", "REDUCE_MIN:ReduceMin", gives="real")
@_writes("REDUCE_ANY:ReduceMax", "REDUCE_ALL:ReduceMin", gives="real")
def _reduce(kind: str, w: Writer, output: Value, x: Value, axes: Value, keepDims: bool) -> str:
    distinct = w.constant(sorted({axis % len(x.shape) for axis in _listed(axes)}))
    is_bool = x.dtype == np.bool_
    terms = w.cast(w.stored(x), np.int32) if is_bool else w.real(x)
    result = w.node(kind, terms, distinct, keepdims=keepDims, noop_with_empty_axes=1)
    return w.cast(result, np.bool_) if is_bool else result


@_writes("ARG_MAX:ArgMax", "ARG_MIN:ArgMin")
def _position(kind: str, w: Writer, output: Value, x: Value, axis: Value, **_: Any) -> str:
    return w.cast(w.node(kind, w.stored(x), axis=_listed(axis), keepdims=0), np.int32)


@_writes("TOPK_V2")
def _top_k(w: Writer, output: Value, x: Value, k: Value) -> list[str]:
    values, places = w.nodes("TopK", [w.stored(x), w.constant([_listed(k)])], ["", ""])
    return [values, w.cast(places, np.int32)]


def _geometry(x: Value, output: Value, taps: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Returns the attributes of a window that goes over `x` to make `output`."""
    strides = options["strideH"], options["strideW"]
    dilations = options.get("dilationHFactor", 1), options.get("dilationWFactor", 1)
    totals = [
        max(0, (count - 1) * stride + (length - 1) * dilation + 1 - size)
        for size, count, length, stride, dilation in zip(
            x.shape[1:3], output.shape[1:3], taps, strides, dilations, strict=True
        )
    ]
    totals = totals if options["padding"] == _SAME else [0, 0]
    pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    dilated = {"dilations": dilations} if dilations != (1, 1) else {}
    return {"kernel_shape": taps, "strides": strides, "pads": pads, **dilated}


@_writes("CONV_2D", "DEPTHWISE_CONV_2D", gives="image")
def _convolve(
    w: Writer, output: Value, x: Value, filter: Value, bias: Value, **options: Any
) -> str:
    is_depthwise = "depthMultiplier" in options
    weights = w.real(filter, (3, 0, 1, 2) if is_depthwise else TO_NCHW)
    groups = x.shape[3] if is_depthwise else x.shape[3] // filter.shape[3]
    geometry = _geometry(x, output, filter.shape[1:3], options)
    return w.node("Conv", w.real(x, TO_NCHW), weights, w.real(bias), group=groups, **geometry)


@_writes("TRANSPOSE_CONV", gives="image")
def _convolve_transposed(
    w: Writer, output: Value, shape: Value, filter: Value, x: Value, bias: Value, **options: Any
) -> str:
    operands = w.real(x, TO_NCHW), w.real(filter, (3, 0, 1, 2)), w.real(bias)
    return w.node("ConvTranspose", *operands, **_geometry(output, x, filter.shape[1:3], options))


@_writes("FULLY_CONNECTED", gives="real")
def _dense(w: Writer, output: Value, *inputs: Value | None) -> str:
    return w.node("Gemm", *(w.real(each) for each in inputs if each), transB=1)


@_writes("BATCH_MATMUL", gives="real")
def _multiply(w: Writer, output: Value, x: Value, y: Value, adjX: bool, adjY: bool) -> str:
    *batch, rows, columns = range(len(x.shape))
    turned = (*batch, columns, rows)
    return w.node(
        "MatMul", w.real(x, turned if adjX else None), w.real(y, turned if adjY else None)
    )


@_writes("AVERAGE_POOL_2D:AveragePool", "MAX_POOL_2D:MaxPool", gives="image")
def _pool(kind: str, w: Writer, output: Value, x: Value, **options: Any) -> str:
    taps = options["filterHeight"], options["filterWidth"]
    return w.node(kind, w.real(x, TO_NCHW), **_geometry(x, output, taps, options))


@_writes("LOCAL_RESPONSE_NORMALIZATION", gives="image")
def _local_response(
    w: Writer, output: Value, x: Value, radius: int, alpha: float, **options: float
) -> str:
    size = 2 * radius + 1
    return w.node("LRN", w.real(x, TO_NCHW), size=size, alpha=alpha * size, **options)


@_writes("RESIZE_BILINEAR:linear", "RESIZE_NEAREST_NEIGHBOR:nearest", gives="image")
def _resize(
    mode: str,
    w: Writer,
    output: Value,
    x: Value,
    size: Value,
    alignCorners: bool,
    halfPixelCenters: bool,
) -> str:
    placing = (
        "align_corners" if alignCorners else "half_pixel" if halfPixelCenters else "asymmetric"
    )
    rounding = "floor" if placing == "asymmetric" else "round_prefer_ceil"
    sizes = w.constant([output.shape[axis] for axis in TO_NCHW])
    attributes = {"coordinate_transformation_mode": placing, "nearest_mode": rounding}
    return w.node("Resize", w.real(x, TO_NCHW), "", "", sizes, mode=mode, **attributes)


@_writes("DEPTH_TO_SPACE:DepthToSpace", "SPACE_TO_DEPTH:SpaceToDepth", gives="image")
def _blocks(kind: str, w: Writer, output: Value, x: Value, blockSize: int) -> str:
    return w.node(kind, w.real(x, TO_NCHW), blocksize=blockSize)


@_writes("BATCH_TO_SPACE_ND")
def _batch_to_space(w: Writer, output: Value, x: Value, block: Value, crops: Value) -> str:
    cells = w.reshape(w.stored(x), (*_listed(block), output.shape[0], *x.shape[1:]))
    return w.reshape(w.node("Transpose", cells, perm=(2, 3, 0, 4, 1, 5)), output.shape)


@_writes("SPACE_TO_BATCH_ND")
def _space_to_batch(w: Writer, output: Value, x: Value, block: Value, paddings: Value) -> str:
    padded = _pad(w, output, x, paddings.holding([(0, 0), *_listed(paddings), (0, 0)]))
    (rows, columns), (_, height, width, depth) = _listed(block), output.shape
    cells = w.reshape(padded, (x.shape[0], height, rows, width, columns, depth))
    return w.reshape(w.node("Transpose", cells, perm=(2, 4, 0, 1, 3, 5)), output.shape)


@_writes("PAD", "PADV2")
def _pad(w: Writer, output: Value, x: Value, amounts: Value, fill: Value | None = None) -> str:
    value = w.constant(_listed(fill) if fill else x.zero_point, x.dtype)
    return w.node("Pad", w.stored(x), w.constant(np.ravel(_listed(amounts), "F")), value)


@_writes("MIRROR_PAD")
def _mirror(w: Writer, output: Value, x: Value, amounts: Value, mode: int) -> str:
    """Gathers along each axis if the edge is to be repeated, for which Pad has no mode."""
    result, pairs = w.stored(x), _listed(amounts)
    if mode == _REFLECT:
        return w.node("Pad", result, w.constant(np.ravel(pairs, "F")), mode="reflect")
    for axis, (extent, pair) in enumerate(zip(x.shape, pairs, strict=True)):
        if any(pair):
            cells = w.constant(np.pad(np.arange(extent), pair, "symmetric"))
            result = w.node("Gather", result, cells, axis=axis)
    return result if np.any(pairs) else w.node("Identity", result)


@_writes("PACK")
def _pack(w: Writer, output: Value, *parts: Value, axis: int, valuesCount: int) -> str:
    widened = (w.node("Unsqueeze", w.stored(part), w.constant([axis])) for part in parts)
    return w.node("Concat", *widened, axis=axis)


@_writes("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
def _reshape(w: Writer, output: Value, x: Value, *inputs: Value, **options: Any) -> str:
    return w.reshape(w.stored(x), output.stored_shape)


@_writes("TRANSPOSE")
def _transpose(w: Writer, output: Value, x: Value, order: Value) -> str:
    return w.node("Transpose", w.stored(x), perm=_listed(order))


@_writes("CONCATENATION")
def _concatenate(w: Writer, output: Value, *parts: Value, axis: int) -> str:
    return w.node("Concat", *map(w.stored, parts), axis=axis)


@_writes("SPLIT")
def _split(w: Writer, output: Value, axis: Value, x: Value, numSplits: int) -> list[str]:
    attributes = {"axis": _listed(axis), "num_outputs": numSplits}
    return w.nodes("Split", [w.stored(x)], [""] * numSplits, **attributes)


@_writes("SLICE")
def _slice(w: Writer, output: Value, x: Value, begin: Value, size: Value) -> str:
    starts = _listed(begin)
    return w.node("Slice", w.stored(x), *map(w.constant, (starts, np.add(starts, output.shape))))


@_writes("STRIDED_SLICE")
def _strided_slice(w: Writer, output: Value, x: Value, *bounds: Value) -> str:
    begin, end, strides = map(_listed, bounds)
    return w.node("Slice", w.stored(x), *map(w.constant, (begin, end, range(len(begin)), strides)))


@_writes("REVERSE_V2")
def _reverse(w: Writer, output: Value, x: Value, axis: Value) -> str:
    bounds = [-1], [_BEFORE_START], _listed(axis), [-1]
    return w.node("Slice", w.stored(x), *map(w.constant, bounds))


@_writes("TILE")
def _tile(w: Writer, output: Value, x: Value, times: Value) -> str:
    return w.node("Tile", w.stored(x), w.constant(_listed(times)))


@_writes("GATHER")
def _gather(w: Writer, output: Value, x: Value, indices: Value, axis: int) -> str:
    return w.node("Gather", w.stored(x), w.stored(indices), axis=axis)
