"""From the bytes of a .tflite file to a model, with every index checked."""

import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import SupportsInt

import numpy as np

from nnhal.client.tflite.graph import Operator, Table, Tensor, TfliteModel
from nnhal.common.flatbuffer import schema
from nnhal.common.flatbuffer.names import (
    DTYPES,
    IDENTIFIER,
    enum_names,
    operation_name,
    options_table,
)
from nnhal.common.model.graph import MAX_OPERAND_BYTES, Array, decode
from nnhal.common.support.errors import BadFile

_SCHEMA_VERSION = 3
# How the files begin that a download often gives in place of a model.
_OTHER_FILES = {
    (b"<!", b"<html"): "it is a web page; download the raw file",
    (b"PK\x03\x04", b"\0\0PK", b"\x1f\x8b"): "it is an archive; unpack the model first",
}


class _Damaged(Exception):
    pass


def read_model(content: bytes, name: str) -> TfliteModel:
    """Reads the main subgraph, with the shapes that the file declares. Raises BadFile."""
    if content[4:8] != IDENTIFIER:
        start = content[:64].lstrip() or content[:1]
        known = (fact for mark, fact in _OTHER_FILES.items() if start.startswith(mark))
        fact = next(known, "it lacks the identifier TFL3") if content else "the file is empty"
        raise BadFile(f"{name}: not a TFLite model: {fact}")
    try:
        return _graph(_checked_file(content), 0, content, name)
    except _Damaged as error:
        raise BadFile(f"{name}: truncated or damaged TFLite model: {error}") from None


def read_subgraph(caller: TfliteModel, number: int) -> TfliteModel:
    """Reads another subgraph of the caller's file. Raises BadFile."""
    try:
        graph = _graph(caller.file, number, caller.content, caller.name)
    except _Damaged as error:
        raise BadFile(f"{caller.name}: {error}") from None
    return replace(
        graph, litert_timeout=caller.litert_timeout, called=caller.called, relaxed=caller.relaxed
    )


def integers(vector: Iterable[SupportsInt] | None) -> tuple[int, ...]:
    """Converts a vector of the file, which is None if it was left out."""
    return () if vector is None else tuple(map(int, vector))


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise _Damaged(fault)


def _checked_file(content: bytes) -> Table:
    unpack = schema().ModelT.InitFromPackedBuf
    try:
        file = unpack(content, 0)
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):
        raise _Damaged("a table or a buffer lies outside the file") from None
    _require(file.version == _SCHEMA_VERSION, f"its schema version is {file.version}, must be 3")
    _require(file.subgraphs, "it has no subgraph")
    file.buffers = file.buffers or [schema().BufferT()]
    _inline_appended_data(file, content)
    for graph in file.subgraphs:
        _check_indexes(file, graph)
    return file


def _graph(file: Table, number: int, content: bytes, name: str) -> TfliteModel:
    graph = file.subgraphs[number]
    tensors = [_tensor(file, *entry) for entry in enumerate(graph.tensors or ())]
    operators = [_operator(file, *entry) for entry in enumerate(graph.operators or ())]
    # Some writers list constants among the inputs.
    inputs = tuple(dict.fromkeys(i for i in integers(graph.inputs) if not tensors[i].is_constant))
    for index in inputs:
        tensors[index] = replace(tensors[index], is_variable=False)
    written = {*inputs, *(index for op in operators for index in op.outputs)}
    outputs = integers(graph.outputs)
    needed = {*outputs, *(index for op in operators if op.name != "CUSTOM" for index in op.reads)}
    for tensor in (each for each in tensors if each.index not in written):
        if not tensor.size and not tensor.is_opaque:
            tensors[tensor.index] = tensor.holding(np.zeros(tensor.shape or (), tensor.dtype))
        elif not (tensor.is_constant or tensor.is_variable or tensor.index in needed):
            # A compiler for an NPU, as Vela for Ethos-U, gives its operation memory to work in.
            scratch = replace(tensor, is_constant=True, unreadable="is scratch memory")
            tensors[tensor.index] = scratch
    _check_order(tensors, operators, inputs, outputs)
    return TfliteModel(name, tensors, operators, inputs, outputs, content, file, number=number)


