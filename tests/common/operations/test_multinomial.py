import math

import numpy as np
import pytest

from nnhal.client.cases.compare import mismatch
from nnhal.common.model.errors import HalError
from nnhal.common.operations import blockwise
from nnhal.common.operations.definitions import multinomial
from tests.support import built_in_cases, run
from tools.cases.graph import FLOAT32, INT32, Graph

LOGITS = [[0, 1, 2], [2, 0, 1]]


def samples(logits=LOGITS, count=101, seeds=(1, 2)):
    graph = Graph("multinomial")
    inputs = [graph.input(FLOAT32, logits), count, graph.input(INT32, seeds)]
    graph.operation("RANDOM_MULTINOMIAL", inputs, [graph.output(INT32, [[0]], declared=(0, 0))])
    return run(graph.case())[0]


@pytest.mark.parametrize("seeds", [(1, 2), (0, 1), (1, 0), (-(2**31), -1)])
def test_equal_seeds_repeat(seeds):
    assert (samples(seeds=seeds) == samples(seeds=seeds)).all()


def test_each_seed_matters():
    assert len({samples(seeds=seeds).tobytes() for seeds in [(1, 2), (2, 1), (1, 3), (3, 2)]}) == 4


def test_two_zero_seeds_do_not_repeat():
    assert (samples(seeds=(0, 0)) != samples(seeds=(0, 0))).any()


def test_equal_rows_get_samples_of_their_own():
    first, second = samples([[0, 0], [0, 0]])
    assert (first != second).any()


def test_samples_do_not_depend_on_the_block_size(monkeypatch):
    whole = samples()
    monkeypatch.setattr(blockwise, "BLOCK", 4 * 7)
    assert (samples() == whole).all()


def test_philox_gives_its_published_answer():
    words = multinomial.philox([np.zeros(1, np.uint64)] * 4, 0)
    assert [word.item() for word in words] == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_classes_without_a_finite_logit_are_never_drawn():
    drawn = samples([[-np.inf, np.nan, 3e38, np.inf], [-3e38, -np.inf, np.inf, np.nan]])
    assert [set(row) for row in drawn.tolist()] == [{2}, {0}]


def test_no_samples():
    assert samples(count=0).shape == (2, 0)


@pytest.mark.parametrize(
    ("arguments", "param"),
    [
        ({"count": -1}, "sample_count"),
        ({"count": 2**31 - 1}, "output"),
        ({"seeds": (1,)}, "seeds"),
        ({"logits": [[0, 1], [np.nan, -np.inf]]}, "x"),
    ],
)
def test_illegal_input_is_named(arguments, param):
    with pytest.raises(HalError, match=rf"RANDOM_MULTINOMIAL.*\({param}\)"):
        samples(**arguments)


@pytest.fixture(scope="module")
def sampling_cases():
    cases = [case for case in built_in_cases() if case.multinomial_tolerance is not None]
    assert cases
    return cases


def softmax(logits):
    weights = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def chance_of_straying(case, distance):
    """Returns Hoeffding's bound on one share being over `distance` from its probability."""
    return 2 * math.exp(-2 * case.outputs[0].shape[1] * distance**2)


def draw(case, probabilities):
    rng, count = np.random.default_rng(0), case.outputs[0].shape[1]
    return [np.stack([rng.choice(len(row), count, p=row) for row in probabilities])]


def test_a_correct_sampler_practically_never_fails_the_built_in_cases(sampling_cases):
    risk = 0
    for case in sampling_cases:
        assert mismatch(case, draw(case, softmax(case.inputs[0]))) is None
        risk += case.inputs[0].size * chance_of_straying(case, case.multinomial_tolerance)
    assert risk < 1e-8


@pytest.mark.parametrize(
    "distort",
    [np.zeros_like, lambda x: x[[0] * len(x)], lambda x: x * math.log(2), lambda x: x * 2],
    ids=["uniform", "first_batch_only", "base_two", "too_sharp"],
)
def test_a_wrong_sampler_always_fails_every_built_in_case(sampling_cases, distort):
    for case in sampling_cases:
        right, wrong = softmax(case.inputs[0]), softmax(distort(case.inputs[0]))
        assert "share" in mismatch(case, draw(case, wrong))
        margin = np.abs(wrong - right).max() - case.multinomial_tolerance
        assert margin > 0
        assert chance_of_straying(case, margin) < 1e-20
