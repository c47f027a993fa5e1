"""Building the EXP extension's operation: what succeeds, what is refused, and what is read back."""

import numpy as np
import pytest

from examples.exp_extension import Exp
from nnhal.client import InvalidParameter, ModelBuilder, OperationForbidden, Spec
from nnhal.common import OperandType, Version

SHAPE = (1, 2, 2, 1)
PARAMETERS = {"base": -1.0, "scale": 1.0, "shift": 0.0}
each_parameter = pytest.mark.parametrize("name", PARAMETERS)


@pytest.fixture
def builder():
    return ModelBuilder()


@pytest.fixture
def x(builder):
    return builder.input(SHAPE, np.int32)


def test_it_builds(builder, x):
    y = builder.operation(Exp, x, **PARAMETERS)
    model = builder.finish(y)
    assert (y.type, y.shape, builder.version) == (OperandType.TENSOR_INT32, SHAPE, Version.V1_2)
    assert [operation.type for operation in model.operations] == [Exp.code]


def test_a_finished_model_is_neither_finished_nor_changed_again(builder, x):
    y = builder.operation(Exp, x, **PARAMETERS)
    model = builder.finish(y)
    for call in (
        lambda: builder.finish(y),
        lambda: builder.operation(Exp, y),
        lambda: builder.input(SHAPE),
        lambda: builder.constant([1]),
    ):
        with pytest.raises(
            OperationForbidden, match=r"^OPERATION_FORBIDDEN: the model is finished"
        ):
            call()
    assert builder.model is model


def test_two_inputs_are_refused(builder, x):
    with pytest.raises(InvalidParameter, match="given 2 inputs by position, but takes 1: x"):
        builder.operation(Exp, x, builder.input(SHAPE, np.int32), **PARAMETERS)


def test_two_outputs_are_refused(builder, x):
    with pytest.raises(InvalidParameter, match="out has 2 outputs, must have 1"):
        builder.operation(Exp, x, **PARAMETERS, out=[Spec(), Spec()])


def test_an_input_that_the_builder_does_not_have_is_refused(x):
    with pytest.raises(InvalidParameter, match="x is an operand of another builder"):
        ModelBuilder().operation(Exp, x, **PARAMETERS)


def test_an_output_that_the_builder_does_not_have_is_refused(builder, x):
    other = ModelBuilder()
    foreign = other.operation(Exp, other.input(SHAPE, np.int32))
    builder.operation(Exp, x, **PARAMETERS)
    with pytest.raises(InvalidParameter, match="output 0 is not an operand of this builder"):
        builder.finish(foreign)
    with pytest.raises(InvalidParameter, match="out is empty"):
        builder.operation(Exp, x, out=[])


@each_parameter
def test_a_parameter_of_the_wrong_type_is_refused(builder, x, name):
    with pytest.raises(InvalidParameter, match=f"{name} is int64, must be FLOAT32"):
        builder.operation(Exp, x, **PARAMETERS | {name: np.int64(PARAMETERS[name])})
    with pytest.raises(InvalidParameter, match=f"{name} is INT32, must be FLOAT32"):
        builder.operation(Exp, x, **PARAMETERS | {name: builder.constant(1, OperandType.INT32)})


@each_parameter
def test_a_parameter_of_another_operation_is_refused(builder, x, name):
    given = {"activation" if key == name else key: value for key, value in PARAMETERS.items()}
    with pytest.raises(InvalidParameter, match="activation is not a parameter of this operation"):
        builder.operation(Exp, x, **given)


@each_parameter
def test_a_parameter_with_no_value_is_refused(builder, x, name):
    wanted = rf"^INVALID_PARAMETER: operation 0 \(EXAMPLE_EXP\): {name} has no value$"
    with pytest.raises(InvalidParameter, match=wanted):
        builder.operation(Exp, x, **PARAMETERS | {name: None})


@pytest.mark.parametrize("given", [{}, {"base": 2.0, "scale": 0.5, "shift": -3.0}])
def test_parameters_are_read_back(builder, x, given):
    y = builder.operation(Exp, x, **given)
    builder.finish(y)
    (built,) = builder.operations
    assert (built.name, built.outputs) == ("EXAMPLE_EXP", (y,))
    assert built.parameters == {"x": x} | PARAMETERS | given


def test_nothing_is_read_back_before_it_is_built(builder):
    assert builder.operations == ()
    for name in ("model", "version", "version_reason"):
        with pytest.raises(OperationForbidden, match="not finished"):
            getattr(builder, name)
