"""Quantized ADD, SUB and MUL equal LiteRT's reference kernels, bit for bit."""

import numpy as np
import pytest

from tests.one_operation import Given, case_of
from tests.support import run
from tools import litert
from tools.cases.graph import quant8

BYTES = np.arange(256)


def random_scales(rng, name, powers_of_two):
    """Draws the scales of x, y and the output. Powers of two make exact halves common."""
    x, y, spread = 2.0 ** rng.uniform((-8, -8, -1), (-2, -2, 2))
    scales = np.array([x, y, spread * (40 * x * y if name == "MUL" else max(x, y))])
    return (2.0 ** np.log2(scales).round() if powers_of_two else scales).tolist()


@pytest.mark.parametrize("powers_of_two", [False, True])
@pytest.mark.parametrize("activation", range(4))
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
def test_every_pair_of_bytes(name, activation, powers_of_two):
    rng = np.random.default_rng([activation, powers_of_two, *name.encode()])
    for _ in range(8):
        scales = random_scales(rng, name, powers_of_two)
        x, y, output = (quant8(scale, int(rng.integers(256))) for scale in scales)
        inputs = [Given(BYTES[:, None], x), Given(BYTES, y), activation]
        case = case_of(name, inputs, output, shape=(256, 256))
        np.testing.assert_array_equal(run(case), litert.run(case.model, case.inputs))
