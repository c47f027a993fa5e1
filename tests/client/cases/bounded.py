"""Building bounded cases, and measuring results against them."""

import numpy as np

from nnhal.client import ModelBuilder
from nnhal.client.cases.bounds import bounded_case
from nnhal.client.cases.compare import compare


def case_of(build, *inputs, relaxed=False, **quantization):
    """`build(builder, *values)` returns the outputs. Any 8-bit input has the `quantization`."""
    builder = ModelBuilder()
    values = [
        builder.input(x.shape, x.dtype, **(quantization if x.dtype == np.uint8 else {}))
        for x in inputs
    ]
    outputs = build(builder, *values)
    model = builder.finish(*(outputs if isinstance(outputs, tuple) else [outputs]), relaxed=relaxed)
    return bounded_case("case", model, inputs)


def share_used(case, actual):
    """Returns the largest error of the first output, as a share of what is allowed there."""
    expected = case.outputs[0]
    assert np.isfinite(expected.margins).all()
    actual = np.asarray(actual).reshape(expected.values.shape)
    errors, bounds, _ = compare(actual, expected.values, case.tolerance(0), expected.margins)
    return np.max(np.abs(errors) / bounds)


def unjudged(case, position=0):
    return np.isinf(case.outputs[position].margins).tolist()
