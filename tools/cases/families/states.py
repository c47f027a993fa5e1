"""The sequence operations with their final states as outputs, and with HAL 1.3's ways to link."""

from collections.abc import Iterator
from dataclasses import replace

from nnhal.client.cases import Case
from tools.cases.families import lstm, rnn
from tools.cases.families._recurrent import (
    Layer,
    Setups,
    begin,
    cases_of,
    layers_of,
    present,
    sequence,
)

CELLS = {"LSTM": (lstm.step, ("output_state", "cell_state")), "RNN": (rnn.step, ("state",))}
SETUPS: Setups = {
    lstm.unidirectional: {
        "float32": ("batch_major_peephole_projection", "time_major_cifg_fed"),
        "relaxed": ("time_major",),
        "float16": ("batch_major_projection",),
    },
    lstm.bidirectional: {
        "float32": ("time_major_projection", "merged_cross_narrow_fed", "parallel_narrow"),
        "relaxed": ("time_major_merged",),
        "float16": ("time_major_parallel", "batch_major_merged_projection"),
    },
    rnn.unidirectional: {
        "float32": ("batch_major_relu", "time_major_fed"),
        "relaxed": ("time_major_relu1",),
        "float16": ("batch_major_relu1",),
    },
    rnn.bidirectional: {
        "float32": ("time_major_relu", "merged_cross_narrow_fed", "parallel_narrow"),
        "relaxed": ("time_major_merged_relu1",),
        "float16": ("time_major_parallel_relu1", "batch_major_merged_relu1"),
    },
}


def with_states(layer: Layer) -> Layer:
    """Returns `layer` with its final states as outputs.

    In its name, `parallel` adds an auxiliary input without weights, and `narrow` a size of 2.
    """
    step, states = CELLS[layer.operation.rpartition("_")[2]]
    inputs, is_parallel = dict(layer.inputs), "parallel" in layer.name
    if is_parallel:
        inputs["aux_input"] = begin(layer.name, "aux", "input")[1](*inputs["x"].shape)
    if "narrow" in layer.name:
        readers = ("bw_input_to", "bw_weights") if is_parallel else ("fw_aux", "bw_aux")
        for name, value in inputs.items():
            if present(value) and name.startswith(("aux_input", *readers)):
                inputs[name] = value[..., :2]
    return replace(layer, inputs=inputs, formula=sequence(step, states, is_parallel))


def layers() -> Iterator[Layer]:
    return map(with_states, layers_of(SETUPS, "states_"))


def cases() -> Iterator[Case]:
    return cases_of(layers())
