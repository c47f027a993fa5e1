"""The models of one operation on which the mappings are tested, with their first versions."""

import numpy as np

from tests.client.tflite.small_models import (
    BOOL,
    F16,
    F32,
    I8,
    I32,
    I64,
    U8,
    WINDOW,
    Kind,
    i8,
    u8,
)

IMAGE = (2, 7, 9, 4)
RELU, RELU1, RELU6, TANH = ({"fusedActivationFunction": code} for code in (1, 2, 3, 4))
STRIDED = {"padding": 0, "strideW": 2, "strideH": 3}
VALID = {"padding": 1, "strideW": 2, "strideH": 1}
DILATED = {**WINDOW, "dilationWFactor": 2, "dilationHFactor": 3}
SCALES = (0.001, 0.002, 0.003, 0.0005)
PROBABILITY = {U8: u8(1 / 256, 0), I8: i8(1 / 256, -128), F32: F32}
UNIT = {U8: u8(1 / 128, 128), I8: i8(1 / 128, 0), F32: F32}
POSITIVE = i8(0.02, -128)
RAW = Kind("uint8")


def other(kind):
    return kind if kind is F32 else Kind(kind.dtype, 0.08, kind.zero_point + 11)


def weights(kind, shape, channels, axis=None):
    """A filter and a bias. With `axis`, the filter has a scale for each channel."""
    if kind is F32:
        return [F32.random(*shape), F32.random(channels)]
    scale = 0.002 if axis is None else np.resize(SCALES, channels)
    filter = Kind(kind.dtype, scale, 60 * (kind is U8), axis or 0)
    return [filter.random(*shape), Kind("int32", scale * kind.scale).random(channels, limit=9000)]


def lstm_weights(size, units, state, cifg=False, extras=False):
    def gates(*shape):
        return [None if cifg else F32.random(*shape), *(F32.random(*shape) for _ in range(3))]

    peepholes = gates(units)[:3] if extras else [None] * 3
    projection = [F32.random(state, units), F32.random(state)] if extras else [None] * 2
    return [*gates(units, size), *gates(units, state), *peepholes, *gates(units), *projection]


def rnn_weights(size):
    return [F32.random(4, size), F32.random(4, 4), F32.random(4), F32.state(2, 4)]


def layers(kind, since):
    """Rows of (oldest version, name, inputs, outputs, options)."""
    x, out = kind(*IMAGE), other(kind)
    yield "1.0", "CONV_2D", [x, *weights(kind, (5, 3, 2, 4), 5)], out, STRIDED | RELU6
    yield "1.0", "CONV_2D", [x, *weights(kind, (5, 2, 3, 4), 5)], out, VALID | RELU1
    yield "1.2", "CONV_2D", [x, *weights(kind, (5, 3, 2, 4), 5)], out, DILATED
    yield "1.2", "CONV_2D", [x, *weights(kind, (6, 3, 2, 2), 6)], out, STRIDED
    yield "1.0", "DEPTHWISE_CONV_2D", [x, *weights(kind, (1, 3, 2, 8), 8)], out, STRIDED | RELU
    yield "1.2", "DEPTHWISE_CONV_2D", [x, *weights(kind, (1, 3, 2, 4), 4)], out, DILATED
    yield "1.0", "FULLY_CONNECTED", [x, *weights(kind, (5, 36), 5)], out, RELU
    yield "1.0", "FULLY_CONNECTED", [x, *weights(kind, (5, 4), 5)], out, {"keepNumDims": True}
    yield "1.0", "FULLY_CONNECTED", [kind(6), weights(kind, (5, 6), 5)[0], None], out, {}
    for padding, size, shape in (
        (0, 3, [2, 14, 27, 5]),
        (0, 3, [2, 13, 25, 5]),
        (0, 1, [2, 14, 27, 5]),
        (1, 4, [2, 16, 28, 5]),
        (1, 4, [2, 17, 30, 5]),
    ):
        filter, bias = weights(kind, (5, size, size, 4), 5)
        options = {"padding": padding, "strideH": 2, "strideW": 3} | (RELU if padding else {})
        yield "1.2", "TRANSPOSE_CONV", [shape, filter, x, *[bias] * (size > 1)], out, options
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        yield "1.0", name, [x], kind, STRIDED | {"filterWidth": 3, "filterHeight": 4} | RELU6
        yield "1.0", name, [x], kind, VALID | {"filterWidth": 2, "filterHeight": 7}
    yield since, "RESIZE_BILINEAR", [x, [5, 20]], kind, {}
    yield "1.2", "RESIZE_NEAREST_NEIGHBOR", [x, [16, 5]], kind, {}
    yield "1.0", "SOFTMAX", [kind(3, 9)], PROBABILITY[kind], {"beta": 0.7}
    yield "1.2", "SOFTMAX", [kind(2, 3, 9)], PROBABILITY[kind], {"beta": 1.0}
    yield since, "L2_NORMALIZATION", [x], UNIT[kind], {}


