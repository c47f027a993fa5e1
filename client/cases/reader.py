"""From the JSON form of a case to a Case."""

import math
import re
from dataclasses import replace
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from nnhal.client.cases.case import Case, Expected, Tolerance
from nnhal.client.cases.fields import Fields, brief
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.graph import (
    MAX_RANK,
    AnyOperandType,
    Array,
    ChannelQuant,
    ExtensionOperandType,
    ExtensionOperationType,
    Model,
    Operand,
    Operation,
)
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.quantization import as_float32
from nnhal.common.model.tensor import PartialShape, declared_shape, full_shape, merge_shapes
from nnhal.common.operations.extension import MAX_CODE
from nnhal.common.support.spelling import suggestion

_GRAPH = ("operands", "operations", "inputIndexes", "outputIndexes")
_CASE = (*_GRAPH, "name", "version", "referenced", "relaxed", "expectFailure")
_OPERAND = (
    *("type", "lifetime", "dimensions", "scale", "zeroPoint", "channelQuant", "extension"),
    *("data", "dataDimensions", "ignored", "tolerance", "margins"),
)
_NON_FINITE = re.compile(r"[-+]?(inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_E = TypeVar("_E", bound=Enum)


def read_case(value: object, source: str) -> Case:
    """Reads a case from JSON data. Raises FieldError. It does not validate the model."""
    fields = Fields(value, "", (*_CASE, "multinomialTolerance"))
    name = fields.get("name", str)
    if not name.strip():
        fields.fail("name", "is empty")
    model, operands = _graph(fields)
    model = replace(
        model,
        relaxed=fields.get("relaxed", bool, False),
        referenced=tuple(_graph(graph)[0] for graph in fields.children("referenced", _GRAPH, [])),
    )
    expect_failure = fields.get("expectFailure", bool, False)
    multinomial = fields.get("multinomialTolerance", float, None)
    if multinomial is not None and not 0 < multinomial < 1:
        fields.fail("multinomialTolerance", f"is {multinomial}, must be between 0 and 1")
    sampled = set() if multinomial is None else _sampled_outputs(model)
    if multinomial is not None and not sampled:
        fields.fail("multinomialTolerance", "is given, but RANDOM_MULTINOMIAL writes no output")
    return Case(
        name,
        _version(fields),
        model,
        tuple(_input(operands[i], model.operands[i]) for i in model.input_indexes),
        tuple(
            _output(operands[i], model.operands[i], expect_failure, i in sampled)
            for i in model.output_indexes
        ),
        expect_failure,
        multinomial,
        source,
    )


def _sampled_outputs(model: Model) -> set[int]:
    samplers = (o for o in model.operations if o.type is OperationType.RANDOM_MULTINOMIAL)
    return {index for sampler in samplers for index in sampler.outputs} & {*model.output_indexes}


def _version(fields: Fields) -> Version:
    value = fields.raw("version")
    # People leave the quotes off, and some tools then write 1.0 as 1.
    text = str(fields.get("version", float if type(value) in (int, float) else str))
    try:
        return Version.parse(text)
    except ValueError as error:
        fields.fail("version", str(error))


def _graph(fields: Fields) -> tuple[Model, list[Fields]]:
    operands = list(fields.children("operands", _OPERAND))

    def indexes(owner: Fields, key: str) -> tuple[int, ...]:
        values: tuple[int, ...] = owner.counts(key)
        for position, index in enumerate(values):
            if index >= len(operands):
                owner.fail(f"{key}[{position}]", f"is {index}; there are {len(operands)} operands")
        return values

    operations = tuple(
        Operation(
            ExtensionOperationType(*code)
            if (code := _extension_code(operation))
            else _member(operation, "type", OperationType),
            indexes(operation, "inputs"),
            indexes(operation, "outputs"),
        )
        for operation in fields.children("operations", ("type", "inputs", "outputs"))
    )
    inputs, outputs = indexes(fields, "inputIndexes"), indexes(fields, "outputIndexes")
    return Model(tuple(map(_operand, operands)), operations, inputs, outputs), operands


def _member(fields: Fields, key: str, enum: type[_E]) -> _E:
    name = fields.get(key, str)
    if name not in enum.__members__:
        meant = suggestion(name, enum.__members__)
        hint = f"; did you mean {meant}?" if meant else ""
        fields.fail(key, f"is {brief(name)}, which is no {enum.__name__}{hint}")
    return enum[name]


def _extension_code(fields: Fields) -> tuple[str, int] | None:
    match = re.fullmatch(r"([a-z0-9_.]+):([0-9]{1,5})", fields.get("type", str))
    return (match[1], int(match[2])) if match and int(match[2]) <= MAX_CODE else None


def _operand_type(fields: Fields) -> tuple[AnyOperandType, bytes | None]:
    if not (code := _extension_code(fields)):
        return _member(fields, "type", OperandType), None
    extension = fields.child("extension", ("isTensor", "byteSize", "params"))
    if extension is None:
        fields.fail("extension", "is missing; an extension type needs isTensor and byteSize")
    size, params = extension.get("byteSize", int), extension.get("params", str, None)
    if not 0 < size < 2**31:
        extension.fail("byteSize", f"is {size}, must be a positive 32-bit number")
    kind = ExtensionOperandType(*code, extension.get("isTensor", bool), size)
    try:
        return kind, None if params is None else bytes.fromhex(params)
    except ValueError:
        extension.fail("params", "must be bytes in hexadecimal")


def _channel_quant(fields: Fields) -> ChannelQuant | None:
    quant = fields.child("channelQuant", ("scales", "channelDim"))
    if quant is None:
        return None
    scales = tuple(map(as_float32, quant.items("scales", float)))
    return ChannelQuant(scales, quant.get("channelDim", int))


def _operand(fields: Fields) -> Operand:
    kind, params = _operand_type(fields)
    lifetime = _member(fields, "lifetime", OperandLifeTime)
    operand = Operand(
        kind,
        fields.counts("dimensions"),
        lifetime,
        as_float32(fields.get("scale", float, 0.0)),
        fields.get("zeroPoint", int, 0),
        _channel_quant(fields),
        params,
    )
    if lifetime.is_constant or lifetime is OperandLifeTime.SUBGRAPH:
        values = _values(fields, kind)
        _require_count(fields, values, operand.dimensions)
        return replace(operand, value=values.tobytes())
    return operand


def _input(fields: Fields, operand: Operand) -> Array | None:
    fields.get("data", list)  # Only an empty list means omitted; no list at all is an oversight.
    values = _values(fields, operand.type)
    if values.size == 0:
        return None
    shape = full_shape(_data_shape(fields, operand, values))
    if shape is None:
        fields.fail("dataDimensions", "is missing, and dimensions do not fix the input's shape")
    return values.reshape(shape)


def _output(fields: Fields, operand: Operand, expect_failure: bool, sampled: bool) -> Expected:
    ignored = fields.get("ignored", bool, False)
    unread = ignored or expect_failure or sampled
    values = _values(fields, operand.type)
    stated = fields.counts("dataDimensions", None)
    extents = operand.dimensions if stated is None else stated
    if not unread:
        fields.get("data", list)
    elif values.size == 0 and len(extents) <= MAX_RANK:
        unfixed = stated is None and full_shape(declared_shape(operand)) is None
        if unfixed and not expect_failure and fields.raw("data") is None:
            fields.fail("dataDimensions", "is missing, and nothing else fixes the output's shape")
        if math.prod(extents) * operand.type.dtype.itemsize >= 2**32:
            fields.fail("dimensions", "are too large for the HAL's 32-bit sizes")
        values = np.zeros(math.prod(extents), operand.type.dtype)
    shape = _data_shape(fields, operand, values)
    if (known := full_shape(shape)) is not None:
        values = values.reshape(known)
    return Expected(values, shape, ignored, _tolerance(fields), margins=_margins(fields, values))


def _margins(fields: Fields, values: Array) -> Array | None:
    if fields.raw("margins") is None:
        return None
    margins = _values(fields, OperandType.TENSOR_FLOAT32, "margins")
    if margins.size != values.size:
        fields.fail("margins", f"has {margins.size} values, but data has {values.size}")
    if (wrong := np.flatnonzero(~(margins >= 0))).size:
        fields.fail(f"margins[{wrong[0]}]", f"is {margins[wrong[0]]}, must be at least 0")
    return margins.reshape(values.shape)


def _tolerance(fields: Fields) -> Tolerance | None:
    names = ("atol", "rtol", "bias", "mse")
    given = fields.child("tolerance", names)
    if given is None:
        return None
    limits = {name: given.get(name, float) for name in names if given.raw(name) is not None}
    for name, limit in limits.items():
        if not 0 <= limit < math.inf:
            given.fail(name, f"is {limit}, must be finite and at least 0")
    return Tolerance(**limits)


def _data_shape(fields: Fields, operand: Operand, values: Array) -> PartialShape:
    """Returns the shape of `values`, as far as the operand's fields and their count fix it."""
    try:
        shape = merge_shapes(fields.counts("dataDimensions", None), declared_shape(operand))
    except ValueError as error:
        fields.fail("dataDimensions", f"contradict dimensions: {error}")
    if shape is None:
        if values.size == 0:
            fields.fail("data", "is empty, but no dimension is 0")
        return None
    if len(shape) > MAX_RANK:
        fields.fail("dimensions", f"have rank {len(shape)}; the limit is {MAX_RANK}")
    if math.prod(extent or 1 for extent in shape) >= 2**48:  # numpy refuses these even if empty.
        fields.fail("dimensions", "are too large for the HAL's 32-bit sizes")
    if values.size == 0 and None in shape:
        return tuple(extent or 0 for extent in shape)
    known = [extent for extent in shape if extent is not None]
    step = math.prod(known)
    if len(known) < len(shape) and step and values.size % step == 0:
        if len(known) + 1 < len(shape):
            return shape
        return tuple(values.size // step if e is None else e for e in shape)
    _require_count(fields, values, tuple(extent or 0 for extent in shape))
    return shape


def _require_count(fields: Fields, values: Array, shape: tuple[int, ...]) -> None:
    if values.size != math.prod(shape):
        fields.fail("data", f"has {values.size} values, which do not fill shape {list(shape)}")


def _values(fields: Fields, kind: AnyOperandType, key: str = "data") -> Array:
    """Reads `key` as a flat array of the operand's type. An extension type's data is bytes."""
    data: list[Any] = fields.get(key, list, [])
    dtype = np.dtype(np.uint8) if isinstance(kind, ExtensionOperandType) else kind.dtype
    if not set(map(type, data)) <= {int, float, bool}:
        data = [_number(fields, key, position, value) for position, value in enumerate(data)]
    try:
        numbers = np.array(data, np.float64)
    except OverflowError:
        fields.fail(key, f"has a number too large for {kind.name}")
    with np.errstate(all="ignore"):
        values = numbers.astype(dtype)
    if dtype.kind != "f" and (wrong := np.flatnonzero(values != numbers)).size:
        position = int(wrong[0])
        fields.fail(f"{key}[{position}]", f"is {data[position]}, which {kind.name} cannot hold")
    if values.nbytes % kind.dtype.itemsize:
        fields.fail(key, f"has {values.nbytes} bytes, not a multiple of byteSize")
    return values.view(kind.dtype)


def _number(fields: Fields, key: str, position: int, value: object) -> float:
    if isinstance(value, str) and _NON_FINITE.fullmatch(value):
        return float(value)
    if not isinstance(value, int | float):
        rule = f'a number, "inf", "-inf" or "nan" ({key} is flat)'
        fields.fail(f"{key}[{position}]", f"is {brief(value)}, must be {rule}")
    return value
