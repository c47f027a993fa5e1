"""Quantized results are rounded to the nearest step.

A tolerance of one step cannot tell rounding from truncation, but a mean can: over many values
rounding errs by 0, and truncation by half a step, which then grows through a deep network.
"""

from collections.abc import Callable

import numpy as np

from nnhal.client.builder import ModelBuilder, Spec, Value
from nnhal.client.cases import Case, Expected, Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.vts.harness.checks import Checks, each_of
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Basis, Failed
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array

checks = Checks("robustness")
_UNBIASED = Tolerance(atol=1, bias=0.25)
_SCALE, _DEPTH = 0.03125, 8
_OUTPUT_SCALE, _OUTPUT_ZERO = 0.0473, 9
# Takes the builder, the input, its real values and real weights. Returns the output and its real
# values.
_Recipe = Callable[[ModelBuilder, Value, Array, Array], tuple[Value, Array]]
_OUT = Spec(_OUTPUT_SCALE, _OUTPUT_ZERO)
_BIAS = np.zeros(_DEPTH, np.int32)


def _constant(builder: ModelBuilder, real: Array) -> Value:
    return builder.constant((real / _SCALE).astype(np.uint8), scale=_SCALE)


def _add(b: ModelBuilder, x: Value, real: Array, weights: Array) -> tuple[Value, Array]:
    return b.add(x, _constant(b, weights[0]), out=_OUT), real + weights[0]


def _mul(b: ModelBuilder, x: Value, real: Array, weights: Array) -> tuple[Value, Array]:
    return b.mul(x, _constant(b, weights[0]), out=_OUT), real * weights[0]


def _conv(b: ModelBuilder, x: Value, real: Array, weights: Array) -> tuple[Value, Array]:
    return b.conv_2d(x, _constant(b, weights[:, None, None]), _BIAS, out=_OUT), real @ weights.T


def _depthwise(b: ModelBuilder, x: Value, real: Array, weights: Array) -> tuple[Value, Array]:
    filter = _constant(b, weights[None, None, :1])
    return b.depthwise_conv_2d(x, filter, _BIAS, out=_OUT), real * weights[0]


def _dense(b: ModelBuilder, x: Value, real: Array, weights: Array) -> tuple[Value, Array]:
    result = b.fully_connected(x, _constant(b, weights), _BIAS, out=_OUT)
    return result, real.reshape(-1, _DEPTH) @ weights.T


_RECIPES = {
    "add": _add,
    "mul": _mul,
    "conv_2d": _conv,
    "depthwise_conv_2d": _depthwise,
    "fully_connected": _dense,
}


@checks.once("rounding", Basis.ADVICE, each_of(_RECIPES))
def mean_error_is_near_zero(device: DeviceUnderTest, recipe: _Recipe) -> None:
    rng = np.random.default_rng(0)
    # All results are positive, so that truncation toward zero is as biased as rounding down.
    stored = rng.integers(0, 64, (1, 16, 16, _DEPTH), np.uint8)
    weights = rng.integers(5, 24, (_DEPTH, _DEPTH)) * _SCALE
    builder = ModelBuilder()
    x = builder.input(stored.shape, np.uint8, scale=_SCALE)
    output, real = recipe(builder, x, stored * _SCALE, weights)
    steps = np.minimum(np.floor(real / _OUTPUT_SCALE + 0.5) + _OUTPUT_ZERO, 255).astype(np.uint8)
    model = builder.finish(output)
    case = Case("rounding", Version.V1_0, model, (stored,), (Expected.of(steps),))
    (actual,) = device.prepare(model).verify(case)
    if fault := values_mismatch(actual, steps, _UNBIASED):
        raise Failed(f"output 0{fault}")
