"""What the HAL cannot express falls back with its cause, and still gives LiteRT's result."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnhal.client.tflite import Cause, delegate, explain, load_model, parity
from nnhal.client.tflite.inputs import made_up
from nnhal.client.tflite.litert import process
from nnhal.client.tflite.text_report import oracle_line
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.op import Aspect, RuleViolation
from nnhal.common.support.errors import BadInput
from tests.client.tflite.small_models import (
    BOOL,
    F32,
    I8,
    I32,
    I64,
    U8,
    WINDOW,
    Kind,
    Net,
    edited,
    i8,
    in_litert,
    noise,
    one,
    small_cnn,
    u8,
)

IMAGE = F32(1, 4, 4, 4)
I16 = Kind("int16", 0.001)
CONV = [IMAGE, F32.random(2, 3, 3, 4), F32.random(2)]
GROUPED = [IMAGE, F32.random(2, 2, 2, 2), F32.random(2)]
REFUSED = [
    (Cause.NO_HAL_FORM, "no form of COS", "COS", [IMAGE], F32, {}),
    (Cause.VERSION, "aidl2 (feature level 6)", "BATCH_MATMUL", [F32(2, 3), F32(3, 4)], F32, {}),
    (Cause.VERSION, "ELU needs HAL 1.3", "ELU", [IMAGE], F32, {}),
    (Cause.VERSION, "FILL needs HAL 1.3", "FILL", [[2, 3], F32()], F32, {}),
    (
        Cause.VERSION,
        "align_corners",
        "RESIZE_BILINEAR",
        [IMAGE, [7, 9]],
        F32,
        {"alignCorners": True},
    ),
    (
        Cause.VERSION,
        "HAL 1.3",
        "RESIZE_NEAREST_NEIGHBOR",
        [IMAGE, [7, 9]],
        F32,
        {"halfPixelCenters": True},
    ),
    (Cause.RANK, "rank 5", "LOGISTIC", [F32(1, 2, 3, 2, 2)], F32, {}),
    (Cause.RANK, "rank 3", "SPACE_TO_BATCH_ND", [F32(1, 4, 2), [2], [[0, 0]]], F32, {}),
    (Cause.TYPE, "hybrid", "FULLY_CONNECTED", [F32(2, 8), i8(0.01).random(3, 8), None], F32, {}),
    (Cause.TYPE, "hybrid", "CONV_2D", [IMAGE, i8(0.01).random(2, 3, 3, 4), CONV[2]], F32, WINDOW),
    (Cause.TYPE, "hybrid", "EMBEDDING_LOOKUP", [I32(3), i8(0.01).random(10, 4)], F32, {}),
    (Cause.TYPE, "TENSOR_QUANT16_SYMM", "ADD", [I16(4), I16(4)], I16, {}),
    (Cause.TYPE, "INT64", "ADD", [I64(4), I64(4)], I64, {}),
    (Cause.TYPE, "INT64", "CAST", [I64(4)], I32, {}),
    (Cause.TYPE, "FLOAT64", "CAST", [F32(4)], Kind("float64"), {}),
    (Cause.TYPE, "stored int8 values", "CAST", [I8(4)], F32, {}),
    (Cause.TYPE, "saturates", "CAST", [I32(4)], Kind("uint8"), {}),
    (Cause.VERSION, "needs HAL 1.3", "DIV", [I32(4), I32(4)], I32, {}),
    (Cause.TYPE, "LiteRT ignores", "MAXIMUM", [U8(9), u8(0.1)(9)], U8, {}),
    (Cause.TYPE, "rounds", "LESS", [U8(9), u8(0.1)(9)], BOOL, {}),
    (Cause.TYPE, "no scale", "DEQUANTIZE", [Kind("uint8")(4)], F32, {}),
    (Cause.TYPE, "scale", "RESHAPE", [U8(2, 3), [6]], u8(0.1), {}),
    (Cause.TYPE, "scale", "REVERSE_V2", [U8(2, 3), [1]], u8(0.1), {}),
    (Cause.OPTION, "TANH", "CONV_2D", CONV, F32, WINDOW | {"fusedActivationFunction": 4}),
    (Cause.OPTION, "dilation", "CONV_2D", GROUPED, F32, WINDOW | {"dilationWFactor": 2}),
    (
        Cause.OPTION,
        "batch_dims",
        "GATHER",
        [F32(2, 10), I32(2, 3)],
        F32,
        {"axis": 1, "batchDims": 1},
    ),
    (Cause.OPTION, "offset", "STRIDED_SLICE", [F32(9), [2], [3], [1]], F32, {"offset": True}),
    (Cause.OPTION, "not a constant", "TILE", [F32(3), I32(1)], F32(6), {}),
    (Cause.SHAPE, "depend on values", "TILE", [F32(3), I32(1)], F32(1, shapeSignature=[-1]), {}),
    (Cause.SHAPE, "shape", "SELECT", [BOOL(2), F32(2, 2), F32(2, 2)], F32, {}),
]


@pytest.mark.parametrize("row", REFUSED, ids=lambda row: f"{row[2]}-{row[1]}")
def test_falls_back_with_its_cause(row, device):
    cause, words, name, inputs, out, options = row
    content = one(name, inputs, out, **options)
    model = load_model(content)
    given = [made_up(tensor, np.random.default_rng(0)) for tensor in model.inputs]
    with delegate(model, device) as delegated:
        (fallback,) = delegated.plan.fallbacks
        (result,) = delegated.run(given)
    assert (fallback.index, fallback.op, fallback.cause) == (0, name, cause)
    assert words in fallback.reason
    np.testing.assert_array_equal(result, *in_litert(content, given), strict=True)
    assert "nothing ran on the device" in parity(model, device).failure


def test_sparse_weights_are_left_to_litert(device):
    dense, compressed = schema.DimensionType.DENSE, schema.DimensionType.SPARSE_CSR
    vector = schema.SparseIndexVector.Int32Vector
    rows, columns = schema.Int32VectorT([0, 1, 3]), schema.Int32VectorT([2, 0, 3])
    layout = [
        schema.DimensionMetadataT(dense, 2),
        schema.DimensionMetadataT(compressed, 0, vector, rows, vector, columns),
    ]
    net = Net()
    weights = net.add(F32.of([2, 3, 4], sparsity=schema.SparsityParametersT([0, 1], [], layout)))
    content = net.finish(net.op("RELU", [net.op("FULLY_CONNECTED", [F32(1, 4), weights, None])]))
    model = load_model(
        edited(content, lambda f: setattr(f.subgraphs[0].tensors[0], "shape", [2, 4]))
    )
    x = np.array([[1, 10, 100, 1000]], np.float32)
    with delegate(model, device) as delegated:
        assert [(f.index, f.reason) for f in delegated.plan.fallbacks] == [(0, "input 1 is sparse")]
        assert delegated.run([x])[0].tolist() == [[200, 4003]]
    assert parity(model, device).passed


def test_an_unknown_custom_operation_is_explained_but_cannot_run(device):
    net = Net()
    model = load_model(net.finish(net.op("TANH", [net.op("Secret", [F32(2, 3)], F32(2, 3))])))
    plan = explain(model, device).plan
    assert plan.delegated == 1
    assert [(f.op, f.cause) for f in plan.fallbacks] == [("CUSTOM", Cause.NO_HAL_FORM)]
    assert "Secret" in plan.fallbacks[0].reason
    with delegate(model, device) as delegated, pytest.raises(BadInput, match="custom op: Secret"):
        delegated.run([noise(2, 3)])


@pytest.mark.parametrize(("field", "value"), [("builtinCode", 9999), ("version", 99)])
def test_an_operation_from_a_newer_schema_is_not_guessed_at(field, value, device):
    content = edited(
        one("RELU", [F32(3)], F32(3)), lambda f: setattr(f.operatorCodes[0], field, value)
    )
    assert explain(load_model(content), device).plan.delegated == 0


def test_options_in_the_wrong_table_are_ignored_as_litert_does(device):
    def swap(file):
        file.subgraphs[0].operators[0].builtinOptionsType = schema.BuiltinOptions.MulOptions

    content = edited(one("ADD", [F32(9), F32(9)], fusedActivationFunction=1), swap)
    assert parity(load_model(content), device).passed


def test_parity_uses_the_default_kernels_if_the_reference_ones_fail(device, monkeypatch):
    ask = process._WORKER.ask  # This LiteRT's reference set lacks nothing; older ones do.

    def without_reference(job, timeout):
        return "Didn't find op" if "BUILTIN_REF" in job else ask(job, timeout)

    monkeypatch.setattr(process._WORKER, "ask", without_reference)
    report = parity(load_model(small_cnn()), device)
    assert report.passed
    assert report.to_json()["oracle"] == "default"
    assert oracle_line(report).endswith("because its reference kernels cannot run this model")


def test_litert_s_faulty_reference_normalization_is_not_the_oracle(device):
    content = one("LOCAL_RESPONSE_NORMALIZATION", [IMAGE], radius=1, bias=1.0, alpha=1.0, beta=1.0)
    report = parity(load_model(content), device)
    assert report.passed
    assert "default kernels, because its reference LOCAL_RESPONSE" in oracle_line(report)


@pytest.mark.parametrize(
    ("aspect", "cause"),
    [
        (Aspect.TYPE, Cause.TYPE),
        (Aspect.RANK, Cause.RANK),
        (Aspect.SHAPE, Cause.SHAPE),
        (Aspect.VALUE, Cause.OPTION),
    ],
)
def test_the_cause_comes_from_the_broken_rule_and_not_from_its_words(
    aspect, cause, device, monkeypatch
):
    fact = "has rank, shape and scale like operation 7 (ADD)"

    def refuse():
        raise RuleViolation("x", fact, aspect)

    monkeypatch.setattr(DEFINITIONS[OperationType.FLOOR], "late_check", refuse)
    (fallback,) = explain(load_model(one("FLOOR", [F32(3)])), device).plan.fallbacks
    assert (fallback.cause, fallback.reason) == (cause, f"the HAL's FLOOR: input 0 (x) {fact}")
