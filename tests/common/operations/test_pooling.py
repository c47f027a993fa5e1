import numpy as np
import pytest

from nnhal.common.model.errors import HalError
from tests.support import run
from tools.cases.families._images import SAME, VALID
from tools.cases.graph import FLOAT32, Graph, quant8

HUGE = 2**31 - 1


def pooled(name, row, *scalars, kind=FLOAT32, output_kind=None):
    graph = Graph(name)
    x = graph.input(kind, np.reshape(row, (1, 1, -1, 1)))
    graph.operation(name, [x, *scalars], [graph.output(output_kind or kind, np.zeros((0,) * 4))])
    return run(graph.case())[0].ravel().tolist()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("AVERAGE_POOL_2D", [-4, -7]), ("MAX_POOL_2D", [-1, -7]), ("L2_POOL_2D", [5, 7])],
)
def test_padding_does_not_count(name, expected):
    assert pooled(name, [-1, -7], SAME, 1, 1, 2, 3, 0) == expected


def test_a_quantized_mean_rounds_halves_up_whatever_the_zero_point():
    row = [-3, -2, 2, 3]
    assert pooled("AVERAGE_POOL_2D", row, VALID, 2, 1, 2, 1, 0, kind=quant8(1, 10)) == [8, 13]


def test_a_huge_window_costs_nothing():
    assert pooled("AVERAGE_POOL_2D", [1, 2, 6], SAME, 1, 1, HUGE, HUGE, 0) == [3, 3, 3]
    pads = (HUGE - 1, HUGE - 1, 0, 0)
    assert pooled("MAX_POOL_2D", [1, 2, 6], *pads, HUGE, 1, HUGE, 1, 0) == [1, 6]


def test_cells_that_no_window_reaches_are_left_out():
    assert pooled("MAX_POOL_2D", [1, 2, 6], VALID, 2, 1, 2, 1, 0) == [2]


def test_the_output_keeps_the_quantization_of_the_input():
    with pytest.raises(HalError, match=r"\(output\) has scale 2"):
        pooled(
            "MAX_POOL_2D", [1], VALID, 1, 1, 1, 1, 0, kind=quant8(1, 0), output_kind=quant8(2, 0)
        )


def test_l2_pool_is_never_quantized():
    with pytest.raises(HalError, match=r"\(x\) is TENSOR_QUANT8_ASYMM"):
        pooled("L2_POOL_2D", [1], VALID, 1, 1, 1, 1, 0, kind=quant8(1, 0))


@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"])
@pytest.mark.parametrize(
    ("scalars", "param"),
    [
        ((SAME, 1, 0, 1, 1, 0), "stride_height"),
        ((SAME, 1, 1, 0, 1, 0), "filter_width"),
        ((VALID, 1, 1, 4, 1, 0), "x"),
        ((0, 0, 1, 0, 1, 1, 2, 1, 0), "padding_top"),
        ((HUGE - 1, HUGE - 1, 0, 0, 1, 1, HUGE, 1, 0), "output"),
    ],
)
def test_an_illegal_value_is_named(name, scalars, param):
    with pytest.raises(HalError, match=rf"\({name}\): \w+ \d+ \({param}\)"):
        pooled(name, [1, 2, 3], *scalars)