def elementwise(kind, since):
    x, out = kind(3, 90), other(kind)
    composed = "1.0" if kind is F32 else "1.2"
    yield "1.0", "ADD", [x, out(90)], out, RELU6
    yield "1.0", "ADD", [kind(), kind()], out, {}
    yield "1.0", "MUL", [x, out.random(3, 1)], out, RELU1
    yield max("1.1", since), "SUB", [x, out(1, 90)], out, RELU
    if kind is not U8:
        yield max("1.1", since), "SQUARED_DIFFERENCE", [x, kind(90)], out, {}
    yield "1.0", "LOGISTIC", [x], PROBABILITY[kind], {}
    yield since, "TANH", [x], UNIT[kind], {}
    for name in ("RELU", "RELU6", "RELU_N1_TO_1"):
        yield "1.0", name, [x], kind, {}
        yield composed, name, [x], out, {}
    yield composed, "RELU_0_TO_1", [x], out, {}
    yield composed, "HARD_SWISH", [x], out, {}
    for approximate in (False, True):
        yield composed, "GELU", [x], out, {"approximate": approximate}
    yield "1.2", "LEAKY_RELU", [x], out, {"alpha": 0.3}
    yield "1.2", "PRELU", [x, UNIT[kind].random(90)], out, {}
    for name in ("MAXIMUM", "MINIMUM"):
        yield "1.2", name, [x, kind(90)], kind, {}
    for name in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"):
        yield "1.2", name, [kind(90, 1), kind(90)], BOOL, {}
    yield "1.2", "SELECT", [BOOL(3, 90), x, x], kind, {}
    yield "1.2", "SELECT_V2", [BOOL(3, 90), x, kind.random(90)], kind, {}


