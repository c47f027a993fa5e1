"""QUANTIZED_LSTM and its fixed-point functions."""

from dataclasses import replace

import numpy as np
import pytest

from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.errors import HalError
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.definitions._fixed_point import inverse_sqrt, tanh
from tests.support import android_cases, fault_of, needs_shared, run
from tools.cases.families.integer_lstm import build


@needs_shared
def test_androids_cases_come_out_bit_for_bit():
    code = OperationType.QUANTIZED_LSTM
    cases = [case for case in android_cases() if case.model.operations[-1].type is code]
    assert cases
    for case in cases:
        for actual, expected in zip(run(case), case.outputs, strict=True):
            np.testing.assert_array_equal(actual, expected.values)


@pytest.mark.parametrize(
    "what",
    [
        "plain",
        "cifg",
        "peephole",
        "norm_peephole_projection",
        "offset",
        "offset_projection_bias",
        "projection_bias_bounded",
    ],
)
def test_the_specification_holds_where_androids_executor_departs_from_it(what):
    assert fault_of(build(what)) is None


@pytest.mark.parametrize("bits", range(9, 16))
def test_tanh_of_every_cell_format(bits):
    values = np.arange(-(2**15), 2**15)
    assert np.abs(tanh(values, bits) - np.tanh(values / 2**bits) * 2**15).max() <= 16


def test_inverse_sqrt():
    values = np.unique(np.geomspace(1, 2**30, 4000).astype(np.int64))
    factor = inverse_sqrt(values)
    np.testing.assert_allclose(factor.mantissa * 2.0 ** (factor.exponent - 31), values**-0.5, 1e-5)


@pytest.mark.parametrize(
    ("changes", "param"),
    [
        ({"cell_bits": 8}, "cell_state"),
        ({"cell_bits": 16}, "cell_state"),
        ({"cell_bits": 10.5}, "cell_state"),
        ({"hidden_scale": 0.0}, "hidden_scale"),
        ({"hidden_zero_point": 128}, "hidden_zero_point"),
        ({"forget_intermediate_scale": float("nan")}, "forget_intermediate_scale"),
        ({"input_intermediate_scale": -1.0}, "input_intermediate_scale"),
    ],
)
def test_illegal_values_are_named(changes, param):
    with pytest.raises(HalError, match=rf"\(QUANTIZED_LSTM\).*\({param}\)"):
        run(build("norm", **changes))


def test_a_coupled_input_gate_needs_no_scale():
    assert fault_of(build("norm_cifg", input_intermediate_scale=0.0)) is None


@pytest.mark.parametrize("value", [1e-44, 3e38])
def test_extreme_scalars_saturate_or_vanish(value):
    names = ("cell_clip", "proj_clip", "cell_intermediate_scale", "hidden_scale")
    assert len(run(build("norm_projection", **dict.fromkeys(names, value)))) == 3


def test_the_clips_may_be_omitted():
    case = build("norm_projection")
    operands = list(case.model.operands)
    for index in case.model.operations[0].inputs[24:26]:
        operands[index] = replace(operands[index], lifetime=OperandLifeTime.NO_VALUE, value=None)
    assert fault_of(replace(case, model=replace(case.model, operands=tuple(operands)))) is None
