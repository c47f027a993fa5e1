"""The float recurrent operations: LSTM, RNN, their sequence forms, and SVDF."""

import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client.cases.compare import mismatch
from nnhal.common.model.errors import HalError
from nnhal.common.operations import blockwise
from tests.support import fault_of, run
from tools.cases.families import lstm, rnn
from tools.cases.families._recurrent import Omitted, one_way, over_time

LAYERS = [*lstm.layers(), *rnn.layers()]


def name_of(layer):
    return layer.name


def changed(layer, **inputs):
    """Returns the layer with other inputs, which its formula sees too."""
    return replace(layer, inputs=layer.inputs | inputs)


@pytest.mark.parametrize("layer", [x for x in LAYERS if x.label != "float32"], ids=name_of)
def test_cases_pass_when_every_step_rounds_to_half_precision(layer):
    assert mismatch(layer.case(), list(layer.expected(np.float16).values())) is None


@pytest.mark.parametrize("layer", LAYERS, ids=name_of)
def test_cases_notice_any_input_being_ignored(layer):
    case = layer.case()
    for name, value in layer.inputs.items():
        is_setting = name in ("activation", "cell_clip", "proj_clip") and value
        if name == "proj_clip" and "projection" not in layer.name:
            continue
        if is_setting or isinstance(value, np.ndarray):
            wrong = changed(layer, **{name: value * 0}).expected()
            assert mismatch(case, list(wrong.values())), name


@pytest.mark.parametrize("layer", [x for x in LAYERS if "relu6" in x.name], ids=name_of)
def test_relu6_cases_reach_the_upper_bound(layer):
    assert mismatch(layer.case(), list(changed(layer, activation=1).expected().values()))


def test_lstm_with_every_gate_half_open():
    layer = lstm.lstm("float32", "linear")
    zeros = {n: v * 0 for n, v in layer.inputs.items() if isinstance(v, np.ndarray)}
    # Every gate is a half, so the cell is (4 + 2) / 2 and the output half of that.
    changes = zeros | {"cell_state": np.full((2, 6), 4.0), "cell_bias": np.full(6, 2.0)}
    scratch, state, cell, output = run(layer.case(**changes))
    assert scratch.shape == (2, 24)
    assert (cell == 3).all()
    assert (state == 1.5).all()
    assert (output == 1.5).all()


def test_layer_normalization_of_equal_sums_is_finite():
    layer = lstm.lstm("float32", "norm")
    outputs = run(layer.case(x=np.zeros((2, 3)), output_state=np.zeros((2, 6))))
    assert np.isfinite(outputs[3]).all()


def test_cifg_ignores_an_input_peephole():
    assert fault_of(lstm.lstm("float32", "cifg_peephole").case(cell_to_input=np.ones(6))) is None


@pytest.mark.parametrize("code", [2, 4, 6])
@pytest.mark.parametrize(
    "make", [lstm.lstm, rnn.rnn, rnn.unidirectional, rnn.bidirectional, rnn.svdf]
)
def test_all_take_the_wider_activation_codes(make, code):
    assert fault_of(changed(make("float32", "rank2"), activation=code).case()) is None


def test_svdf_overwrites_the_last_slot_and_shifts_its_state():
    layer = changed(
        rnn.svdf("float32", "rank2_no_bias"),
        x=np.array([[2.0]]),
        feature=np.array([[3.0], [5.0]]),
        time=np.array([[1.0, 10, 100], [1000, 0, 1]]),
        state=np.array([[1.0, 2, 99, 3, 4, 99]]),
    )
    state, output = run(layer.case())
    assert state.tolist() == [[2, 6, 0, 4, 10, 0]]
    assert output.tolist() == [[621 + 3010]]


def test_svdf_with_one_slot_keeps_nothing():
    assert fault_of(rnn.svdf("float32", "rank2", slots=1).case()) is None


@pytest.mark.parametrize("layout", ["time_major", "batch_major"])
@pytest.mark.parametrize("family", [lstm, rnn])
def test_aux_input_without_weights_feeds_the_backward_cell(family, layout):
    layer = family.bidirectional("float32", layout)
    rng = np.random.default_rng(0)
    aux = rng.uniform(-1, 1, (*layer.inputs["x"].shape[:2], 5))
    names = [name for name in layer.inputs if name.startswith(("bw_input_to", "bw_weights"))]
    weights = {name: rng.uniform(-1, 1, (6, 5)) for name in names}
    fw, bw = run(layer.case(aux_input=aux, **weights))
    given = one_way(layer.inputs | weights, "bw_") | {"x": aux}
    np.testing.assert_allclose(fw, layer.expected()["fw_output"], atol=1e-5)
    np.testing.assert_allclose(bw, over_time(family.step, given, backward=True)[0], atol=1e-5)


def test_cross_linking_with_cifg():
    assert fault_of(lstm.bidirectional("float32", "cifg_cross_linked").case()) is None


