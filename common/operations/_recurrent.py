"""What the recurrent operations share: their activations, and the LSTM cell."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.common.enums import RecurrentActivation
from nnhal.common.model import Array
from nnhal.common.op import require, require_shape
from nnhal.common.signature import Param, scalar, tensor

RECURRENT_ACTIVATION = scalar("activation", choices=RecurrentActivation)
CLIPS = tuple(scalar(name, "S", default=0.0, minimum=0) for name in ("cell_clip", "proj_clip"))
GATES = ("input", "forget", "cell", "output")


def sigmoid(values: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-values)))


ACTIVATIONS: Mapping[int, Callable[[Array], Array]] = {
    RecurrentActivation.NONE: lambda values: values,
    RecurrentActivation.RELU: lambda values: values.clip(0, None),
    RecurrentActivation.RELU1: lambda values: values.clip(-1, 1),
    RecurrentActivation.RELU6: lambda values: values.clip(0, 6),
    RecurrentActivation.TANH: np.tanh,
    RecurrentActivation.SIGMOID: sigmoid,
}


def cell_params(prefix: str = "") -> tuple[Param, ...]:
    """The 17 weights and biases of an LSTM cell, in the HAL's order."""

    def per_gate(pattern: str, rank: int) -> list[Param]:
        return [
            tensor(prefix + pattern.format(gate), rank=rank, omittable=gate == "input")
            for gate in GATES
        ]

    return (
        *per_gate("input_to_{}_weights", 2),
        *per_gate("recurrent_to_{}_weights", 2),
        *(
            tensor(f"{prefix}cell_to_{gate}_weights", rank=1, omittable=True)
            for gate in ("input", "forget", "output")
        ),
        *per_gate("{}_gate_bias", 1),
        tensor(f"{prefix}projection_weights", rank=2, omittable=True),
        tensor(f"{prefix}projection_bias", rank=1, omittable=True),
    )


def layer_norm_params(prefix: str = "") -> tuple[Param, ...]:
    return tuple(
        tensor(f"{prefix}{gate}_layer_norm_weights", rank=1, omittable=True) for gate in GATES
    )


def _gates(given: Mapping[str, Any], prefix: str) -> tuple[str, ...]:
    """The gates with weights. Without the input gate's, it is coupled to the forget gate (CIFG)."""
    return GATES if given[f"{prefix}input_to_input_weights"] else GATES[1:]


def check_cell(given: Mapping[str, Any], input_size: int, prefix: str = "") -> tuple[int, int, int]:
    """Checks a cell's weights, and returns its numbers of gates, of units and of outputs."""
    gates = _gates(given, prefix)
    units = given[f"{prefix}input_to_output_weights"].shape[0]
    outputs = given[f"{prefix}recurrent_to_output_weights"].shape[1]

    def check_group(pattern: str, members: tuple[str, ...], shape: tuple[int, ...]) -> None:
        """The output gate decides whether the group is there; every other gate follows it."""
        leader = prefix + pattern.format("output")
        for gate in members:
            name = prefix + pattern.format(gate)
            require_shape(name, given[name], shape)
            if gate not in gates:
                cause = f"{prefix}input_to_input_weights"
                require(given[name] is None, name, f"must be omitted, as {cause} is")
            elif given[leader]:
                require(given[name], name, f"is omitted, but {leader} is not")
            else:
                require(given[name] is None, name, f"must be omitted, as {leader} is")

    check_group("input_to_{}_weights", GATES, (units, input_size))
    check_group("recurrent_to_{}_weights", GATES, (units, outputs))
    check_group("{}_gate_bias", GATES, (units,))
    check_group("cell_to_{}_weights", tuple(gate for gate in gates if gate != "cell"), (units,))
    check_group("{}_layer_norm_weights", GATES, (units,))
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
        gates = _gates(given, prefix)

        def by_gate(pattern: str) -> dict[str, Array]:
            tensors = {gate: given.get(prefix + pattern.format(gate)) for gate in gates}
            return {gate: weights.real for gate, weights in tensors.items() if weights}

        projection, bias = given[f"{prefix}projection_weights"], given[f"{prefix}projection_bias"]
        return cls(
            gates,
            np.concatenate(list(by_gate("input_to_{}_weights").values())).T,
            np.concatenate(list(by_gate("recurrent_to_{}_weights").values())).T,
            by_gate("{}_gate_bias"),
            by_gate("cell_to_{}_weights"),
            by_gate("{}_layer_norm_weights"),
            projection.real.T if projection else None,
            bias.real if bias else 0.0,
            ACTIVATIONS[given["activation"]],
            given["cell_clip"],
            given["proj_clip"],
        )

    def step(self, driven: Array, output: Array, cell: Array) -> tuple[Array, Array]:
        """The next output and cell state. `driven` is this step's input times `from_input`."""
        sums = np.split(driven + output @ self.from_state, len(self.gates), axis=1)

        def gate(name: str, seen: Array) -> Array:
            total = sums[self.gates.index(name)]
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
            output = _clip(output @ self.projection + self.projection_bias, self.proj_clip)
        return output, cell


def _clip(values: Array, bound: float) -> Array:
    return values.clip(-bound, bound) if bound else values
