"""The integer arithmetic of QUANTIZED_LSTM.

It rounds exactly where Android does. An error of 1 in a normalized gate becomes several in the
cell state, which would exceed the tolerance.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.quantization import Multiplier, as_float32, rounding_shift, saturate
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.definitions._fixed_point import (
    ONE,
    clamp,
    inverse_sqrt,
    logistic,
    tanh,
)
from nnhal.common.operations.definitions._lstm_cell import gates_of
from nnhal.common.operations.definitions._matmul import matmul
from nnhal.common.operations.definitions._weights import whole_floats

_INT32 = np.iinfo(np.int32)
# Normalized values have this many fraction bits.
_NORM_BITS = 10


def _ratio(scale: float, target: float) -> Multiplier:
    """Returns the multiplier `scale / target`, computed in float32 and capped at 2^31."""
    return Multiplier.of(min(as_float32(as_float32(scale) / target), 2.0**31))


def _bound(clip: float | None, scale: float) -> int:
    """Returns `clip` in units of `scale`, or the int16 maximum unless `clip` is positive."""
    return int(min(as_float32(clip / scale), ONE)) if clip and clip > 0 else ONE


@dataclass(frozen=True)
class _Dense:
    """A quantized dense layer. Its integer weights are held as floats, so that BLAS sums them."""

    weights: Array
    sum_type: np.dtype[Any]
    bias: Array | int
    rescale: Multiplier

    @classmethod
    def pack(cls, weights: Tensor, bias: Tensor | None, scale: float, target: float) -> "_Dense":
        fits = weights.shape[1] * 255 * 128 <= 2**24
        sum_type = np.dtype(np.float32 if fits else np.float64)
        rescale = _ratio(weights.scale * scale, target)
        return cls(whole_floats(weights, sum_type).T, sum_type, bias.data if bias else 0, rescale)

    def __call__(self, steps: Array) -> Array:
        sums = matmul(steps.astype(self.sum_type), self.weights).astype(np.int64) + self.bias
        return self.rescale(sums.clip(_INT32.min, _INT32.max))


@dataclass(frozen=True)
class _Scaling:
    """A weight for each unit, and the change of scale that follows it."""

    weights: Array
    rescale: Multiplier


def _normalize(values: Array) -> Array:
    """Normalizes each row to mean 0 and variance 1, with 10 fraction bits."""
    units = values.shape[1]
    total = values.sum(1, keepdims=True) << _NORM_BITS
    mean = np.sign(total) * (np.abs(total) // units)
    mean_square = np.square(values).sum(1, keepdims=True) * (4**_NORM_BITS // units)
    variance = (mean_square - mean * mean) >> 2 * _NORM_BITS
    return inverse_sqrt(variance)((values << _NORM_BITS) - mean)


@dataclass(frozen=True)
class _Gate:
    from_input: _Dense
    from_state: _Dense
    peephole: _Scaling | None
    layer_norm: _Scaling | None
    bias: Array

    @classmethod
    def pack(cls, given: Mapping[str, Any], gate: str, cell_scale: float) -> "_Gate":
        target, bias = given[f"{gate}_intermediate_scale"], given[f"{gate}_gate_bias"]
        peephole = given.get(f"cell_to_{gate}_weights")
        norm = given[f"{gate}_layer_norm_weights"]
        input_scale, state_scale = given["x"].scale, given["output_state"].scale
        early_bias = None if norm else bias
        return cls(
            _Dense.pack(given[f"input_to_{gate}_weights"], early_bias, input_scale, target),
            _Dense.pack(given[f"recurrent_to_{gate}_weights"], None, state_scale, target),
            peephole and _Scaling(peephole.data, _ratio(peephole.scale * cell_scale, target)),
            norm and _Scaling(norm.data, _ratio(norm.scale, 2.0**-12)),
            bias.data,
        )

    def __call__(self, x: Array, output: Array, cell: Array) -> Array:
        """Returns the input of the gate's activation, in Q3.12."""
        total = clamp(clamp(self.from_input(x)) + self.from_state(output))
        if self.peephole:
            total = clamp(total + self.peephole.rescale(cell * self.peephole.weights))
        if self.layer_norm:
            scaled = _normalize(total) * self.layer_norm.weights + self.bias
            total = clamp(self.layer_norm.rescale(rounding_shift(scaled, _NORM_BITS)))
        return total


@dataclass(frozen=True)
class IntegerLstmCell:
    """A cell's weights and multipliers. `cell_bits` are the fraction bits of the cell state."""

    gates: Mapping[str, _Gate]
    cell_bits: int
    cell_bound: int
    to_hidden: Multiplier
    hidden_zero_point: int
    projection: _Dense | None
    projection_bound: int
    output_zero_point: int

    @classmethod
    def pack(cls, given: Mapping[str, Any]) -> "IntegerLstmCell":
        cell, output, hidden = given["cell_state"], given["output_state"], given["hidden_scale"]
        bits = round(-math.log2(cell.scale))
        weights = given["projection_weights"]
        return cls(
            {gate: _Gate.pack(given, gate, 2.0**-bits) for gate in gates_of(given)},
            bits,
            _bound(given["cell_clip"], cell.scale),
            _ratio(2.0**-30, hidden),
            given["hidden_zero_point"],
            weights and _Dense.pack(weights, given["projection_bias"], hidden, output.scale),
            _bound(given["proj_clip"], output.scale),
            output.zero_point,
        )

    def step(self, x: Array, output: Array, cell: Array) -> tuple[Array, Array]:
        """Returns the next output and cell state. `x` and `output` are less their zeroPoints."""
        gates, cell = self.gates, cell.astype(np.int64)
        keep = logistic(gates["forget"](x, output, cell))
        admit = logistic(gates["input"](x, output, cell)) if "input" in gates else ONE - keep
        admitted = rounding_shift(admit * tanh(gates["cell"](x, output, cell)), 30 - self.cell_bits)
        cell = clamp(rounding_shift(keep * cell, 15) + admitted)
        if self.cell_bound < ONE:
            cell = cell.clip(-self.cell_bound, self.cell_bound)
        revealed = logistic(gates["output"](x, output, cell)) * tanh(cell, self.cell_bits)
        stored = saturate(self.to_hidden(revealed) + self.hidden_zero_point, np.dtype(np.int8))
        if self.projection:
            steps = self.projection(stored.astype(np.int64) - self.hidden_zero_point)
            steps = steps.clip(-self.projection_bound, self.projection_bound)
            stored = saturate(steps + self.output_zero_point, stored.dtype)
        return stored, cell.astype(np.int16)
