"""The float LSTM cell: its operands, their rules, and one time step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.common.model.enums import RecurrentActivation
from nnhal.common.model.graph import Array, Shape
from nnhal.common.operations.blockwise import real_of
from nnhal.common.operations.cost import Cut
from nnhal.common.operations.definitions._matmul import matmul
from nnhal.common.operations.definitions._recurrent import (
    ACTIVATIONS,
    GATES,
    joined,
    real_type,
    recurrent_activation,
    sigmoid,
)
from nnhal.common.operations.definitions._sequence import aux_size
from nnhal.common.operations.op import require, require_shape
from nnhal.common.operations.signature import Param, scalar, tensor

STATES = ("output_state", "cell_state")
BY_BATCH = Cut(rows=("x", *STATES))
SETTINGS = (
    recurrent_activation(RecurrentActivation.TANH),
    *(scalar(name, "S", default=0.0, minimum=0) for name in ("cell_clip", "proj_clip")),
)


def _per_gate(pattern: str, rank: int, omittable: bool = False) -> list[Param]:
    return [
        tensor(pattern.format(gate), rank=rank, omittable=omittable or gate == "input")
        for gate in GATES
    ]


def cell_params(prefix: str = "") -> list[Param]:
    """Declares the 17 weights and biases of an LSTM cell, in the HAL's order."""
    return [
        *_per_gate(prefix + "input_to_{}_weights", 2),
        *_per_gate(prefix + "recurrent_to_{}_weights", 2),
        *(
            tensor(f"{prefix}cell_to_{gate}_weights", rank=1, omittable=True)
            for gate in ("input", "forget", "output")
        ),
        *_per_gate(prefix + "{}_gate_bias", 1),
        tensor(f"{prefix}projection_weights", rank=2, omittable=True),
        tensor(f"{prefix}projection_bias", rank=1, omittable=True),
    ]


def state_params(prefix: str = "") -> list[Param]:
    return [tensor(prefix + name, rank=2) for name in STATES]


def aux_params(prefix: str) -> list[Param]:
    return _per_gate(prefix + "aux_input_to_{}_weights", 2, omittable=True)


def layer_norm_params(prefix: str = "") -> list[Param]:
    return _per_gate(prefix + "{}_layer_norm_weights", 1, omittable=True)


def gates_of(given: Mapping[str, Any], prefix: str = "") -> tuple[str, ...]:
    """Returns the gates that have weights: all four, or all but the input gate under CIFG."""
    return GATES if given[f"{prefix}input_to_input_weights"] else GATES[1:]


def check_cell(
    given: Mapping[str, Any], batch: int, input_size: int, prefix: str = ""
) -> tuple[int, int, int]:
    """Checks a cell's weights and state, and returns its numbers of gates, units and outputs."""
    gates, units, outputs = check_weights(given, input_size, prefix)
    for name, size in zip(STATES, (outputs, units), strict=True):
        require_shape(prefix + name, given[prefix + name], (batch, size))
    return gates, units, outputs


