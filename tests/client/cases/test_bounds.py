"""Derived bounds: what is judged, what is in doubt, and that every operation has a rule."""

from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import Spec
from nnhal.client.cases.bounds import Unbounded, bounded_case, is_telling
from nnhal.client.cases.compare import mismatch
from nnhal.common.model.errors import HalError
from nnhal.common.operations.definitions import BASE_OPERATIONS
from nnhal.common.operations.error_bound import UNDECLARED, NoBound
from tests.client.cases.bounded import case_of, share_used, unjudged
from tests.sampling import sample
from tests.support import built_in_cases

pytestmark = pytest.mark.filterwarnings("error")


def floats(*values):
    return np.array(values, np.float32)


def test_every_operation_declares_a_bound():
    assert [op.name for op in BASE_OPERATIONS.values() if op.error_bound is UNDECLARED] == []


def test_the_built_in_cases_expect_values_within_the_bounds():
    reached = set()
    for case in sample(each for each in built_in_cases() if not each.expect_failure):
        bounds = {BASE_OPERATIONS[each.type].error_bound for each in case.model.operations}
        if any(isinstance(bound, NoBound) for bound in bounds):
            with pytest.raises(Unbounded, match="has no bound, as"):
                bounded_case(case.name, case.model, case.inputs)
            continue
        bounded = bounded_case(case.name, case.model, case.inputs)
        given = [
            own.values if other.ignored else other.values.reshape(own.values.shape)
            for own, other in zip(bounded.outputs, case.outputs, strict=True)
        ]
        assert mismatch(bounded, given) is None, case.name
        reached |= bounds
    declared = {op.error_bound for op in BASE_OPERATIONS.values()}
    assert reached == {bound for bound in declared if not isinstance(bound, NoBound)}


@pytest.mark.parametrize(
    ("dtype", "relaxed", "allowed"),
    [("f4", False, 1e-5 + 500 * 2**-23), ("f4", True, 505 / 1024), ("f2", False, 505 / 1024)],
)
def test_no_bound_is_tighter_than_androids_tolerance(dtype, relaxed, allowed):
    case = case_of(lambda b, x: b.relu(x), np.array([100], dtype), relaxed=relaxed)
    assert share_used(case, [100 + allowed]) == pytest.approx(1)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("logistic", lambda x: np.tanh(x / 2) / 2 + 0.5),
        ("tanh", lambda x: 2 / (1 + np.exp(-2 * x)) - 1),
        ("exp", lambda x: np.exp2(x * 1.4426950408889634)),
        ("hard_swish", lambda x: x * (x * (1 / 6) + 0.5).clip(0, 1)),
        ("elu", lambda x: np.where(x > 0, x, np.exp(x) - 1)),
        ("sin", lambda x: np.cos(x - 1.5707963267948966)),
    ],
)
def test_a_formula_may_be_rearranged_even_where_its_error_is_then_magnified(name, formula, dtype):
    x = np.linspace(-4, 4, 999).astype(dtype)
    case = case_of(lambda b, x: b.mul(getattr(b, name)(b.add(x, x)), [16]), x / 2)
    result = formula(x) * 16
    assert (
        share_used(case, result)
        < 1
        < share_used(case, result * (1.03 if dtype == "f2" else 1.0001))
    )


def test_floor_is_in_doubt_only_next_to_a_whole_number():
    case = case_of(lambda b, x: b.floor(b.mul(x, [0.1])), floats(15, 30, 29.9))
    assert case.outputs[0].margins.tolist() == pytest.approx([0, 1, 0], 1e-5)
    assert case_of(lambda b, x: b.floor(x), floats(3)).outputs[0].margins == 0


def test_a_comparison_is_in_doubt_only_where_rounding_could_decide_it():
    def build(b, x, y):
        is_greater = b.greater(b.mul(x, [0.1]), y)
        return (
            is_greater,
            b.logical_and(is_greater, [True, False, True]),
            b.select(is_greater, x, y),
        )

    case = case_of(build, floats(30, 30, 31), floats(3, 3, 3))
    assert unjudged(case) == [True, True, False]
    assert unjudged(case, 1) == [True, False, False]
    assert case.outputs[2].margins.tolist() == pytest.approx([27, 27, 0], 1e-5)


