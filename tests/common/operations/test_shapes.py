"""FILL and RANK."""

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.common.runtime.executor import Executor
from nnhal.common.validation.models import validate_model
from tests.one_operation import Given, error_of, result_of
from tools.cases.graph import INT32


@pytest.mark.parametrize(
    ("shape", "fault"),
    [
        ([2, -1], "input 0 (shape) is [2, -1], each must be at least 0"),
        ([1] * 100, "input 0 (shape) gives a result of rank 100"),
        ([2**31 - 1] * 3, "output 0 (output) would have shape"),
    ],
)
def test_illegal_shapes(shape, fault):
    assert error_of("FILL", [Given(shape, INT32), 1.0]).startswith(fault)


def test_an_extent_of_zero_gives_an_empty_tensor():
    assert result_of("FILL", [Given([2, 0], INT32), 1.0]).shape == (2, 0)


def test_a_rank_that_only_the_request_tells_can_be_another_operations_scalar():
    builder = ModelBuilder()
    rank = builder.rank(builder.input(None))
    model = builder.finish(builder.fill([2], rank), rank)
    filled, scalar = Executor(validate_model(model)).run([np.ones((1, 4, 2), np.float32)])
    assert (filled.tolist(), scalar.tolist()) == ([3, 3], 3)