def check_weights(
    given: Mapping[str, Any], input_size: int, prefix: str = ""
) -> tuple[int, int, int]:
    """Checks a cell's weights, and returns its numbers of gates, units and outputs."""
    gates = gates_of(given, prefix)
    units = given[f"{prefix}input_to_output_weights"].shape[0]
    outputs = given[f"{prefix}recurrent_to_output_weights"].shape[1]

    def check_group(pattern: str, shape: Shape, members: Sequence[str] = GATES) -> None:
        """Checks that the gates have these weights if and only if the output gate has."""
        leader = prefix + pattern.format("output")
        for gate in members:
            name = prefix + pattern.format(gate)
            weights = given.get(name)
            require_shape(name, weights, shape)
            if given.get(leader) is None:
                require(weights is None, name, f"must be omitted, as {leader} is")
            elif gate in gates:
                require(weights, name, f"is omitted, but {leader} is not")
            elif name != f"{prefix}cell_to_input_weights":  # Android ignores this one under CIFG.
                cause = f"{prefix}input_to_input_weights"
                require(weights is None, name, f"must be omitted, as {cause} is")

    check_group("input_to_{}_weights", (units, input_size))
    check_group("aux_input_to_{}_weights", (units, aux_size(given)))
    check_group("recurrent_to_{}_weights", (units, outputs))
    check_group("{}_gate_bias", (units,))
    check_group("cell_to_{}_weights", (units,), ("input", "forget", "output"))
    check_group("{}_layer_norm_weights", (units,))
    weights, bias = f"{prefix}projection_weights", f"{prefix}projection_bias"
    require_shape(weights, given[weights], (outputs, units))
    require_shape(bias, given[bias], (outputs,))
    if given[weights] is None:
        require(given[bias] is None, bias, f"must be omitted, as {weights} is")
        require(outputs == units, weights, f"is omitted, but {units} units feed {outputs} outputs")
    return len(gates), units, outputs


@dataclass(frozen=True)
class LstmCell:
    """A cell's weights, with the gates side by side so that one product serves them all."""

    gates: tuple[str, ...]
    from_input: Array
    from_state: Array
    bias: Mapping[str, Array]
    peephole: Mapping[str, Array]
    layer_norm: Mapping[str, Array]
    projection: Array | None
    projection_bias: Array | float
    activation: Callable[[Array], Array]
    cell_clip: float
    proj_clip: float

    @classmethod
    def pack(cls, given: Mapping[str, Any], prefix: str = "") -> "LstmCell":
        gates = gates_of(given, prefix)

        def by_gate(pattern: str) -> dict[str, Array]:
            tensors = {gate: given.get(prefix + pattern.format(gate)) for gate in gates}
            return {gate: weights.real for gate, weights in tensors.items() if weights}

        def matrix(*patterns: str) -> Array:
            rows = [[given.get(prefix + each.format(gate)) for each in patterns] for gate in gates]
            dtype = real_type(given[prefix + patterns[0].format("output")])
            return joined([[each.data for each in row if each] for row in rows], dtype).T

        projection, bias = given[f"{prefix}projection_weights"], given[f"{prefix}projection_bias"]
        return cls(
            gates,
            matrix("input_to_{}_weights", "aux_input_to_{}_weights"),
            matrix("recurrent_to_{}_weights"),
            by_gate("{}_gate_bias"),
            by_gate("cell_to_{}_weights"),
            by_gate("{}_layer_norm_weights"),
            real_of(projection).T if projection else None,
            bias.real if bias else 0.0,
            ACTIVATIONS[given["activation"]],
            given["cell_clip"],
            given["proj_clip"],
        )

    def step(self, driven: Array, state: Sequence[Array]) -> Sequence[Array]:
        """Returns the next output and cell state. `driven` is the input times `from_input`."""
        output, cell = state
        sums = (driven + matmul(output, self.from_state)).reshape(len(cell), len(self.gates), -1)

        def gate(name: str, seen: Array) -> Array:
            total = sums[:, self.gates.index(name)]
            if name in self.peephole:
                total = total + self.peephole[name] * seen
            if name in self.layer_norm:
                spread = np.sqrt(total.var(1, keepdims=True) + 1e-8)
                total = (total - total.mean(1, keepdims=True)) / spread * self.layer_norm[name]
            return np.asarray(total + self.bias[name])

        keep = sigmoid(gate("forget", cell))
        admit = sigmoid(gate("input", cell)) if "input" in self.gates else 1 - keep
        cell = _clip(keep * cell + admit * self.activation(gate("cell", cell)), self.cell_clip)
        output = sigmoid(gate("output", cell)) * self.activation(cell)
        if self.projection is not None:
            output = _clip(matmul(output, self.projection) + self.projection_bias, self.proj_clip)
        return output, cell


def _clip(values: Array, bound: float) -> Array:
    return values.clip(-bound, bound) if bound else values