def test_equal_values_may_be_ranked_either_way_only_where_the_hal_does_not_say():
    x = floats([1, 5, 5, 0, 2], [1, 2, 3, 5, 4])
    case = case_of(lambda b, x: b.argmax(x), x)
    verdicts = [mismatch(case, [np.int32(each)]) is None for each in ([2, 3], [4, 3], [1, 4])]
    assert verdicts == [True, False, False]
    case = case_of(lambda b, x: b.topk_v2(x, 3), x)
    assert case.outputs[1].values.tolist() == [[2, 1, 4], [3, 4, 2]]
    assert not any(output.margins.any() for output in case.outputs)
    case = case_of(lambda b, x: b.topk_v2(b.mul(x, [0.1]), 3), x)
    assert unjudged(case, 1) == [[True, True, False], [False] * 3]


def test_equal_values_have_a_standard_score_within_a_bound():
    case = case_of(lambda b, x: b.instance_normalization(x), np.full((1, 64, 65, 1), 1.25, "f4"))
    assert share_used(case, np.zeros(4160)) == 0
    assert mismatch(case, [np.full((1, 64, 65, 1), np.nan, "f4")])


def test_a_cast_may_round_either_way_and_is_not_judged_out_of_range():
    out = Spec(type=np.uint8, scale=0.5, zero_point=3)
    case = case_of(lambda b, x: b.cast(x, out=out), floats(2, 2.7, 300, -4))
    assert case.outputs[0].values[:2].tolist() == [2, 2]
    assert case.outputs[0].margins.tolist() == [0, 1, np.inf, np.inf]


@pytest.mark.parametrize(("zero_point", "is_open"), [(0, True), (9, False)])
def test_a_quantized_border_is_judged_only_from_1_2(zero_point, is_open):
    def build(b, x):
        return b.relu(b.pad(x, [[1, 1]]))

    case = case_of(build, np.uint8([20]), scale=0.5, zero_point=zero_point)
    assert unjudged(case) == [is_open, False, is_open]


def test_a_nearest_neighbour_is_in_doubt_only_at_a_rounded_boundary():
    def doubts(size, width):
        def build(b, x):
            return b.resize_nearest_neighbor(x, output_width=width, output_height=1)

        case = case_of(build, np.arange(size, dtype="f4").reshape(1, 1, -1, 1))
        return np.flatnonzero(unjudged(case)).tolist()

    assert (doubts(2, 6), doubts(2, 8)) == ([3], [])


def test_what_overflows_or_is_undefined_is_not_judged():
    case = case_of(lambda b, x, y: b.relu6(b.div(x, y)), floats(1, 1, 3e38), floats(0, 2, 0.1))
    assert unjudged(case) == [True, False, True]
    case = case_of(
        lambda b, x, y: b.div(b.add(x, x), y), np.int32([2**30, -2, 1]), np.int32([1, 3, 0])
    )
    assert unjudged(case) == [True, False, True]
    assert (case.outputs[0].values[1], case.outputs[0].margins[1]) == (-2, 0)
    with pytest.raises(Unbounded, match="every result is undefined"):
        case_of(lambda b, x: b.log(x), floats(-1))


def test_an_index_in_doubt_leaves_no_bound():
    with pytest.raises(Unbounded, match=r"\(GATHER\): rounding can change input 2 \(indices\)"):
        case_of(lambda b, x: b.gather(x, indices=b.argmax(x)), floats(1, 1))


def test_bad_inputs_are_refused():
    with pytest.raises(HalError, match="holds 7"):
        case_of(lambda b, x, i: b.gather(x, indices=i), floats(1, 1), np.int32([7]))


def test_a_case_tells_only_if_its_values_stand_out_from_their_bounds():
    case = case_of(lambda b, x: b.relu(x), floats(1, 2, 3))
    assert is_telling(case)
    wide = replace(case.outputs[0], margins=floats(0.4, 0.4, 0.4))
    assert not is_telling(replace(case, outputs=(wide,)))
    for values in (floats(2, 2), floats(-1, -2), floats(1e-6, 2e-6)):
        assert not is_telling(case_of(lambda b, x: b.relu(x), values))
