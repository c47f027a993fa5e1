from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnhal.client.vts.graphs import random_case
from nnhal.client.vts.graphs.catalog import drawable, subject_of
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.validation.models import validate_model
from tests.client.vts.graphs.simulated import NAMES, kernel
from tests.sampling import sized


def for_inference(case):
    """The model with its inputs as constants, and no shape declared for anything computed."""
    model = case.model
    operands = [replace(o, dimensions=()) if o.lifetime.is_computed else o for o in model.operands]
    for index, values in zip(model.input_indexes, case.inputs, strict=True):
        constant = {"lifetime": OperandLifeTime.CONSTANT_COPY, "value": values.tobytes()}
        operands[index] = replace(operands[index], **constant)
    return validate_model(replace(model, operands=tuple(operands), input_indexes=()))


@pytest.mark.parametrize("op", [*drawable(), None], ids=lambda op: op.name if op else "graphs")
@settings(max_examples=sized(2, 5), derandomize=True, database=None, deadline=None)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_inferred_shapes_are_those_that_the_kernels_return(op, data, seed):
    names = [name for name in NAMES if subject_of(name)[0].op is op]
    valid = for_inference(random_case(data.draw(st.sampled_from(names)), seed))
    tensors = list(valid.tensors)
    for node in valid.nodes:
        for output, values in zip(node.outputs, kernel(node, tensors), strict=True):
            assert output.known_shape == values.shape, node
            tensors[output.index] = output.holding(values.astype(output.dtype))