def movement(kind, since):
    x = kind(*IMAGE)
    yield "1.0", "RESHAPE", [x, [-1, 9]], kind, {}
    yield "1.0", "RESHAPE", [x], kind, {"newShape": [14, 36]}
    yield "1.0", "RESHAPE", [kind(1, 1), I32.of([])], kind, {}
    yield "1.1", "SQUEEZE", [kind(1, 3, 1, 4)], kind, {"squeezeDims": [-2]}
    yield "1.1", "SQUEEZE", [kind(1, 3, 1, 4)], kind, {}
    yield "1.1", "SQUEEZE", [kind(1, 1)], kind, {}
    yield "1.2", "EXPAND_DIMS", [x, I32.of(-2)], kind, {}
    yield "1.2", "EXPAND_DIMS", [kind(), I32.of(0)], kind, {}
    yield "1.1", "TRANSPOSE", [x, [2, 0, -1, 1]], kind, {}
    yield "1.0", "CONCATENATION", [x, kind.random(2, 7, 2, 4), x], kind, {"axis": -2}
    yield "1.0", "PACK", [kind(2, 3), kind(2, 3)], kind, {"axis": -2, "valuesCount": 2}
    yield "1.0", "PACK", [kind(), kind()], kind, {"valuesCount": 2}
    yield "1.1", "UNPACK", [kind(2, 3, 4)], [kind] * 3, {"axis": -2, "num": 3}
    yield "1.2", "SPLIT", [I32.of(-2), x], [kind] * 3, {"numSplits": 3}
    yield "1.2", "SPLIT_V", [x, [2, -1, 1], [-2]], [kind] * 3, {"numSplits": 3}
    yield "1.2", "SLICE", [x, I64.of([1, 2, 0, 1]), I64.of([1, -1, 4, 2])], kind, {}
    bounds = [[1, -1, 7, 0], [2, 0, -20, 9], [1, -2, -3, 2]]
    for masks in ({}, {"beginMask": 5, "endMask": 2}, {"shrinkAxisMask": 9}):
        yield "1.1", "STRIDED_SLICE", [x, *bounds], kind, masks
    yield "1.1", "STRIDED_SLICE", [x, [1], [2], [1]], kind, {}
    yield "1.1", "STRIDED_SLICE", [kind(5), [-1], [0], [1]], kind, {"shrinkAxisMask": 1}
    yield "1.1", "STRIDED_SLICE", [x, [0, 1], [0, 3], [1, 1]], kind, {"ellipsisMask": 1}
    yield (
        "1.1",
        "STRIDED_SLICE",
        [kind(4, 5), [1, 0, 1], [3, 0, 4], [1] * 3],
        kind,
        {"newAxisMask": 2},
    )
    yield "1.1", "REVERSE_V2", [x, [1]], kind, {}
    paddings = [[0, 1], [2, 0], [1, 3], [0, 2]]
    yield max("1.1", since), "PAD", [x, paddings], kind, {}
    yield "1.2", "PADV2", [x, I64.of(paddings), kind.of([7])], kind, {}
    yield "1.2", "TILE", [x, [1, 2, 3, 1]], kind, {}
    yield "1.2", "BROADCAST_TO", [kind(3, 1), [2, 3, 4]], kind, {}
    yield "1.0", "SPACE_TO_DEPTH", [kind(2, 4, 6, 3)], kind, {"blockSize": 2}
    yield "1.0", "DEPTH_TO_SPACE", [kind(2, 3, 2, 8)], kind, {"blockSize": 2}
    yield max("1.1", since), "SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 0], [1, 2]]], kind, {}
    for crops in ([[0, 0], [0, 0]], [[1, 0], [1, 2]]):
        yield "1.1", "BATCH_TO_SPACE_ND", [kind(12, 3, 2, 2), [2, 3], crops], kind, {}
    yield "1.2", "GATHER", [x, I64.of([[8, 0], [3, 3]])], kind, {"axis": -2}
    yield "1.2", "GATHER", [x, I32()], kind, {"axis": 1}
    yield since, "EMBEDDING_LOOKUP", [I32(6), kind.random(10, 3)], kind, {}


def reductions(kind, since):
    x = kind(*IMAGE)
    yield "1.1", "MEAN", [x, [1, 2]], kind, {"keepDims": True}
    yield max("1.1", since), "MEAN", [x, I32.of(-1)], other(kind), {}
    yield "1.1", "MEAN", [kind(5, 3), [0, 1]], kind, {}
    yield "1.2", "SUM", [x, [0, -1]], other(kind), {}
    for name in ("REDUCE_MAX", "REDUCE_MIN"):
        yield "1.2", name, [x, [1]], kind, {"keepDims": True}
    yield "1.2", "ARG_MAX", [kind(40, 300), [1]], I64, {"outputType": 4}
    yield "1.2", "ARG_MIN", [kind(300), I32.of(0)], I32, {"outputType": 2}
    yield "1.2", "TOPK_V2", [kind(3, 400), I32.of(50)], [kind, I32], {}


