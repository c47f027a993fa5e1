"""A row's case has the row's values, passes on right drivers, and fails on slightly wrong ones."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client.cases.bounds import is_telling
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.sweep import case_of, model_of, rows_of, swept_operations, values_of
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.runtime.executor import Executor
from nnhal.common.validation.models import validate_model
from nnhal.server import ReferenceDriver
from tests.sampling import sized
from tests.server.drivers.conformance import outcome_of

OPS = {op.name: op for op in swept_operations()}
LAYERS = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"]


def rows(name, count, **wanted):
    """Returns the operation's rows with these values: `count` of them, or in a full run all."""
    found = [r for r in rows_of(OPS[name]).values() if wanted.items() <= r.values.items()]
    assert found
    return sized(found[:: -(-len(found) // count)], found)


@functools.cache
def sampled(name):
    return [(row, case_of(row, 0)) for row in rows(name, 4)]


def driver_named(name):
    if name == "xnnpack":
        return pytest.importorskip("nnhal.server.drivers.xnnpack").XnnpackDriver()
    pytest.importorskip("torch")
    return pytest.importorskip("nnhal.server.drivers.torch").TorchDriver(device="cpu")


@pytest.mark.parametrize("name", OPS)
def test_a_case_has_its_rows_values_and_version_and_the_reference_passes(name):
    for row, case in sampled(name):
        read = values_of(validate_model(case.model).nodes[0], case.model.relaxed)
        assert read.items() <= row.values.items(), row
        assert case.version == row.version, row
        assert outcome_of(ReferenceDriver(), case) == ("passed", None), row


@pytest.mark.parametrize("driver_name", ["xnnpack", "torch"])
def test_other_arithmetic_is_within_the_bounds(driver_name):
    driver = driver_named(driver_name)
    outcomes = [(*outcome_of(driver, case), row) for name in OPS for row, case in sampled(name)]
    assert [(why, str(row)) for outcome, why, row in outcomes if outcome == "failed"] == []
    assert sum(outcome == "passed" for outcome, _, _ in outcomes) > len(outcomes) / 3


def test_nearly_every_case_is_telling():
    # FILL's output is constant, and so may be a lookup's hits.
    names = OPS.keys() - {"FILL", "HASHTABLE_LOOKUP"}
    verdicts = [is_telling(case) for name in names for _, case in sampled(name)]
    assert np.mean(verdicts) > 0.97


def test_the_seed_changes_the_data_and_no_shape():
    row = rows("CONV_2D", 1, type="float32")[0]
    (first, (x,)), (_, (again,)), (second, (other,)) = (model_of(row, seed) for seed in (0, 0, 1))
    assert np.array_equal(x, again)
    assert not np.array_equal(x, other)
    assert [o.dimensions for o in first.operands] == [o.dimensions for o in second.operands]


def outputs_with_weights(case, change):
    """Runs the case after `change` has edited its constant weights, given their zero."""
    valid = validate_model(case.model)
    weights = valid.nodes[0].inputs[1]
    data = weights.data.copy()
    change(data, weights.zero_point)
    operands = list(case.model.operands)
    operands[weights.index] = replace(weights.operand, value=data.tobytes())
    return Executor(validate_model(replace(case.model, operands=tuple(operands)))).run(case.inputs)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("kind", ["float32", "float16", "quant8"])
def test_a_layer_that_drops_the_last_term_of_its_sums_is_out_of_bounds(name, kind):
    def drop(weights, zero):
        is_depthwise = name == "DEPTHWISE_CONV_2D"
        terms = weights.reshape(-1, weights.shape[-1]).T if is_depthwise else weights
        terms[(slice(None), *[-1] * (terms.ndim - 1))] = zero

    cases = [case_of(row, 0) for row in rows(name, 10, type=kind)]
    caught = [
        bool(mismatch(case, outputs_with_weights(case, drop)))
        for case in cases
        if case.model.operands[1].lifetime is not OperandLifeTime.MODEL_INPUT
    ]
    assert np.mean(caught) >= 0.8


@pytest.mark.parametrize("name", [*LAYERS, "AVERAGE_POOL_2D", "MEAN", "ADD", "RESIZE_BILINEAR"])
def test_float32_results_that_are_off_by_one_part_in_10000_are_out_of_bounds(name):
    cases = [case_of(row, 0) for row in rows(name, 8, type="float32")]
    caught = [bool(mismatch(c, [c.outputs[0].values * np.float32(1.0001)])) for c in cases]
    assert np.mean(caught) >= 0.8


@pytest.mark.parametrize(
    ("name", "wanted", "power"),
    [
        ("MEAN", {"terms": 4096}, 1),
        ("AVERAGE_POOL_2D", {"kernel": "huge"}, 1),
        ("L2_POOL_2D", {"kernel": "huge"}, 2),
    ],
)
@pytest.mark.parametrize("kind", ["float16", "quant8"])
def test_long_sums_overflow_16_bits_and_are_judged(name, wanted, power, kind):
    kind = "float16" if power == 2 else kind
    for row in rows(name, 1, type=kind, x_as="input", **wanted):
        case = case_of(row, 0)
        (x, *_), (output,) = case.inputs, case.outputs
        terms = x.size // output.values.size
        assert (np.abs(output.values.astype(float)) ** power * terms).max() > 65535
        assert np.isfinite(output.margins).all()
