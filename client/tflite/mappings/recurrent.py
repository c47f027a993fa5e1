"""Recurrent layers. Their state is a variable tensor, which becomes a constant of zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnhal.client.builder import Value
from nnhal.client.builder.arguments import all_params
from nnhal.client.tflite.fallback import Cause, require
from nnhal.client.tflite.site import Mapper, Site
from nnhal.common.operation_type import OperationType
from nnhal.common.operations import DEFINITIONS

_TANH = 4
_BASIC_KERNEL = 1
_BASIC_GATES = ("input", "cell", "forget", "output")


def _layer(s: Site, **options: Any) -> Any:
    """The HAL operation of the same name, which has its tensors in the same order."""
    kind = s.tensor(0).dtype
    require(kind.kind == "f", Cause.TYPE, f"the HAL's {s.name} has no {kind} form")
    s.require_not_hybrid(0, *range(s.count))
    params = all_params(DEFINITIONS[OperationType[s.name]]).values()
    names = [param.name for param in params if param.is_tensor]
    require(s.count <= len(names), Cause.OPTION, f"it has {s.count} inputs")
    tensors: dict[str, Any] = {name: s.value(at) for at, name in enumerate(names) if s.has(at)}
    return s.hal.operation(s.name, **tensors, activation=s.activation(last=_TANH), **options)


def _clips(s: Site) -> dict[str, float]:
    return {"cell_clip": float(s.option("cellClip")), "proj_clip": float(s.option("projClip"))}


def _both_ways(s: Site) -> dict[str, Any]:
    return {
        "time_major": bool(s.option("timeMajor")),
        "merge_outputs": bool(s.option("mergeOutputs")),
        "out": s.sized_outs(),
    }


def rnn(s: Site) -> Sequence[Value]:
    return [_layer(s)[-1]]


def svdf(s: Site) -> Sequence[Value]:
    return [_layer(s, rank=s.option("rank"))[-1]]


def lstm(s: Site) -> Sequence[Value | None]:
    if s.option("kernelType") == _BASIC_KERNEL:
        return _basic_lstm(s)
    return [_layer(s, **_clips(s))[-1]]


def _basic_lstm(s: Site) -> Sequence[Value | None]:
    """One matrix holds all the gates. Its last two outputs are scratch space."""
    quantized = s.tensor(0).is_quantized
    s.require_not_hybrid(0, 1, 2)
    weights, biases = np.split(s.constant(2, "weights"), 4), np.split(s.constant(3, "bias"), 4)
    # The HAL's quantized form joins its two matrices in the opposite order to its two inputs.
    sources = ("recurrent", "input") if quantized else ("input", "recurrent")
    first_columns = s.shape(1 if quantized else 0, rank=2)[1]
    given: dict[str, Any] = {"output_state": s.value(1), "cell_state": s.value(4)}
    for gate, rows, bias in zip(_BASIC_GATES, weights, biases, strict=True):
        given[f"{gate}_gate_bias"] = bias
        for source, part in zip(sources, np.hsplit(rows, [first_columns]), strict=True):
            given[f"{source}_to_{gate}_weights"] = s.like(2, part)
    name = "QUANTIZED_16BIT_LSTM" if quantized else "LSTM"
    *_, cell_state, output = s.hal.operation(name, s.value(0), **given)
    return output, cell_state, None, None


def sequence_rnn(s: Site) -> Any:
    return _layer(s, time_major=int(s.option("timeMajor")))


def sequence_lstm(s: Site) -> Any:
    diagonal = s.option("diagonalRecurrentTensors")
    require(not diagonal, Cause.OPTION, "the HAL has no diagonal recurrent weights")
    return _layer(s, time_major=bool(s.option("timeMajor")), out=s.sized_outs(), **_clips(s))


def bidirectional_rnn(s: Site) -> Any:
    return _layer(s, **_both_ways(s))


def bidirectional_lstm(s: Site) -> Any:
    merged_batches = s.option("mergeOutputs") and not s.option("timeMajor") and s.shape(0)[0] > 1
    fault = "with merged outputs and batches first, LiteRT reads other state than the HAL does"
    require(not merged_batches, Cause.OPTION, fault)
    return _layer(s, **_both_ways(s), **_clips(s))


MAPPINGS: dict[str, Mapper] = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": bidirectional_lstm,
    "BIDIRECTIONAL_SEQUENCE_RNN": bidirectional_rnn,
    "LSTM": lstm,
    "RNN": rnn,
    "SVDF": svdf,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": sequence_lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": sequence_rnn,
}