def single_kinds():
    x, image = F32(3, 90), F32(*IMAGE)
    for name in ("ABS", "EXP", "LOG", "NEG", "RSQRT", "SIN", "SQRT", "LOG_SOFTMAX"):
        yield "1.2", name, [x], F32, {}
    yield "1.2", "ABS", [I8(3, 90)], POSITIVE, {}
    yield "1.2", "EXP", [I8(3, 90)], POSITIVE, {}
    for name in ("LOG", "RSQRT", "SQRT"):
        yield "1.2", name, [POSITIVE(3, 90)], I8, {}
    yield "1.2", "LOG_SOFTMAX", [I8(9, 30)], i8(1 / 16, 127), {}
    yield "1.2", "RESIZE_BILINEAR", [I8(1, 7, 9, 4), [61, 87]], I8, {}
    yield "1.2", "TANH", [I8(3, 90)], i8(0.01, 3), {}
    yield "1.2", "MUL", [U8(3, 90), U8(90)], u8(0.002), {}
    yield "1.0", "FLOOR", [x], F32, {}
    yield "1.0", "SQUARE", [x], F32, {}
    yield "1.0", "ADD_N", [x, x, x], F32, {}
    yield "1.1", "DIV", [x, F32(90)], F32, RELU6
    yield "1.2", "POW", [x, F32.of(2)], F32, {}
    yield "1.2", "POW", [F32.of(np.linspace(0.5, 3, 6)), F32()], F32, {}
    yield "1.2", "NEG", [I32(5)], I32, {}
    yield "1.2", "SLICE", [F32(20, 20), I32(2), [3, 4]], F32(3, 4), {}
    yield "1.2", "REDUCE_PROD", [F32(3, 4), [1]], F32, {}
    yield "1.2", "LOGICAL_NOT", [BOOL(3, 9)], BOOL, {}
    for name in ("LOGICAL_AND", "LOGICAL_OR"):
        yield "1.2", name, [BOOL(3, 9), BOOL(9)], BOOL, {}
    for name in ("REDUCE_ALL", "REDUCE_ANY"):
        yield "1.2", name, [BOOL(30, 2), [1]], BOOL, {}
    for source, target in ((F32, I32), (I32, F32), (RAW, F32), (U8, I32), (F32, F16)):
        yield "1.2", "CAST", [source(3, 90)], target, {}
    yield "1.2", "DEQUANTIZE", [F16(3, 90)], F32, {}
    for kind in (U8, I8):
        yield "1.0", "DEQUANTIZE", [kind(3, 90)], F32, {}
        yield "1.2", "QUANTIZE", [x], UNIT[kind], {}
        yield "1.2", "QUANTIZE", [U8(3, 90)], other(kind), {}
    yield "1.0", "QUANTIZE", [U8(3, 90)], I8, {}
    yield "1.2", "CONCATENATION", [U8(3, 9), other(U8)(3, 9)], u8(0.06), {}
    yield "1.0", "L2_POOL_2D", [image], F32, STRIDED | {"filterWidth": 3, "filterHeight": 2}
    options = {"radius": 1, "bias": 2.0, "alpha": 0.3, "beta": 0.75}
    yield "1.0", "LOCAL_RESPONSE_NORMALIZATION", [image], F32, options
    yield "1.0", "CONV_2D", [image, F32(5, 3, 2, 4), F32(5)], F32, WINDOW
    yield "1.0", "BATCH_MATMUL", [F32(2, 3, 4), F32.random(4, 5)], F32, {}
    yield "1.0", "BATCH_MATMUL", [I8(2, 3, 4), i8(0.004).random(1, 5, 4)], I8, {"adjY": True}
    table = [I32(30), [2, 3, 7], F32.random(3, 2)]
    yield "1.0", "HASHTABLE_LOOKUP", table, [F32, RAW], {}
    yield "1.2", "LSH_PROJECTION", [F32.random(3, 4), I32(5, 2)], I32, {"type": 1}
    yield "1.0", "LSH_PROJECTION", [F32.random(3, 4), I32(5, 2), F32(5)], I32, {"type": 2}
    yield "1.0", "LSH_PROJECTION", [F32.random(3, 4), I32(5, 2)], I32, {"type": 2}