def test_merged_lstm_may_keep_an_unused_second_output():
    layer = lstm.bidirectional("float32", "merged")
    extended = replace(layer, formula=lambda given: layer.formula(given) | {"scratch": np.ones(1)})
    assert fault_of(extended.case()) is None


@pytest.mark.parametrize("layout", ["time_major", "batch_major"])
def test_state_carries_across_blocks_of_time_steps(monkeypatch, layout):
    monkeypatch.setattr(blockwise, "BLOCK", 40)
    assert fault_of(rnn.bidirectional("float32", layout, times=11).case()) is None


def test_gate_sums_of_a_long_sequence_are_not_all_held(monkeypatch):
    monkeypatch.setattr(blockwise, "BLOCK", 2**8)
    case = lstm.unidirectional("float32", "projection", times=1000).case()
    run(case)
    tracemalloc.start()
    try:
        run(case)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1000 * 2 * 28 * 4


ILLEGAL = [
    (lstm.lstm, "plain", {"activation": 5}, "activation"),
    (lstm.lstm, "plain", {"cell_clip": -1.0}, "cell_clip"),
    (lstm.lstm, "plain", {"proj_clip": float("nan")}, "proj_clip"),
    (lstm.lstm, "plain", {"input_to_input": Omitted(2)}, "recurrent_to_input_weights"),
    (lstm.lstm, "plain", {"input_bias": Omitted(1)}, "input_gate_bias"),
    (lstm.lstm, "plain", {"input_to_cell": np.ones((6, 4))}, "input_to_cell_weights"),
    (lstm.lstm, "plain", {"projection_bias": np.ones(6)}, "projection_bias"),
    (lstm.lstm, "plain", {"output_state": np.ones((1, 6))}, "output_state"),
    (lstm.lstm, "cifg", {"input_bias": np.ones(6)}, "input_gate_bias"),
    (lstm.lstm, "cifg", {"cell_to_input": np.ones(6)}, "cell_to_input_weights"),
    (lstm.lstm, "cifg_norm", {"input_norm": np.ones(6)}, "input_layer_norm_weights"),
    (lstm.lstm, "norm", {"cell_norm": Omitted(1)}, "cell_layer_norm_weights"),
    (lstm.lstm, "peephole", {"cell_to_input": Omitted(1)}, "cell_to_input_weights"),
    (lstm.lstm, "projection", {"projection": Omitted(2)}, "projection_weights"),
    (lstm.unidirectional, "plain", {"time_major": True}, "output_state"),
    (lstm.bidirectional, "cross", {"aux_input": Omitted(3)}, "aux_input"),
    (lstm.bidirectional, "cross", {"fw_aux_to_cell": Omitted(2)}, "fw_aux_input_to_cell_weights"),
    (lstm.bidirectional, "plain", {"bw_cell_state": np.ones((2, 7))}, "bw_cell_state"),
    (lstm.bidirectional, "merged", {"merge_outputs": False}, "merge_outputs"),
    (rnn.rnn, "plain", {"activation": -1}, "activation"),
    (rnn.rnn, "plain", {"state": np.ones((1, 9))}, "hidden_state"),
    (rnn.rnn, "plain", {"recurrent": np.ones((9, 8))}, "recurrent_weights"),
    (rnn.unidirectional, "plain", {"time_major": 2}, "time_major"),
    (rnn.bidirectional, "plain", {"merge_outputs": True}, "merge_outputs"),
    (rnn.bidirectional, "plain", {"aux_input": np.ones((2, 5, 3))}, "aux_input"),
    (rnn.bidirectional, "plain", {"aux_input": np.ones((2, 4, 2))}, "bw_weights"),
    (rnn.bidirectional, "cross", {"aux_input": np.ones((2, 4, 2))}, "fw_aux_weights"),
    (rnn.bidirectional, "cross", {"aux_input": np.ones((2, 5, 3))}, "aux_input"),
    (rnn.bidirectional, "cross", {"fw_aux_weights": Omitted(2)}, "bw_aux_weights"),
    (rnn.bidirectional, "cross", {"bw_aux_weights": Omitted(2)}, "bw_aux_weights"),
    (rnn.svdf, "rank1", {"rank": 0}, "rank"),
    (rnn.svdf, "rank1", {"rank": 2}, "rank"),
    (rnn.svdf, "rank1", {"state": np.ones((2, 15))}, "state"),
    (rnn.svdf, "rank2", {"bias": np.ones(10)}, "bias"),
    (rnn.svdf, "rank1", {"time": np.ones((4, 4))}, "weights_time"),
]


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize(("make", "what", "changes", "param"), ILLEGAL)
def test_illegal_input_is_named(make, what, changes, param, fed):
    layer = make("float32", what)
    with pytest.raises(HalError, match=re.escape(f"({layer.operation})") + rf".*\({param}\)"):
        run(layer.case(fed, **changes))
