"""Each broken rule is named, with its operand or operation."""

from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.common import (
    ChannelQuant,
    InvalidModel,
    OperandLifeTime,
    OperandType,
    Operation,
    OperationType,
    Version,
    validate_model,
)
from nnhal.common.validation.simplify import for_version
from tests.support import named


def two_adds():
    """Operands: 0 x, 1 y, 2 activation, 3 sum, 4 activation, 5 output."""
    builder = ModelBuilder()
    x, y = builder.input((2, 3)), builder.input((3,))
    return builder.finish(builder.add(builder.add(x, y), y))


def operand(index, **changes):
    def change(model):
        operands = list(model.operands)
        operands[index] = replace(operands[index], **changes)
        return replace(model, operands=tuple(operands))

    return change


def first(inputs=(0, 1, 2), outputs=(3,), kind=OperationType.ADD):
    return lambda m: replace(m, operations=(Operation(kind, inputs, outputs), m.operations[1]))


QUANT8, PER_CHANNEL = OperandType.TENSOR_QUANT8_ASYMM, OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (operand(2, dimensions=(1,)), "operand 2 (INT32) has dimensions [1]; a scalar has none"),
        (operand(0, scale=0.5), "operand 0 (TENSOR_FLOAT32) has scale 0.5, must be 0"),
        (operand(0, type=QUANT8, scale=float("nan")), "has scale nan, must be positive and finite"),
        (operand(0, type=QUANT8, scale=1.0, zero_point=256), "256, must be in [0, 255]"),
        (operand(0, type=PER_CHANNEL), "has no channelQuant"),
        (
            operand(0, type=PER_CHANNEL, channel_quant=ChannelQuant((1.0,), 1)),
            "has 1 channel scales for 3 channels",
        ),
        (operand(0, dimensions=(2**20, 2**20)), "too large for the HAL's 32-bit sizes"),
        (operand(0, dimensions=(1,) * 99), "has rank 99"),
        (operand(2, value=b"\0"), "is a constant of 1 bytes; its type and shape need 4"),
        (
            operand(2, value=b"\x09\0\0\0"),
            "operation 0 (ADD): input 2 (activation) is 9, must be 0",
        ),
        (operand(1, dimensions=(4,)), "input 1 (y) has shape [4], which does not broadcast"),
        (operand(0, dimensions=(1,) * 5), "input 0 (x) has rank 5, must be 1, 2, 3 or 4"),
        (operand(5, dimensions=(3, 2)), "comes out as [2, 3], but is declared as [3, 2]"),
        (operand(1, type=OperandType.TENSOR_INT32), "is TENSOR_INT32, must be TENSOR_FLOAT32"),
        (operand(3, lifetime=OperandLifeTime.MODEL_OUTPUT), "but not in outputIndexes"),
        (operand(2, lifetime=OperandLifeTime.NO_VALUE, value=None), "(activation) is required"),
        (first(inputs=(0, 1)), "operation 0 (ADD): the number of inputs is 2, must be 3"),
        (first(inputs=(0, 9, 2)), "input 1 is operand 9, but the model has 6 operands"),
        (first(inputs=(0, 5, 2)), "input 1 is operand 5, which no earlier operation writes"),
        (first(outputs=(0,)), "which is MODEL_INPUT and cannot be written"),
        (first(outputs=(3, 5)), "output 0 is operand 5, which operation 0 already writes"),
        (
            lambda m: replace(m, input_indexes=(0, 1, 0)),
            "inputIndexes[2] is operand 0, which is al",
        ),
        (lambda m: replace(m, operations=()), "at least one operand and one operation"),
    ],
)
def test_a_broken_rule_is_named(change, message):
    with pytest.raises(InvalidModel) as raised:
        validate_model(change(two_adds()))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("change", "version", "feature"),
    [
        (lambda m: replace(m, relaxed=True), Version.V1_1, "relaxComputationFloat32toFloat16"),
        (first(kind=OperationType.SUB), Version.V1_1, "operation 0 (SUB)"),
        (operand(3, dimensions=()), Version.V1_2, "operand 3: an unknown rank"),
    ],
)
def test_the_oldest_version_comes_with_its_reason(change, version, feature):
    model = change(two_adds())
    assert validate_model(model, version).version == version
    with pytest.raises(InvalidModel) as raised:
        validate_model(model, Version.V1_0)
    assert str(raised.value) == f"{feature} needs HAL {version}, but the model was sent as HAL 1.0"


def test_an_oem_operation_is_valid_and_undefined():
    valid = validate_model(first(kind=OperationType.OEM_OPERATION)(two_adds()))
    assert (list(valid.undefined), [node.index for node in valid.nodes]) == ([0], [1])


def test_shapes_are_inferred_through_undeclared_temporaries():
    model = operand(5, dimensions=(0, 0))(operand(3, dimensions=())(two_adds()))
    assert validate_model(model).outputs[0].shape == (2, 3)


def test_only_defaults_are_dropped_for_an_older_version():
    def pool(nchw):
        builder = ModelBuilder()
        x = builder.input((1, 2, 2, 2))
        flag = builder.constant(np.bool_(nchw), OperandType.BOOL)
        return builder.finish(builder.max_pool_2d(x, filter_width=2, filter_height=2, nchw=flag))

    assert len(for_version(pool(False), Version.V1_2).model.operations[0].inputs) == 8
    assert len(for_version(pool(False), Version.V1_0).model.operations[0].inputs) == 7
    with pytest.raises(InvalidModel, match=r"input 7 \(nchw\) needs HAL 1.2"):
        for_version(pool(True), Version.V1_0)
    with pytest.raises(InvalidModel, match=r"\(ADD\) on TENSOR_FLOAT16 needs HAL 1.2"):
        for_version(named("add_float16_same_shape").model, Version.V1_1)