def above_rank_4():
    x = F32(2, 3, 4, 2, 5)
    yield "1.0", "RESHAPE", [x, [6, 40]], F32, {}
    yield (
        "1.0",
        "SQUEEZE",
        [
            F32(2, 1, 3, 1, 2, 2),
        ],
        F32,
        {"squeezeDims": [1]},
    )
    yield "1.1", "TRANSPOSE", [x, [2, 0, 3, 1, 4]], F32, {}
    yield "1.1", "TRANSPOSE", [I8(2, 3, 2, 4, 3, 2), [5, 3, 4, 0, 2, 1]], I8, {}
    yield "1.1", "UNPACK", [x], [F32] * 3, {"axis": 1, "num": 3}
    bounds = [[1, 0, 3, 0, 1], [2, 3, 0, 2, 5], [1, 1, -2, 1, 3]]
    yield "1.1", "STRIDED_SLICE", [x, *bounds], F32, {"shrinkAxisMask": 1}


def per_channel():
    x, out = I8(*IMAGE), other(I8)
    yield "1.2", "CONV_2D", [x, *weights(I8, (5, 3, 2, 4), 5, 0)], out, STRIDED
    yield "1.2", "CONV_2D", [x, *weights(I8, (6, 3, 2, 2), 6, 0)], out, STRIDED
    yield "1.2", "DEPTHWISE_CONV_2D", [x, *weights(I8, (1, 3, 2, 8), 8, 3)], out, STRIDED
    yield "1.2", "FULLY_CONNECTED", [x, *weights(I8, (5, 36), 5, 0)], out, RELU
    filter, bias = weights(I8, (5, 3, 3, 4), 5, 0)
    yield "1.2", "TRANSPOSE_CONV", [[2, 21, 18, 5], filter, x, bias], out, STRIDED


def recurrent():
    step, sequence, states = F32(2, 3), F32(2, 5, 3), [F32.state(2, 4), F32.state(2, 4)]
    projected = [F32.state(2, 6), F32.state(2, 4)]
    clipped = TANH | {"cellClip": 0.6, "projClip": 0.9}
    norms = [F32.random(4) for _ in range(4)]
    yield "1.0", "RNN", [step, *rnn_weights(3)], F32, TANH
    filters = [F32.random(8, 3), F32.random(8, 5), F32.random(4), F32.state(2, 40)]
    yield "1.0", "SVDF", [step, *filters], F32, RELU | {"rank": 2}
    yield "1.0", "LSTM", [step, *lstm_weights(3, 4, 4), *states], F32, TANH
    yield (
        "1.2",
        "LSTM",
        [step, *lstm_weights(3, 4, 6, extras=True), *projected, *norms],
        F32,
        clipped,
    )
    basic = TANH | {"kernelType": 1, "kept": 2}
    cell = [step, F32.state(2, 4), F32.random(16, 7), F32.random(16), F32(2, 4)]
    yield "1.0", "LSTM", cell, [F32] * 4, basic
    unit, memory = UNIT[U8], Kind("int16", 2**-11)
    gates = [u8(0.02, 60).random(16, 7), Kind("int32", 0.02 / 128).random(16, limit=9000)]
    cell = [unit(2, 3), unit.state(2, 4), *gates, memory.state(2, 4)]
    yield "1.2", "LSTM", cell, [unit, memory, unit, Kind("int16", 2**-12)], basic
    for time_major in (False, True):
        x, layout = F32(5, 2, 3) if time_major else sequence, {"timeMajor": time_major}
        yield "1.2", "UNIDIRECTIONAL_SEQUENCE_RNN", [x, *rnn_weights(3)], F32, RELU6 | layout
        inputs = [x, *lstm_weights(3, 4, 6, time_major, True), *projected]
        yield "1.2", "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, F32, clipped | layout
        out, layout = [F32] * (2 - time_major), layout | {"mergeOutputs": time_major}
        aux = [x, F32.random(4, 3), F32.random(4, 3)] if time_major else [None] * 3
        inputs = [x, *rnn_weights(3), *rnn_weights(3), *aux]
        yield "1.2", "BIDIRECTIONAL_SEQUENCE_RNN", inputs, out, TANH | layout
        aux = [x, *(F32.random(4, 3) for _ in range(8))] if time_major else [None] * 9
        inputs = [x, *lstm_weights(3, 4, 4), *lstm_weights(3, 4, 4), *states, *states, *aux]
        yield "1.2", "BIDIRECTIONAL_SEQUENCE_LSTM", inputs, out, clipped | layout


