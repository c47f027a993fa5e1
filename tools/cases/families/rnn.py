"""RNN, its two sequence forms, and SVDF."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array
from tools.cases.families._formulas import NONE, RELU, RELU1, RELU6, activation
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

BATCH, INPUT_SIZE = 2, 3
# Each activation's code, and a bound on the inputs that makes it clip.
ACTIVATIONS = {"relu": (RELU, 1.5), "relu1": (RELU1, 1.5), "relu6": (RELU6, 12.0)}


def activation_in(what: str) -> tuple[int, float]:
    return next((ACTIVATIONS[w] for w in what.split("_") if w in ACTIVATIONS), (NONE, 1.0))


def step(given: Given) -> dict[str, Array]:
    total = given["x"] @ given["weights"].T + given["state"] @ given["recurrent"].T + given["bias"]
    if present(given.get("aux_weights")):
        total = total + given["aux_input"] @ given["aux_weights"].T
    return dict.fromkeys(("state", "output"), activation(total, given["activation"]))


def cell(random: Callable[..., Array], units: int, prefix: str = "") -> dict[str, Any]:
    return {
        f"{prefix}weights": random(units, INPUT_SIZE),
        f"{prefix}recurrent": random(units, units, bound=0.5),
        f"{prefix}bias": random(units),
        f"{prefix}state": random(BATCH, units),
    }


def rnn(label: str, what: str) -> Layer:
    name, random = begin("RNN", label, what)
    code, bound = activation_in(what)
    inputs = {"x": random(BATCH, INPUT_SIZE, bound=bound)} | cell(random, 9)
    return Layer(name, "RNN", label, inputs | {"activation": code}, step)


def unidirectional(label: str, what: str, times: int = 4) -> Layer:
    operation = "UNIDIRECTIONAL_SEQUENCE_RNN"
    name, random = begin(operation, label, what)
    (code, bound), time_major = activation_in(what), int("time_major" in what)
    inputs = {"x": random(*sequence_shape(time_major, times, BATCH, INPUT_SIZE), bound=bound)}
    inputs |= cell(random, 5) | {"activation": code, "time_major": time_major}
    return Layer(name, operation, label, inputs, sequence(step))


def bidirectional(label: str, what: str, times: int = 4) -> Layer:
    operation = "BIDIRECTIONAL_SEQUENCE_RNN"
    name, random = begin(operation, label, what)
    (code, bound), time_major = activation_in(what), "time_major" in what
    shape = sequence_shape(time_major, times, BATCH, INPUT_SIZE)
    inputs = {"x": random(*shape, bound=bound)} | cell(random, 5, "fw_") | cell(random, 6, "bw_")
    aux = {"aux_input": shape, "fw_aux_weights": (5, INPUT_SIZE), "bw_aux_weights": (6, INPUT_SIZE)}
    inputs |= {n: random(*s) if "cross" in what else Omitted(len(s)) for n, s in aux.items()}
    inputs |= {"activation": code, "time_major": time_major, "merge_outputs": "merged" in what}
    return Layer(name, operation, label, inputs, sequence(step))


def svdf_formula(given: Given) -> dict[str, Array]:
    x, rank = given["x"], given["rank"]
    filters, slots = given["time"].shape
    state, output = np.zeros_like(given["state"]), np.zeros((len(x), filters // rank), x.dtype)
    for b, f in np.ndindex(len(x), filters):
        start = f * slots
        memory = [*given["state"][b, start : start + slots - 1], x[b] @ given["feature"][f]]
        output[b, f // rank] += sum(m * w for m, w in zip(memory, given["time"][f], strict=True))
        state[b, start : start + slots - 1] = memory[1:]
    bias = given["bias"] if present(given["bias"]) else 0
    return {"state": state, "output": activation(output + bias, given["activation"])}


def svdf(label: str, what: str, units: int = 5, slots: int = 4) -> Layer:
    """Returns an SVDF layer. As in Android's cases, its state has one slot more than specified."""
    name, random = begin("SVDF", label, what)
    code, bound = activation_in(what)
    rank = int(what.removeprefix("rank")[0])
    state = random(BATCH, units * rank, slots, bound=bound)
    state[..., -1] = 0  # As the step before leaves it.
    inputs = {
        "x": random(BATCH, INPUT_SIZE, bound=bound),
        "feature": random(units * rank, INPUT_SIZE),
        "time": random(units * rank, slots),
        "bias": Omitted(1) if "no_bias" in what else random(units),
        "state": state.reshape(BATCH, -1),
        "rank": rank,
        "activation": code,
    }
    return Layer(name, "SVDF", label, inputs, svdf_formula)


SETUPS: Setups = {
    rnn: {
        "float32": ("linear", "relu_fed", "relu1", "relu6"),
        "relaxed": ("relu",),
        "float16": ("linear", "relu1_fed"),
    },
    unidirectional: {
        "float32": ("time_major", "batch_major_relu_fed", "time_major_relu6"),
        "relaxed": ("batch_major_relu1",),
        "float16": ("time_major_relu1_fed", "batch_major"),
    },
    bidirectional: {
        "float32": (
            "time_major",
            "batch_major_relu6_fed",
            "batch_major_merged_relu1",
            "batch_major_cross_linked_relu",
            "time_major_merged_cross_linked_fed",
        ),
        "relaxed": ("time_major_merged_relu",),
        "float16": ("batch_major_cross_linked_relu1", "time_major_merged_fed"),
    },
    svdf: {
        "float32": ("rank1", "rank1_no_bias_relu", "rank2_no_bias_relu1_fed", "rank3_relu6"),
        "relaxed": ("rank2",),
        "float16": ("rank1_no_bias", "rank2_relu_fed"),
    },
}


def layers() -> Iterator[Layer]:
    return layers_of(SETUPS)


def cases() -> Iterator[Case]:
    yield from cases_of(layers())
    yield rnn("float32", "wrong_bias_size").illegal(bias=np.ones(8))
    yield unidirectional("float32", "time_major_is_2").illegal(time_major=2)
