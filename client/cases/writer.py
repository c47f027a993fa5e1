"""From a Case to its JSON form."""

import dataclasses
import math
from typing import Any

import numpy as np

from nnhal.client.cases.case import Case
from nnhal.common.model.graph import Array, ExtensionOperandType, Model, Operand, decode


def write_case(case: Case) -> dict[str, Any]:
    """Returns the JSON object that `read_case` turns back into `case`."""
    model = case.model
    result = {"name": case.name, "version": str(case.version), **_graph(model)}
    operands: Any = result["operands"]
    for index, values in zip(model.input_indexes, case.inputs, strict=True):
        operands[index]["data"] = [] if values is None else _data(values)
        if values is not None and values.shape != model.operands[index].dimensions:
            operands[index]["dataDimensions"] = list(values.shape)
    for index, expected in zip(model.output_indexes, case.outputs, strict=True):
        operand = operands[index]
        operand["data"] = _data(expected.values)
        if expected.values.shape == expected.shape != model.operands[index].dimensions:
            operand["dataDimensions"] = list(expected.values.shape)
        if expected.ignored:
            operand["ignored"] = True
        if expected.tolerance:
            limits = dataclasses.asdict(expected.tolerance)
            operand["tolerance"] = {k: v for k, v in limits.items() if math.isfinite(v)}
        if expected.margins is not None:
            operand["margins"] = _data(expected.margins)
    optional = {
        "referenced": [_graph(graph) for graph in model.referenced],
        "relaxed": model.relaxed,
        "expectFailure": case.expect_failure,
        "multinomialTolerance": case.multinomial_tolerance,
    }
    return result | {key: value for key, value in optional.items() if value}


def _graph(model: Model) -> dict[str, Any]:
    return {
        "operands": [_operand(operand) for operand in model.operands],
        "operations": [
            {"type": o.type.name, "inputs": list(o.inputs), "outputs": list(o.outputs)}
            for o in model.operations
        ],
        "inputIndexes": list(model.input_indexes),
        "outputIndexes": list(model.output_indexes),
    }


def _operand(operand: Operand) -> dict[str, Any]:
    kind = operand.type
    result: dict[str, Any] = {
        "type": kind.name,
        "dimensions": list(operand.dimensions),
        "lifetime": operand.lifetime.name,
    }
    if operand.scale or operand.zero_point:
        (scale,) = _data(np.array(operand.scale, np.float32))
        result |= {"scale": scale, "zeroPoint": operand.zero_point}
    if quant := operand.channel_quant:
        scales = _data(np.array(quant.scales, np.float32))
        result["channelQuant"] = {"scales": scales, "channelDim": quant.channel_dim}
    if isinstance(kind, ExtensionOperandType):
        result["extension"] = {"isTensor": kind.is_tensor, "byteSize": kind.byte_size}
        if operand.extension_params is not None:
            result["extension"]["params"] = operand.extension_params.hex()
    if operand.value is not None:
        result["data"] = _data(decode(operand.value, kind.dtype, (-1,)))
    return result


def _data(values: Array) -> list[float | str]:
    if values.dtype.kind == "V":
        return list(values.tobytes())
    if values.dtype.kind == "f":
        return _shortest(values.ravel())
    return list(values.ravel().tolist())


def _shortest(values: Array) -> list[float | str]:
    """Returns `values` with the fewest digits that read back the same in their own precision."""
    short = np.array([float(str(value)) for value in values])
    # The reader rounds twice, first to a double, which changes a very few numbers.
    exact = np.where(short.astype(values.dtype) == values, short, values)
    return [number if math.isfinite(number) else str(number) for number in exact.tolist()]