def _inline_appended_data(file: Table, content: bytes) -> None:
    """Large models keep their buffers after the flatbuffer, at offsets from the file's start."""

    def appended(offset: int, size: int) -> Array:
        _require(offset + size <= len(content), "a buffer lies outside the file")
        return np.frombuffer(content, np.uint8, size, offset)

    for buffer in file.buffers:
        if buffer.offset > 1:
            buffer.data = appended(buffer.offset, buffer.size)
    for op in (op for graph in file.subgraphs for op in graph.operators or ()):
        if op.largeCustomOptionsOffset > 1:
            op.customOptions = appended(op.largeCustomOptionsOffset, op.largeCustomOptionsSize)
            op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0


def _check_indexes(file: Table, graph: Table) -> None:
    count = len(graph.tensors or ())
    used = [*integers(graph.inputs), *integers(graph.outputs)]
    for number, op in enumerate(graph.operators or ()):
        known = op.opcodeIndex < len(file.operatorCodes or ())
        _require(known, f"operation {number} has no operator code")
        used += [i for i in integers(op.inputs) if i != -1]
        used += [*integers(op.outputs), *integers(op.intermediates)]
    for index in used:
        _require(0 <= index < count, f"tensor {index} is used, but there are {count} tensors")
    for index, tensor in enumerate(graph.tensors or ()):
        _require(tensor.buffer < len(file.buffers), f"tensor {index} has no buffer {tensor.buffer}")


def _check_order(
    tensors: Sequence[Tensor],
    operators: Sequence[Operator],
    inputs: Sequence[int],
    outputs: Sequence[int],
) -> None:
    ready = {*inputs, *(t.index for t in tensors if t.is_constant or t.is_variable)}
    for op in operators:
        for index in op.reads:
            _require(index in ready, f"{op} reads tensor {index}, which nothing earlier writes")
        for index in op.outputs:
            _require(index not in ready, f"{op} writes tensor {index}, which has a value already")
            ready.add(index)
    _require(outputs, "it has no output")
    for index in outputs:
        _require(index in ready, f"tensor {index} is an output, but nothing writes it")


def _tensor(file: Table, index: int, table: Table) -> Tensor:
    shape = integers(table.shape)
    plausible = min(shape, default=0) >= 0 and math.prod(e or 1 for e in shape) <= MAX_OPERAND_BYTES
    _require(plausible and len(shape) <= 32, f"tensor {index} has shape {list(shape[:33])}")
    quantization = table.quantization or schema().QuantizationParametersT()
    scales = () if quantization.scale is None else tuple(map(float, quantization.scale))
    stored = file.buffers[table.buffer].data if table.buffer else None
    external = getattr(table, "externalBuffer", 0)
    type_name = enum_names("TensorType").get(table.type, f"type {table.type}")
    tensor = Tensor(
        index,
        _text(table.name),
        DTYPES.get(type_name, np.dtype("V")),
        shape,
        scales,
        integers(quantization.zeroPoint) or (0,) * len(scales),
        is_constant=bool(external) or (stored is not None and len(stored) > 0),
        is_variable=table.isVariable,
        type_name=type_name,
        signature=integers(table.shapeSignature),
        channel_axis=quantization.quantizedDimension,
        table=table,
    )
    special = {
        "is sparse": table.sparsity,
        "is stored outside the file": external,
        "has blockwise or custom quantization": quantization.detailsType,
        f"is {tensor.type_name}": tensor.is_opaque or tensor.dtype.kind == "S",
    }
    if unreadable := next((what for what, applies in special.items() if applies), None):
        return replace(tensor, unreadable=unreadable)
    if stored is None or not tensor.is_constant:
        return tensor
    fault = f"tensor {index} has {len(stored)} bytes, but its shape needs {tensor.nbytes}"
    _require(len(stored) >= tensor.nbytes, fault)
    return tensor.holding(decode(stored[: tensor.nbytes].data, tensor.dtype, shape))


def _operator(file: Table, index: int, table: Table) -> Operator:
    code = file.operatorCodes[table.opcodeIndex]
    name = operation_name(code)
    # LiteRT ignores a table of the wrong kind.
    own = enum_names("BuiltinOptions").get(table.builtinOptionsType) == options_table(name)
    options = vars(table.builtinOptions) if own and table.builtinOptions else {}
    inputs, outputs = integers(table.inputs), integers(table.outputs)
    return Operator(index, name, inputs, outputs, options, _text(code.customCode), table)