ROWS = [
    *(
        row
        for family in (layers, elementwise, movement, reductions)
        for kind, since in ((F32, "1.0"), (U8, "1.2"), (I8, "1.2"))
        for row in family(kind, since)
    ),
    *single_kinds(),
    *above_rank_4(),
    *per_channel(),
    *recurrent(),
]


def name_of(row):
    out = row[3][0] if isinstance(row[3], list) else row[3]
    return f"{row[1]}-{getattr(out, 'kind', out).dtype}"


def integer_lstm(x, cifg=False, extras=False):
    """The inputs of an int8 LSTM of 4 units, its output, and its intermediates."""
    size = 6 if extras else 4
    output, hidden = i8(1 / 128, -2), i8(0.006, 5) if extras else i8(1 / 128, -2)

    def gates(kind, *shape, **limit):
        return [None if cifg and not at else kind.random(*shape, **limit) for at in range(4)]

    def int16(scale):
        return gates(Kind("int16", scale), 4, limit=9000)

    inputs = [x, *gates(i8(0.004), 4, 3), *gates(i8(0.006), 4, size)]
    inputs += int16(0.0001)[:3] if extras else [None] * 3
    inputs += gates(Kind("int32", 0.0002), 4, limit=5000)
    projection = [i8(0.005).random(size, 4), Kind("int32", 3e-5).random(size, limit=5000)]
    inputs += projection if extras else [None] * 2
    inputs += [output.state(2, size), Kind("int16", 2**-11).state(2, 4)]
    inputs += int16(0.0001) if extras else [None] * 4
    inner = [Kind("int16", scale)(0) for scale in (0.0004, 0.0005, 0.0006, 0.0007)]
    return inputs, output, TANH | {"cellClip": 0.9, "intermediates": [*inner, hidden(0)]}


def since_1_3():
    """Rows of (the HAL operations, name, inputs, outputs, options) that 1.2 has no form of."""
    x, y = I32(3, 90), I32.of([-4, 3, -1, 7, 2] * 18)
    dividends = I32.of(np.array([[-(2**31) + 1, -9, -8, -1, 0, 1, 8, 9, 2**31 - 1]]).T)
    for name in ("ADD", "SUB", "MUL"):
        yield [name], name, [x, y], I32, {}
    yield ["SUB", "MAXIMUM"], "SUB", [x, I32(90)], I32, RELU
    yield ["MUL", "MAXIMUM", "MINIMUM"], "MUL", [x, y], I32, RELU6
    yield ["ADD", "MAXIMUM", "MINIMUM"], "ADD", [x, y], I32, RELU1
    yield ["ADD", "ADD"], "ADD_N", [x, x, x], I32, {}
    yield ["SUB", "MUL"], "SQUARED_DIFFERENCE", [x, y], I32, {}
    yield ["ABS"], "ABS", [x], I32, {}
    truncating = ["DIV", "LESS", "MUL", "NOT_EQUAL", "LOGICAL_AND", "ADD", "SELECT"]
    for operands in ([x, y], [dividends, I32(90)]):
        yield truncating, "DIV", operands, I32, {}
        yield ["DIV"], "FLOOR_DIV", operands, I32, {}
        yield ["DIV", "MUL", "SUB"], "FLOOR_MOD", operands, I32, {}
    yield ["ELU"], "ELU", [F32(3, 90)], F32, {}
    yield ["DEQUANTIZE", "ELU", "QUANTIZE"], "ELU", [I8(3, 90)], other(I8), {}
    for kind in (F32, U8, I8):
        for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
            for flag in ("alignCorners", "halfPixelCenters"):
                yield [name], name, [kind(*IMAGE), [12, 5]], kind, {flag: True}
    yield ["FILL"], "FILL", [I64.of([2, 3]), F32()], F32, {}
    yield ["FILL"], "FILL", [I32.of([]), I32()], I32, {}
    yield ["EXPAND_DIMS", "TILE"], "FILL", [[2, 3], I8()], I8, {}
    yield ["QUANTIZED_LSTM"], "LSTM", *integer_lstm(I8(2, 3))
    yield ["QUANTIZED_LSTM"], "LSTM", *integer_lstm(I8(2, 3), extras=True)
    unrolled = ["SPLIT", *["RESHAPE", "QUANTIZED_LSTM"] * 5, "CONCATENATION", "RESHAPE"]
    for time_major in (False, True):
        x = I8(5, 2, 3) if time_major else I8(2, 5, 3)
        inputs, out, options = integer_lstm(x, time_major, time_major)
        options |= {"timeMajor": time_major}
        yield unrolled, "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, out, options


