"""Running a model of one operation on literal values."""

import numpy as np
import pytest

from nnhal.common.model.errors import HalError
from nnhal.common.validation.models import validate_model
from tests.support import run
from tools.cases.graph import FLOAT32, Graph


class Given:
    """A model input, by its stored values."""

    def __init__(self, stored, kind=FLOAT32):
        self.stored, self.kind = np.asarray(stored), kind


def case_of(name, inputs, *output_kinds, shape=()):
    """Inputs are Givens or scalars. Outputs are float32 and of unknown rank unless stated."""
    graph = Graph(name)
    operands = [
        graph.input(x.kind, x.kind.load(x.stored)) if isinstance(x, Given) else x for x in inputs
    ]
    outputs = [graph.output(kind, [0], declared=shape) for kind in output_kinds or [FLOAT32]]
    graph.operation(name, operands, outputs)
    return graph.case()


def result_of(name, inputs, kind=FLOAT32):
    """The stored values of the only output."""
    (output,) = run(case_of(name, inputs, kind))
    return output


def error_of(name, inputs, *output_kinds, shape=()):
    """The message of the error that validation or execution must give."""
    with pytest.raises(HalError) as caught:
        run(case_of(name, inputs, *output_kinds, shape=shape))
    place, _, fault = str(caught.value).partition(": ")
    assert place == f"operation 0 ({name})"
    return fault


def version_of(name, inputs, kind=FLOAT32):
    """The oldest version that takes a model whose output has the shape of its first input."""
    case = case_of(name, inputs, kind, shape=inputs[0].stored.shape)
    return str(validate_model(case.model).version)
