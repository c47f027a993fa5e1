import pytest

from tests.one_operation import Given, case_of, error_of, result_of
from tests.support import run
from tools.cases.graph import FLOAT16, FLOAT32, INT32, quant8

KINDS = [FLOAT32, FLOAT16, INT32, quant8(0.5, 3)]
TIED = [2, 7, 0, 7, 0, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_the_lowest_index_wins_a_tie_and_rank_1_gives_shape_1(kind):
    assert result_of("ARGMAX", [Given(TIED, kind), 0], INT32).tolist() == [1]
    assert result_of("ARGMIN", [Given(TIED, kind), -1], INT32).tolist() == [2]


@pytest.mark.parametrize("kind", KINDS)
def test_topk_lists_the_highest_index_of_a_tie_first(kind):
    values, indices = run(case_of("TOPK_V2", [Given(TIED, kind), 3], kind, INT32))
    assert (values.tolist(), indices.tolist()) == ([7, 7, 2], [3, 1, 5])


def test_topk_orders_the_whole_int32_range():
    x = Given([-(2**31), 2**31 - 1, 0], INT32)
    assert run(case_of("TOPK_V2", [x, 3], INT32, INT32))[1].tolist() == [1, 2, 0]


@pytest.mark.parametrize("k", [0, -1, 7, 2**31 - 1])
def test_an_illegal_k_is_named(k):
    assert error_of("TOPK_V2", [Given(TIED), k], FLOAT32, INT32).startswith(f"input 1 (k) is {k}")


@pytest.mark.parametrize("name", ["ARGMAX", "ARGMIN"])
def test_an_illegal_axis_is_named(name):
    assert error_of(name, [Given(TIED), 1], INT32) == "input 1 (axis) is 1, must be in [-1, 1)"
