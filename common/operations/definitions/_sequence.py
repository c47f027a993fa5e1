"""Running recurrent cells along a sequence, in one direction or both."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import BOOL, V1_0, V1_2, V1_3
from nnhal.common.operations.blockwise import LIGHT, blocks, stop_between
from nnhal.common.operations.definitions._matmul import matmul
from nnhal.common.operations.definitions._recurrent import real_type
from nnhal.common.operations.op import require, require_shape
from nnhal.common.operations.signature import Form, Param, either, forms, optional, scalar, tensor

DIRECTIONS = ("fw_", "bw_")
TIME_MAJOR = scalar("time_major", BOOL, default=False)
MERGE_OUTPUTS = scalar("merge_outputs", BOOL, default=False)
AUX_INPUT = tensor("aux_input", rank=3, omittable=True)

# A step holds several values for each of its sums.
_STEP_WEIGHT = 2


class Cell(Protocol):
    """Weights, and the rule for one time step."""

    @property
    def from_input(self) -> Array:
        """The input weights, as [input size, sums]. Any auxiliary weights are further rows."""

    def step(self, driven: Array, state: Sequence[Array]) -> Sequence[Array]:
        """Returns the next state, output first. `driven` is the input times `from_input`."""


def _final_states(names: Iterable[str]) -> list[Param]:
    return [tensor(f"{name}_out") for name in names]


def unidirectional_outputs(states: Sequence[str]) -> tuple[Form, ...]:
    """Declares the output, optionally followed by the final state."""
    return forms(tensor("output"), optional(V1_3, *_final_states(states)))


def bidirectional_outputs(states: Sequence[str]) -> tuple[Form, ...]:
    """Declares one output or two, optionally followed by each direction's final state."""
    return forms(
        tensor("fw_output"),
        either((V1_0, ()), (V1_2, (tensor("bw_output"),))),
        optional(V1_3, *_final_states(way + name for way in DIRECTIONS for name in states)),
    )


def state_shapes(given: Mapping[str, Any], states: Sequence[str]) -> list[Shape]:
    """Returns the shapes of both directions' final states, which equal the initial states'."""
    return [given[way + name].shape for way in DIRECTIONS for name in states]


def aux_size(given: Mapping[str, Any]) -> int:
    """Returns the size of the auxiliary input, or 0 if there is none."""
    return int(aux.shape[2]) if (aux := given.get("aux_input")) else 0


def batch_size(x: Tensor, time_major: int) -> int:
    return x.shape[1 if time_major else 0]


def unroll(
    cell: Cell,
    sources: Sequence[Tensor],
    initial: Sequence[Tensor],
    time_major: int,
    backward: bool = False,
    result: Array | None = None,
) -> list[Array]:
    """Runs `cell` over `sources`, which are joined along their last axis.

    Returns all outputs, laid out as those and in `result` if that is given, and the final state.
    """
    x = sources[0]
    if result is None:
        result = np.empty((*x.shape[:2], initial[0].shape[1]), x.dtype)
    final = [np.empty(part.shape, x.dtype) for part in initial]
    outputs, *inputs = (
        (values if time_major else values.swapaxes(0, 1))[:: -1 if backward else 1]
        for values in (result, *(source.data for source in sources))
    )
    times, batch, size = outputs.shape
    longest = max(size, *cell.from_input.shape)
    for (rows,) in blocks((batch,), longest * _STEP_WEIGHT):
        state: Sequence[Array] = [part.holding(part.data[rows]).real for part in initial]
        count = rows.stop - rows.start
        # The inputs are multiplied for many time steps at once.
        for (span,) in blocks((times,), count * longest * LIGHT):
            steps = np.concatenate([each[span, rows] for each in inputs], 2, dtype=real_type(x))
            sums = matmul(steps.reshape(-1, steps.shape[2]), cell.from_input)
            for time, driven in enumerate(stop_between(sums.reshape(len(steps), count, -1))):
                state = cell.step(driven, state)
                outputs[span.start + time, rows] = state[0]
        for whole, part in zip(final, state, strict=True):
            whole[rows] = part
    return [result, *final]


def check_linking(given: Mapping[str, Any], aux_weights: str) -> tuple[int, int]:
    """Checks the auxiliary input, and returns the input size of each direction.

    `aux_weights` names, without its direction, a weight that is given only with cross-linking.
    """
    x, aux = given["x"], given["aux_input"]
    fw, bw = (direction + aux_weights for direction in DIRECTIONS)
    if given[fw]:
        require(given[bw], bw, f"is omitted, but {fw} is not")
        require(aux, "aux_input", f"is omitted, but {fw} is not")
        # Only 1.3 specifies an auxiliary size of its own, but Android asks no version for it.
        require_shape("aux_input", aux, (*x.shape[:2], aux_size(given)))
        return x.shape[2], x.shape[2]
    require(given[bw] is None, bw, f"must be omitted, as {fw} is")
    # Parallel linking is specified from 1.3 on, but Android's cases ask it of 1.2 devices.
    bw_size = (aux or x).shape[2]
    require_shape("aux_input", aux, (*x.shape[:2], bw_size))
    return x.shape[2], bw_size


def bidirectional_shapes(
    given: Mapping[str, Any], sizes: Sequence[int], bw_output: Tensor | None
) -> list[Shape]:
    """Returns the shape of the merged output, or of both, from each direction's output size."""
    if given["merge_outputs"]:
        return [(*given["x"].shape[:2], sum(sizes))]
    require(bw_output, "merge_outputs", "is false, but the operation has no bw_output")
    return [(*given["x"].shape[:2], size) for size in sizes]


def unroll_both(
    cells: Sequence[Cell], given: Mapping[str, Any], state_names: Sequence[str]
) -> tuple[list[Array], list[Array]]:
    """Runs a forward and a backward cell. Returns the outputs, maybe merged, and final states."""
    x = given["x"]
    sources = [[x], [x]]
    if aux := given["aux_input"]:
        cross_linked = len(cells[0].from_input) > x.shape[2]
        sources = [[x, aux], [x, aux]] if cross_linked else [[x], [aux]]
    initial = [[given[way + name] for name in state_names] for way in DIRECTIONS]
    fw_size, bw_size = (states[0].shape[1] for states in initial)
    if given["merge_outputs"]:
        outputs = [np.empty((*x.shape[:2], fw_size + bw_size), x.dtype)]
        targets = np.split(outputs[0], [fw_size], 2)
    else:
        targets = outputs = [np.empty((*x.shape[:2], size), x.dtype) for size in (fw_size, bw_size)]
    states = []
    for way, cell in enumerate(cells):
        arguments = (sources[way], initial[way], given["time_major"], way == 1, targets[way])
        states += unroll(cell, *arguments)[1:]
    return outputs, states
