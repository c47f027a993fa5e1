import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nnhal.common.model.errors import HalError
from nnhal.common.operations.definitions import _fixed_point
from tests.support import run
from tools.cases.families.quantized_lstm import build, random_arrays
from tools.cases.graph import Graph, Kind, quant8

WEIGHTS = quant8(0.05, 113)


def litert_basic_lstm(x, state, weights, bias, cell):
    """Returns the cell state and output from LiteRT's gemmlowp kernel, which Android copied."""
    batch, units = cell.shape
    uint8, int16, int32 = schema.TensorType.UINT8, schema.TensorType.INT16, schema.TensorType.INT32
    unit_range, q4_11 = (uint8, 1 / 128, 128), (int16, 2**-11, 0)
    layout = [
        (x.shape, *unit_range),
        (state.shape, *unit_range),
        (weights.shape, uint8, WEIGHTS.scale, WEIGHTS.zero_point),
        (bias.shape, int32, WEIGHTS.scale / 128, 0),
        (cell.shape, *q4_11),
        (state.shape, *unit_range),
        (cell.shape, *q4_11),
        ((batch, weights.shape[1]), *unit_range),
        ((batch, 4 * units), int16, 2**-12, 0),
    ]
    tensors = [
        schema.TensorT(
            list(shape),
            kind,
            quantization=schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero]),
        )
        for shape, kind, scale, zero in layout
    ]
    inputs, outputs = [0, 1, 2, 3, 4], [5, 6, 7, 8]
    options = schema.LSTMOptionsT(
        schema.ActivationFunctionType.TANH, kernelType=schema.LSTMKernelType.BASIC
    )
    operator = schema.OperatorT(0, inputs, outputs, schema.BuiltinOptions.LSTMOptions, options)
    code = schema.BuiltinOperator.LSTM
    model = schema.ModelT(
        3,
        [schema.OperatorCodeT(code, version=2, builtinCode=code)],
        [schema.SubGraphT(tensors, inputs, outputs, [operator])],
        buffers=[schema.BufferT()],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    for index, values in enumerate((x, state, weights, bias, cell)):
        interpreter.set_tensor(index, values)
    interpreter.invoke()
    return interpreter.get_tensor(6), interpreter.get_tensor(5)


def test_equals_litert_bit_for_bit_over_the_whole_range():
    graph = Graph("whole_range")
    arrays = random_arrays(graph, 4000, 7, 24)
    gains = {"input": 6, "recurrent": 2, "bias": 4, "cell": 22}
    case = build(graph, WEIGHTS, arrays | {n: arrays[n] * gain for n, gain in gains.items()}, True)
    x, *parts, cell, state = case.inputs
    order = (0, 2, 1, 3)  # LiteRT has the cell gate before the forget gate.
    weights = np.block([[parts[4 + gate], parts[gate]] for gate in order])
    bias = np.concatenate([parts[8 + gate] for gate in order])
    for ours, theirs in zip(
        run(case), litert_basic_lstm(x, state, weights, bias, cell), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_x_meets_the_first_columns_of_the_recurrent_weights():
    graph = Graph("columns")
    arrays = {name: values * 0 for name, values in random_arrays(graph, 1, 1, 1).items()}
    arrays["x"][:], arrays["recurrent"][2] = 0.5, 2
    cell, _ = run(build(graph, WEIGHTS, arrays))
    assert cell.tolist() == [[780]]  # tanh(0.5 * 2) / 2, in steps of 2^-11.


def test_fixed_point_functions_are_near_the_real_ones():
    x = np.arange(-(2**15), 2**15)
    assert np.abs(_fixed_point.tanh(x) - np.tanh(x / 4096) * 2**15).max() < 13
    assert np.abs(_fixed_point.logistic(x) - 2**15 / (1 + np.exp(-x / 4096))).max() < 8


@pytest.mark.parametrize(
    ("kinds", "param"),
    [
        ({"x": quant8(1 / 128, 127)}, "x"),
        ({"recurrent": quant8(0.05, 112)}, "recurrent_to_input_weights"),
        ({"bias": Kind("int32", 0.05)}, "input_gate_bias"),
        ({"cell": Kind("quant16_symm", 2**-12)}, "cell_state"),
        ({"output": quant8(1 / 256, 128)}, "output"),
    ],
)
def test_other_quantization_is_refused(kinds, param):
    graph = Graph("quantization")
    with pytest.raises(HalError, match=rf"QUANTIZED_16BIT_LSTM.*\({param}\)"):
        run(build(graph, WEIGHTS, random_arrays(graph, 2, 3, 4), **kinds))


@pytest.mark.parametrize(("name", "param"), [("cell", "cell_state"), ("state", "output_state")])
def test_states_do_not_broadcast(name, param):
    graph = Graph("shapes")
    arrays = random_arrays(graph, 2, 3, 4)
    with pytest.raises(HalError, match=rf"QUANTIZED_16BIT_LSTM.*\({param}\)"):
        run(build(graph, WEIGHTS, arrays | {name: arrays[name][:1]}))