NEW_ROWS = list(since_1_3())


def is_native_on_1_3(row):
    """Whether the form differs from that of 1.2."""
    slots = [*row[2], *(row[3] if isinstance(row[3], list) else [row[3]])]
    signed = any(getattr(getattr(each, "kind", each), "dtype", "") == "int8" for each in slots)
    return signed or row[1] == "HARD_SWISH"


# One row for each operation, output type and first version.
NATIVE_ROWS = {(name_of(row), row[0]): row for row in ROWS if is_native_on_1_3(row)}


def of_aidl():
    """Rows of (oldest version, the HAL form on aidl4, name, inputs, outputs, options)."""
    product = ["BATCH_MATMUL"]
    for kind, out in ((F32, F32), (I8, i8(0.6, 5))):
        y = other(kind)
        yield "aidl2", product, "BATCH_MATMUL", [kind(2, 3, 4), y(2, 4, 5)], out, {}
        yield "aidl2", product, "BATCH_MATMUL", [kind(4, 3), y(5, 4)], out, ADJOINT
        yield "aidl2", product, "BATCH_MATMUL", [kind(2, 3, 3, 4), y.random(3, 4, 5)], out, {}
        yield "aidl2", product, "BATCH_MATMUL", [kind.random(3, 4), y(2, 4, 5)], out, {}
        tiled = ["TILE", "RESHAPE", "TILE", *product]
        yield "aidl2", tiled, "BATCH_MATMUL", [kind(2, 1, 3, 4), y(3, 4, 5)], out, {}
    for kind in (F32, U8, I8, I32):
        x, since = kind(2, 3, 4), "aidl2" if kind is I32 else "1.0"
        yield since, ["PACK"], "PACK", [x, x, x], kind, {"axis": -2, "valuesCount": 3}
        yield since, ["PACK", "RESHAPE"], "PACK", [kind(), kind()], kind, {"valuesCount": 2}
        since = "aidl3" if kind is I32 else "1.1"
        yield since, ["REVERSE"], "REVERSE_V2", [x, [-1]], kind, {}
        yield since, ["REVERSE"] * 2, "REVERSE_V2", [x, [1, 0]], kind, {}
        for mode, paddings in enumerate((I32.of(MIRRORED), I64.of(np.add(MIRRORED, 1)))):
            yield "aidl3", ["MIRROR_PAD"], "MIRROR_PAD", [x, paddings], kind, {"mode": mode}
    yield "aidl2", ["PACK"], "PACK", [F32(*IMAGE)] * 2, F32, {"axis": 4, "valuesCount": 2}
    yield "aidl3", ["REVERSE"], "REVERSE_V2", [F32(2, *IMAGE), [3]], F32, {}
    yield "aidl2", ["RESHAPE"], "RESHAPE", [I32(2, 6), [3, -1]], I32, {}
    yield "aidl2", ["RESHAPE"], "SQUEEZE", [I32(2, 1, 6)], I32, {}
    yield "1.2", ["RSQRT"], "RSQRT", [POSITIVE(3, 90)], i8(0.03, -128), {}


ADJOINT = {"adjX": True, "adjY": True}
MIRRORED = [[0, 1], [2, 0], [3, 1]]
AIDL_ROWS = list(of_aidl())
