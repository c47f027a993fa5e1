"""Signed 8-bit results are the unsigned ones less 128, exactly."""

import numpy as np
import pytest

from nnhal.client import ModelBuilder, Spec
from nnhal.client.cases.signed import SIGNED, UNSIGNED, lowered, signed_twin
from nnhal.common.model.errors import InvalidModel
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.validation.models import validate_signatures
from tests.one_operation import Given, error_of, result_of
from tests.sampling import sample, sized
from tests.support import android_cases, needs_shared, run
from tools.cases.families.signed import twins
from tools.cases.graph import quant8_signed

PLAIN = quant8_signed(1, 0)


def is_shifted(case, twin):
    pairs = zip(run(case), run(twin), strict=True)
    return all(np.array_equal(lowered(unsigned), signed) for unsigned, signed in pairs)


def test_twins_of_the_built_in_cases():
    assert [case.name for case, twin in twins() if not is_shifted(case, twin)] == []


@needs_shared
def test_twins_of_androids_cases():
    count = 0
    for case in sample(android_cases()):
        types = {operand.type for operand in case.model.operands}
        if UNSIGNED not in types or SIGNED in types or case.expect_failure or case.model.referenced:
            continue
        twin = signed_twin(case)
        try:
            validate_signatures(twin.model)
        except InvalidModel:
            continue
        assert is_shifted(case, twin), case.name
        count += 1
    assert count > sized(50, 1000)


def test_the_operations_that_stay_unsigned():
    def takes(op, kind):
        return any(kind in variant.variables.values() for variant in op.variants())

    names = {op.name for op in DEFINITIONS.values() if takes(op, UNSIGNED) > takes(op, SIGNED)}
    assert names == {"HASHTABLE_LOOKUP", "LSH_PROJECTION", "QUANTIZED_16BIT_LSTM"}


def test_negative_halves_round_up_as_their_twins_do():
    image = Given(np.reshape([-4, -3], (1, 1, 2, 1)), PLAIN)
    assert result_of("AVERAGE_POOL_2D", [image, 2, 1, 1, 2, 1, 0], PLAIN).item() == -3
    assert result_of("RESIZE_BILINEAR", [image, 4, 1], PLAIN).ravel().tolist() == [-4, -3, -3, -3]
    x = Given([-7], PLAIN)
    assert result_of("MAXIMUM", [x, x], quant8_signed(2, 0)).item() == -3


@pytest.mark.parametrize(
    ("name", "scalars", "scale", "zero_point"),
    [
        ("LOGISTIC", [], 1 / 256, -128),
        ("SOFTMAX", [1.0], 1 / 256, -128),
        ("TANH", [], 1 / 128, 0),
        ("L2_NORMALIZATION", [], 1 / 128, 0),
    ],
)
def test_fixed_output_quantization(name, scalars, scale, zero_point):
    fault = error_of(name, [Given([[1, 2]], PLAIN), *scalars], quant8_signed(scale, 1))
    assert fault.endswith(f"must have {scale} and {zero_point}")


def test_the_builder_is_unsigned_unless_told():
    builder = ModelBuilder()
    x = builder.input((2,))
    assert builder.quantize(x, out=Spec(0.5, 3)).type is UNSIGNED
    assert builder.quantize(x, out=Spec(0.5, 3, np.int8)).type is SIGNED
    y = builder.logistic(builder.constant(np.int8([-5, 5]), scale=0.5))
    assert (y.type, y.zero_point) == (SIGNED, -128)
