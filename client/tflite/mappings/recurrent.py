"""Recurrent layers, IF and WHILE.

A layer's state is a variable tensor, which becomes a constant of zeros. An IF or a WHILE runs on
the device with all of its subgraphs, or not at all.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from nnhal.client.builder import Value
from nnhal.client.builder.arguments import all_params
from nnhal.client.delegate.fallback import Cause, require
from nnhal.client.tflite.graph import Tensor
from nnhal.client.tflite.mappings.source_op import Mapper, SourceOp
from nnhal.common.model.enums import OperandType
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import describe_shape
from nnhal.common.operations.definitions import DEFINITIONS

_TANH = 4
_BASIC_KERNEL = 1
_MOST_UNROLLED = 256
_GATES = ("input", "forget", "cell", "output")
_BASIC_GATES = ("input", "cell", "forget", "output")


def _layer(s: SourceOp, **options: Any) -> Sequence[Value]:
    """Maps to the HAL operation of the same name, whose tensors are in the same order."""
    kind = s.tensor(0).dtype
    require(kind.kind == "f", Cause.TYPE, f"the HAL's {s.name} has no {kind} form")
    s.require_not_hybrid(0, *range(s.count))
    params = all_params(DEFINITIONS[OperationType[s.name]]).values()
    names = [param.name for param in params if param.is_tensor]
    require(s.count <= len(names), Cause.OPTION, f"it has {s.count} inputs")
    tensors: dict[str, Any] = {name: s.value(at) for at, name in enumerate(names) if s.has(at)}
    results = s.hal.operation(s.name, **tensors, activation=s.activation(last=_TANH), **options)
    return [results] if isinstance(results, Value) else list(results)


def _clips(s: SourceOp) -> dict[str, float]:
    return {"cell_clip": float(s.option("cellClip")), "proj_clip": float(s.option("projClip"))}


def _both_ways(s: SourceOp) -> dict[str, object]:
    time_major, merged = bool(s.option("timeMajor")), bool(s.option("mergeOutputs"))
    return {"time_major": time_major, "merge_outputs": merged, "out": s.sized_outs()}


def lstm(s: SourceOp) -> Sequence[Value | None]:
    if s.option("kernelType") == _BASIC_KERNEL:
        return _basic_lstm(s)
    if s.tensor(0).dtype == np.int8:
        return list(_integer_steps(s, [s.value(0)]))
    return [_layer(s, **_clips(s))[-1]]


def _basic_lstm(s: SourceOp) -> Sequence[Value | None]:
    """Maps the basic kernel, which has all gates in one matrix, and two outputs of scratch."""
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


def _integer_steps(s: SourceOp, steps: Iterable[Value]) -> Iterator[Value]:
    """Adds a QUANTIZED_LSTM for each of `steps`, passing on the state, and yields its output."""
    needs = OperationType.QUANTIZED_LSTM.since
    inner = s.intermediates()
    plain = len(inner) == len(_GATES) + 1 and inner[-1].is_quantized
    require(plain, Cause.TYPE, "the HAL's QUANTIZED_LSTM has only int8 with 16-bit gates")
    require(s.activation(last=_TANH) == _TANH, Cause.OPTION, "QUANTIZED_LSTM has only tanh")
    require(s.version >= needs, Cause.VERSION, f"QUANTIZED_LSTM needs HAL {needs}")
    params = all_params(DEFINITIONS[OperationType.QUANTIZED_LSTM]).values()
    tensors = [param for param in params if param.is_tensor]
    require(s.count <= len(tensors), Cause.OPTION, f"it has {s.count} inputs")
    given: dict[str, Any] = _clips(s)
    for at, param in enumerate(tensors):
        if not at or not s.has(at):
            continue
        if param.type is OperandType.TENSOR_QUANT8_SYMM:
            weights = s.tensor(at)
            symmetric = weights.dtype == np.int8 and weights.zero_points == (0,)
            require(symmetric, Cause.TYPE, f"input {at} must be int8 with one zero point, of 0")
            data = s.constant(at, "quantized weights")
            given[param.name] = s.hal.constant(data, param.type, scale=weights.scales[0])
        else:
            given[param.name] = s.value(at)
    if "forget_layer_norm_weights" in given:  # Without them LiteRT uses 2^-12, the HAL's default.
        for gate, tensor in zip(_GATES, inner, strict=False):
            given[f"{gate}_intermediate_scale"] = tensor.quantization[0]
    given["hidden_scale"], given["hidden_zero_point"] = inner[-1].quantization
    for x in steps:
        given["output_state"], given["cell_state"], output = s.hal.quantized_lstm(x, **given)
        yield output


def _integer_sequence(s: SourceOp) -> Value:
    """The HAL has the integer LSTM only as a single step, so the sequence is unrolled."""
    axis, shape = int(not s.option("timeMajor")), s.shape(0, rank=3)
    count, batch = shape[axis], shape[1 - axis]
    fault = f"it has {count} steps, and at most {_MOST_UNROLLED} are unrolled"
    require(count <= _MOST_UNROLLED, Cause.SHAPE, fault)

    def steps() -> Iterator[Value]:
        for part in s.hal.split(s.value(0), axis, count):
            yield s.shaped(part, (batch, shape[2]))

    outputs = list(_integer_steps(s, steps()))
    return s.shaped(s.hal.concatenation(outputs, axis))


def sequence_lstm(s: SourceOp) -> Sequence[Value]:
    diagonal = s.option("diagonalRecurrentTensors")
    require(not diagonal, Cause.OPTION, "the HAL has no diagonal recurrent weights")
    if s.tensor(0).dtype == np.int8:
        return [_integer_sequence(s)]
    return _layer(s, time_major=bool(s.option("timeMajor")), out=s.sized_outs(), **_clips(s))


def bidirectional_lstm(s: SourceOp) -> Sequence[Value]:
    merged_batches = s.option("mergeOutputs") and not s.option("timeMajor") and s.shape(0)[0] > 1
    fault = "with merged outputs and batches first, LiteRT reads other state than the HAL does"
    require(not merged_batches, Cause.OPTION, fault)
    return _layer(s, **_both_ways(s), **_clips(s))


def _require_shapes(given: Sequence[Tensor], wanted: Sequence[Tensor], who: str) -> None:
    """LiteRT lets a shape vary with the branch or the iteration, and the HAL does not."""
    found, fixed = (", ".join(describe_shape(t.shape) for t in side) for side in (given, wanted))
    require(found == fixed, Cause.SHAPE, f"{who} gives {found}, but the HAL needs {fixed}")


def if_(s: SourceOp) -> Sequence[Value]:
    branches = s.called()
    for name, branch in zip(("then", "else"), branches, strict=True):
        _require_shapes(branch.outputs, s.outputs, f"its {name} branch")
    condition, *x = s.values()
    then_model, else_model = map(s.subgraph, branches)
    return s.hal.if_(condition, then_model, else_model, x)


def while_(s: SourceOp) -> Sequence[Value]:
    condition, body = s.called()
    models = s.subgraph(condition), s.subgraph(body)
    _require_shapes(body.outputs, body.inputs, "its body")
    _require_shapes(body.outputs, s.outputs, "its body")
    return s.hal.while_(*models, s.values())


MAPPINGS: dict[str, Mapper] = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": bidirectional_lstm,
    "BIDIRECTIONAL_SEQUENCE_RNN": lambda s: _layer(s, **_both_ways(s)),
    "IF": if_,
    "WHILE": while_,
    "LSTM": lstm,
    "RNN": lambda s: _layer(s)[-1:],
    "SVDF": lambda s: _layer(s, rank=s.option("rank"))[-1:],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": sequence_lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": lambda s: _layer(s, time_major=int(s.option("timeMajor"))),
}
