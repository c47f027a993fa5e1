"""The final states of the sequence operations."""

from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder, Spec, Value
from nnhal.client.cases.compare import mismatch
from nnhal.common.model.errors import HalError
from tests.support import run
from tools.cases.families import lstm, rnn, states


@pytest.mark.parametrize(
    "layer", [x for x in states.layers() if x.label != "float32"], ids=lambda layer: layer.name
)
def test_cases_pass_when_every_step_rounds_to_half_precision(layer):
    assert mismatch(layer.case(), list(layer.expected(np.float16).values())) is None


def test_the_backward_state_is_that_of_the_first_time_step():
    layer = states.with_states(rnn.bidirectional("float32", "time_major"))
    fw, bw, fw_state, bw_state = run(layer.case())
    np.testing.assert_array_equal(fw_state, fw[-1])
    np.testing.assert_array_equal(bw_state, bw[0])


@pytest.mark.parametrize(
    ("make", "what"),
    [(rnn.bidirectional, "merged"), (rnn.bidirectional, "apart"), (lstm.bidirectional, "merged")],
)
def test_the_number_of_outputs_must_go_with_merge_outputs(make, what):
    layer = states.with_states(make("float32", what))
    with pytest.raises(HalError, match=r"\(merge_outputs\)"):
        run(layer.case(merge_outputs=what != "merged"))


def test_a_merged_lstm_may_keep_its_unused_output_before_the_states():
    layer = states.with_states(lstm.bidirectional("float32", "merged"))
    merged, *finals = layer.expected().values()
    padded = dict(enumerate([merged, np.zeros((1, 1, 1)), *finals]))
    case = replace(layer, formula=lambda given: padded).case()
    assert mismatch(case, run(case)) is None


def test_the_builder_gives_states_only_when_asked():
    builder = ModelBuilder()
    cell = (builder.input((2, 4, 3)), np.ones((5, 3)), np.eye(5), np.ones(5), np.zeros((2, 5)))
    assert isinstance(builder.unidirectional_sequence_rnn(*cell), Value)
    output, state = builder.unidirectional_sequence_rnn(*cell, out=[Spec()] * 2)
    assert (output.shape, state.shape) == ((2, 4, 5), (2, 5))
    for merged, counts in ((False, (2, 4)), (True, (1, 3))):
        both = {"merge_outputs": merged}
        plain = builder.bidirectional_sequence_rnn(*cell, *cell[1:], **both)
        assert isinstance(plain, Value) if merged else len(plain) == counts[0]
        full = builder.bidirectional_sequence_rnn(
            *cell, *cell[1:], **both, out=[Spec()] * counts[1]
        )
        assert [value.shape for value in full[-2:]] == [(2, 5)] * 2
