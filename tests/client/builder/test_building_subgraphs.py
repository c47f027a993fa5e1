import re
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import InvalidParameter, ModelBuilder, Spec, load_cases
from nnhal.common import Executor, OperandType, Version, validate_model
from nnhal.common.validation.subgraphs import MAX_NESTING
from tests.support import fault_of


def graph(results, *inputs, **options):
    b = ModelBuilder()
    b.finish(*results(b, *(b.input(*each) for each in inputs or [((2,),)])), **options)
    return b


def scaling(factor, **options):
    return graph(lambda b, x: [b.mul(x, factor)], **options)


def choosing(then, other, flag=True):
    return graph(lambda b, x: b.if_(flag, then, other, [x]))


def results_of(builder, *inputs):
    return [output.values.tolist() for output in builder.case("case", inputs).outputs]


LOOP_INPUTS = ((2,),), ((1,), np.int32), ((1,), np.int32)
BELOW = graph(lambda b, x, count, limit: [b.less(count, limit)], *LOOP_INPUTS)
TRIPLE = graph(lambda b, x, count, limit: [b.mul(x, 3.0), b.add(count, 1)], *LOOP_INPUTS)


def test_if_takes_builders_and_models():
    b = ModelBuilder()
    (y,) = b.if_(b.input((1,), bool), scaling(2.0), scaling(-1.0).model, [b.input((2,))])
    b.finish(y)
    assert (y.shape, b.version) == ((2,), Version.V1_3)
    assert results_of(b, [True], [1, 2]) == [[2, 4]]
    assert results_of(b, [False], [1, 2]) == [[-1, -2]]
    assert b.operations[0].parameters["else_model"] == 1


@pytest.mark.parametrize(("out", "expected"), [(None, [[9, 18], [3]]), (Spec(), [[9, 18]])])
def test_out_says_how_many_values_leave_a_loop(out, expected):
    b = graph(lambda b, x: b.while_(BELOW, TRIPLE, [x, 1, [3]], out=out))
    assert results_of(b, [1, 2]) == expected


def test_nested_subgraphs_are_listed_flat_and_equal_ones_once(tmp_path):
    left = choosing(scaling(2.0), scaling(3.0), flag=False)
    right = choosing(scaling(3.0, relaxed=True), scaling(5.0), flag=False)

    def both(b, x):
        return b.if_(False, left, right, b.if_(True, left, scaling(2.0), [x]))

    b = graph(both)
    assert [(each.referenced, each.relaxed) for each in b.model.referenced] == [((), False)] * 5
    b.save_case(tmp_path / "nested.jsonl", "nested", [[1, 2]])
    (case,) = load_cases(tmp_path)
    assert case.model == b.model
    assert case.outputs[0].values.tolist() == [15, 30]
    assert fault_of(case) is None


def test_arrays_and_numbers_take_the_type_of_the_subgraphs_input():
    branch = ModelBuilder()
    x = branch.input((2,), np.uint8, scale=0.5, zero_point=3)
    beta = branch.input((), OperandType.FLOAT32)
    branch.finish(branch.softmax(branch.dequantize(x), beta=beta, out=Spec(shape=(2,))))
    b = ModelBuilder()
    model = b.finish(*b.if_(b.input((1,), bool), branch, branch, [[3, 5], np.log(3)]))
    (shares,) = Executor(validate_model(model)).run([np.array([True])])
    assert shares == pytest.approx([0.25, 0.75])


def test_nesting_is_refused_by_the_call_that_goes_too_deep():
    b = scaling(2.0)
    for _ in range(MAX_NESTING):
        b = choosing(b, b)
    assert results_of(b, [1, 2]) == [[2, 4]]
    with pytest.raises(InvalidParameter, match="then_model would nest subgraphs more than 32"):
        choosing(b, b)


TWICE, OTHER = scaling(2.0), ModelBuilder().input((2,))
WIDE = graph(lambda b, x: [b.neg(x)], ((3,),))
OPEN = graph(lambda b, x: [b.neg(x)], ((None,),))
MISTAKES = {
    "else_model is a builder that is not": lambda b, x: b.if_(True, TWICE, ModelBuilder(), [x]),
    "then_model is int, must be a Model": lambda b, x: b.if_(True, 0, TWICE, [x]),
    "else_model is not a valid model": lambda b, x: b.if_(
        True, TWICE, replace(TWICE.model, operations=()), [x]
    ),
    "else_model is missing": lambda b, x: b.if_(True, TWICE, x=[x]),
    "x must be a list of 1": lambda b, x: b.if_(True, TWICE, TWICE, x),
    "x must be a list of 3": lambda b, x: b.while_(BELOW, TRIPLE, [x, 0]),
    "x is an operand of another builder": lambda b, x: b.if_(True, TWICE, TWICE, [OTHER]),
    "x is float64, but TENSOR_INT32": lambda b, x: b.while_(BELOW, TRIPLE, [x, 0.5, 3]),
    "x is a constant with dimensions [0]": lambda b, x: b.if_(True, TWICE, TWICE, [[]]),
    "(condition) is TENSOR_FLOAT32": lambda b, x: b.if_(x, TWICE, TWICE, [x]),
    "(condition) has shape [2]": lambda b, x: b.if_([True, False], TWICE, TWICE, [x]),
    "input 0 that is TENSOR_FLOAT32 [3]": lambda b, x: b.if_(True, WIDE, TWICE, [x]),
    "needs every extent declared": lambda b, x: b.if_(True, OPEN, TWICE, [x]),
    "must give one TENSOR_BOOL8 [1]": lambda b, x: b.while_(TWICE, TWICE, [x]),
    "out has 2 outputs, but": lambda b, x: b.if_(True, TWICE, TWICE, [x], out=[Spec()] * 2),
    "must be TENSOR_FLOAT16 [2]": lambda b, x: b.if_(
        True, TWICE, TWICE, [x], out=Spec(type=np.float16)
    ),
    "out has shape 'x'": lambda b, x: b.if_(True, TWICE, TWICE, [x], out=Spec(shape="x")),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_leaves_the_builder_as_it_was(message):
    def mistaken(b, x):
        with pytest.raises(InvalidParameter, match=f"operation 0 .*{re.escape(message)}"):
            MISTAKES[message](b, x)
        return [b.mul(x, 2.0)]

    assert graph(mistaken).model == TWICE.model
