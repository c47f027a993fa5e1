"""LSTM, UNIDIRECTIONAL_SEQUENCE_LSTM and BIDIRECTIONAL_SEQUENCE_LSTM."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array
from tools.cases.families._formulas import NONE, RELU, RELU6, SIGMOID, TANH, activation
from tools.cases.families._recurrent import (
    Given,
    Layer,
    Omitted,
    Setups,
    begin,
    cases_of,
    layers_of,
    present,
    sequence,
    sequence_shape,
)

GATES = ("input", "forget", "cell", "output")
BATCH, INPUT_SIZE = 2, 3


def step(given: Given) -> dict[str, Array]:
    def before_activation(gate: str, cell: Array) -> Array:
        total = given["x"] @ given[f"input_to_{gate}"].T
        total = total + given["output_state"] @ given[f"recurrent_to_{gate}"].T
        if present(aux := given.get(f"aux_to_{gate}")):
            total = total + given["aux_input"] @ aux.T
        if present(peephole := given.get(f"cell_to_{gate}")):
            total = total + peephole * cell
        if present(gain := given.get(f"{gate}_norm")):
            total = gain * (total - total.mean(1)[:, None]) / total.std(1)[:, None]
        return np.asarray(total + given[f"{gate}_bias"])

    def clip(values: Array, bound: float) -> Array:
        return np.minimum(np.maximum(values, -bound), bound) if bound > 0 else values

    old, code = given["cell_state"], given["activation"]
    f = activation(before_activation("forget", old), SIGMOID)
    coupled = not present(given["input_to_input"])
    i = 1 - f if coupled else activation(before_activation("input", old), SIGMOID)
    c = clip(f * old + i * activation(before_activation("cell", old), code), given["cell_clip"])
    h = activation(before_activation("output", c), SIGMOID) * activation(c, code)
    if present(given["projection"]):
        bias = given["projection_bias"] if present(given["projection_bias"]) else 0
        h = clip(h @ given["projection"].T + bias, given["proj_clip"])
    scratch = np.zeros((len(c), c.shape[1] * (3 if coupled else 4)))
    return {"scratch": scratch, "output_state": h, "cell_state": c, "output": h}


class Cell:
    """An LSTM cell's inputs, in the groups in which the HAL lists them. `words` are its options."""

    def __init__(
        self, random: Callable[..., Array], words: set[str], units: int, prefix: str = ""
    ) -> None:
        outputs = units - 2 if "projection" in words else units

        def maybe(wanted: bool, *shape: int) -> Any:
            return random(*shape) if wanted else Omitted(len(shape))

        def gates(pattern: str, wanted: bool, *shape: int, skip: str = "") -> dict[str, Any]:
            return {
                prefix + pattern.format(gate): maybe(
                    wanted and not (gate == "input" and "cifg" in words), *shape
                )
                for gate in GATES
                if gate != skip
            }

        self.weights = {
            **gates("input_to_{}", True, units, INPUT_SIZE),
            **gates("recurrent_to_{}", True, units, outputs),
            **gates("cell_to_{}", "peephole" in words, units, skip="cell"),
            **gates("{}_bias", True, units),
            f"{prefix}projection": maybe("projection" in words, outputs, units),
            f"{prefix}projection_bias": maybe("bias" in words, outputs),
        }
        self.state = {
            f"{prefix}output_state": random(BATCH, outputs),
            f"{prefix}cell_state": random(BATCH, units, bound=30 if "relu6" in words else 1.5),
        }
        self.aux = gates("aux_to_{}", "cross" in words, units, INPUT_SIZE)
        self.norm = gates("{}_norm", "norm" in words, units)


def settings(words: set[str]) -> dict[str, Any]:
    codes = {"linear": NONE, "relu": RELU, "relu6": RELU6, "sigmoid": SIGMOID}
    return {
        "activation": next((code for word, code in codes.items() if word in words), TANH),
        "cell_clip": 0.625 if "clipped" in words else 0.0,
        "proj_clip": 0.25 if "clipped" in words else 0.0,
    }


def lstm(label: str, what: str) -> Layer:
    name, random = begin("LSTM", label, what)
    words = set(what.split("_"))
    cell = Cell(random, words, 6)
    inputs = {"x": random(BATCH, INPUT_SIZE)} | cell.weights | cell.state | settings(words)
    return Layer(name, "LSTM", label, inputs | (cell.norm if words & {"norm", "27"} else {}), step)


def unidirectional(label: str, what: str, times: int = 4) -> Layer:
    operation = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    name, random = begin(operation, label, what)
    words = set(what.split("_"))
    cell, time_major = Cell(random, words, 7), "time" in words
    inputs = {"x": random(*sequence_shape(time_major, times, BATCH, INPUT_SIZE))}
    inputs |= cell.weights | cell.state | settings(words) | {"time_major": time_major} | cell.norm
    return Layer(name, operation, label, inputs, sequence(step))


def bidirectional(label: str, what: str) -> Layer:
    operation = "BIDIRECTIONAL_SEQUENCE_LSTM"
    name, random = begin(operation, label, what)
    words = set(what.split("_"))
    fw, bw = Cell(random, words, 7, "fw_"), Cell(random, words, 6, "bw_")
    shape = sequence_shape("time" in words, 4, BATCH, INPUT_SIZE)
    inputs = {"x": random(*shape)} | fw.weights | bw.weights | fw.state | bw.state
    inputs |= {"aux_input": random(*shape) if "cross" in words else Omitted(3)} | fw.aux | bw.aux
    inputs |= settings(words) | {"merge_outputs": "merged" in words, "time_major": "time" in words}
    return Layer(name, operation, label, inputs | fw.norm | bw.norm, sequence(step))


SETUPS: Setups = {
    lstm: {
        "float32": (
            "plain",
            "cifg_relu",
            "peephole_linear",
            "cifg_peephole_fed",
            "projection_sigmoid",
            "relu6",
            "clipped",
            "peephole_projection_bias_clipped_fed",
            "27_inputs",
            "27_inputs_fed",
            "norm",
            "cifg_peephole_projection_bias_norm_clipped",
        ),
        "relaxed": ("peephole_projection",),
        "float16": ("cifg_fed", "peephole_projection_bias_clipped", "peephole_norm"),
    },
    unidirectional: {
        "float32": (
            "batch_major",
            "time_major_cifg_peephole_fed",
            "time_major_projection_sigmoid",
            "batch_major_peephole_projection_bias_norm_clipped",
        ),
        "relaxed": ("time_major_peephole",),
        "float16": ("batch_major_cifg_projection_bias_clipped", "time_major_norm_fed"),
    },
    bidirectional: {
        "float32": (
            "time_major",
            "batch_major_merged_cifg_peephole_fed",
            "time_major_merged_cross_linked_fed",
            "batch_major_cross_linked_sigmoid",
            "batch_major_peephole_projection_bias_norm_clipped",
        ),
        "relaxed": ("time_major_merged",),
        "float16": ("batch_major_cross_linked", "time_major_merged_cifg_projection_clipped"),
    },
}


def layers() -> Iterator[Layer]:
    return layers_of(SETUPS)


def cases() -> Iterator[Case]:
    yield from cases_of(layers())
    yield lstm("float32", "half_an_input_gate").illegal(recurrent_to_input=Omitted(2))
    yield lstm("float32", "peephole_missing").illegal(cell_to_forget=Omitted(1))
    yield unidirectional("float32", "wrong_state_size").illegal(cell_state=np.ones((BATCH, 5)))
