"""Conversion between wire messages and canonical types. Later versions subclass the codec."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

from nnhal.common.model.budget import stoppable
from nnhal.common.model.capabilities import Capabilities, PerformanceInfo
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.errors import InvalidArgument, InvalidModel
from nnhal.common.model.graph import (
    AnyOperandType,
    AnyOperationType,
    Buffer,
    Model,
    Operand,
    Operation,
)
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.request import DataLocation, RequestArgument
from nnhal.hal_v1_0.stubs import types_pb2

# A protobuf message. Versions have distinct classes with the same fields, so one type cannot do.
Wire: TypeAlias = Any
_E = TypeVar("_E", bound=IntEnum)
_Type = TypeVar("_Type", OperandType, OperationType)
_POOL_ALIGNMENT = 64
_LIFETIMES = frozenset(types_pb2.OperandLifeTime.values())
_LIFETIME_OF = {int(lifetime): lifetime for lifetime in OperandLifeTime}  # Quicker than a call.


class Stores(NamedTuple):
    """The bytes of a model's constants: those for operandValues, and those for its pool."""

    copied: bytearray
    pooled: bytearray


def read_enum(enum: type[_E], value: int, place: str) -> _E:
    """Raises InvalidArgument for the unknown values that proto3 lets through."""
    try:
        return enum(value)
    except ValueError:
        raise InvalidArgument(f"{place} is {value}, which is no {enum.__name__}") from None


class Codec:
    """Converts models and capabilities for HAL 1.0."""

    version: ClassVar[Version] = Version.V1_0
    messages: ClassVar[Any] = types_pb2
    # Whether an operand's message has numberOfConsumers.
    counts_consumers: ClassVar[bool] = True

    def graphs(self, wire: Wire) -> Sequence[Wire]:
        """Returns the messages that hold a model's operands and operations, the main one first."""
        return [wire]

    def flat(self, wire: Wire) -> Wire:
        """Returns a model message with its main graph's fields on top, to read or to set."""
        return wire

    def read_model(self, wire: Wire, pools: Sequence[Buffer]) -> Model:
        """Checks what only the wire form has: enum values, locations and consumer counts."""
        names = self._read_extension_names(wire)
        return self._read_graph(self.graphs(wire)[0], wire.operand_values, pools, names)

    def write_model(self, model: Model) -> tuple[Wire, list[Buffer]]:
        """Returns a model's message and, apart, its pools. The version is not checked."""
        wire, stores = self.messages.Model(), Stores(bytearray(), bytearray())
        prefixes = self._write_extension_names(model, wire)
        for graph, message in self._graphs_to_write(model, wire):
            self._write_graph(graph, message, prefixes, stores)
        wire.operand_values = bytes(stores.copied)
        return wire, [stores.pooled] if stores.pooled else []

    def read_capabilities(self, wire: Wire) -> Capabilities:
        by_type = (
            (OperandType.TENSOR_FLOAT32, read_performance(wire.float32_performance)),
            (OperandType.TENSOR_QUANT8_ASYMM, read_performance(wire.quantized8_performance)),
        )
        return Capabilities.of_types(by_type)

    def write_capabilities(self, capabilities: Capabilities) -> Wire:
        float32 = capabilities.of(OperandType.TENSOR_FLOAT32)
        quantized8 = capabilities.of(OperandType.TENSOR_QUANT8_ASYMM)
        return self.messages.Capabilities(
            float32_performance=write_performance(float32),
            quantized8_performance=write_performance(quantized8),
        )

    def _read_graph(
        self, wire: Wire, values: bytes, pools: Sequence[Buffer], names: Mapping[int, str]
    ) -> Model:
        operands = tuple(
            Operand(
                kind,
                tuple(operand.dimensions[:]),  # A slice is quicker than the field's iterator.
                value=self._read_value(f"operand {index}", operand, values, pools),
                lifetime=_LIFETIME_OF[operand.lifetime],
                scale=operand.scale,
                zero_point=operand.zero_point,
                **self._read_extra_params(operand),
            )
            for index, operand, kind in self._typed(wire.operands, OperandType, "operand", names)
        )
        operations = tuple(
            Operation(kind, tuple(each.inputs[:]), tuple(each.outputs[:]))
            for _, each, kind in self._typed(wire.operations, OperationType, "operation", names)
        )
        consumers = _consumers(operations)
        # A stray index also upsets a count, and validation explains it better.
        if self.counts_consumers and max(consumers, default=0) < len(operands):
            for index, operand in enumerate(stoppable(wire.operands)):
                if operand.number_of_consumers != consumers[index]:
                    raise InvalidModel(
                        f"operand {index} has numberOfConsumers {operand.number_of_consumers}, "
                        f"but operations read it {consumers[index]} times"
                    )
        return Model(operands, operations, tuple(wire.input_indexes), tuple(wire.output_indexes))

    def _typed(
        self, messages: Sequence[Wire], enum: type[_Type], noun: str, names: Mapping[int, str]
    ) -> Iterator[tuple[int, Wire, Any]]:
        """Yields each operand or operation with its index and its type, which is checked once."""
        kinds: dict[int, Any] = {}
        for index, message in enumerate(stoppable(messages)):
            if (value := message.type) not in kinds:
                kinds[value] = self._read_type(enum, value, f"{noun} {index}", names)
            yield index, message, kinds[value]

    def _write_graph(
        self, graph: Model, wire: Wire, prefixes: Mapping[str, int], stores: Stores
    ) -> None:
        wire.input_indexes.extend(graph.input_indexes)
        wire.output_indexes.extend(graph.output_indexes)
        consumers = _consumers(graph.operations)
        for index, operand in enumerate(graph.operands):
            message = wire.operands.add(
                type=self._write_type(operand.type, prefixes),
                dimensions=operand.dimensions,
                scale=operand.scale,
                zero_point=operand.zero_point,
                lifetime=operand.lifetime,
            )
            if self.counts_consumers:
                message.number_of_consumers = consumers[index]
            self._write_extra_params(operand, message)
            self._write_value(operand, message, stores)
        for operation in graph.operations:
            kind = self._write_type(operation.type, prefixes)
            wire.operations.add(type=kind, inputs=operation.inputs, outputs=operation.outputs)

    def _graphs_to_write(self, model: Model, wire: Wire) -> Iterator[tuple[Model, Wire]]:
        yield model, wire

    def _read_value(
        self, place: str, wire: Wire, values: bytes, pools: Sequence[Buffer]
    ) -> bytes | None:
        """Checks an operand's lifetime and location, and gives a constant's bytes."""
        if (code := wire.lifetime) not in _LIFETIMES:
            raise InvalidModel(f"{place}: lifetime {code} is no OperandLifeTime")
        lifetime, location = _LIFETIME_OF[code], _read_location(wire.location)
        if lifetime is OperandLifeTime.CONSTANT_COPY:
            if location.pool_index or location.offset + location.length > len(values):
                raise InvalidModel(
                    f"{place} is CONSTANT_COPY at {location}; it must have pool_index 0 and lie "
                    f"within the {len(values)} bytes of operandValues"
                )
            return values[location.offset : location.offset + location.length]
        if lifetime is OperandLifeTime.CONSTANT_REFERENCE:
            if fault := location.fault(pools):
                raise InvalidModel(f"{place} {fault}")
            pool = memoryview(pools[location.pool_index])
            return bytes(pool[location.offset : location.offset + location.length])
        if any(location):
            raise InvalidModel(f"{place} is {lifetime.name}, so its location must be all 0")
        return None

    def _write_value(self, operand: Operand, wire: Wire, stores: Stores) -> None:
        if operand.value is not None:
            is_pooled = operand.lifetime is OperandLifeTime.CONSTANT_REFERENCE
            store = stores.pooled if is_pooled else stores.copied
            store.extend(bytes(-len(store) % (_POOL_ALIGNMENT if is_pooled else 4)))
            location = wire.location
            location.offset, location.length = len(store), len(operand.value)
            store.extend(operand.value)

    def _read_type(
        self, enum: type[_Type], value: int, place: str, names: Mapping[int, str]
    ) -> Any:
        try:
            kind = enum(value)
        except ValueError:
            raise InvalidModel(f"{place}: type {value} is no {enum.__name__}") from None
        if kind.since > self.version:
            raise InvalidModel(
                f"{place}: type {value} ({kind.name}) needs HAL {kind.since}, "
                f"but the model was sent as HAL {self.version}"
            )
        return kind

    # What follows is for later versions to fill in.

    def _write_type(
        self, kind: AnyOperandType | AnyOperationType, prefixes: Mapping[str, int]
    ) -> int:
        if not isinstance(kind, int):
            raise InvalidModel(f"HAL {self.version} cannot carry the extension type {kind.name}")
        return int(kind)

    def _read_extension_names(self, wire: Wire) -> Mapping[int, str]:
        return {}

    def _write_extension_names(self, model: Model, wire: Wire) -> Mapping[str, int]:
        return {}

    def _read_extra_params(self, wire: Wire) -> dict[str, Any]:
        return {}

    def _write_extra_params(self, operand: Operand, wire: Wire) -> None:
        return


def read_performance(wire: Wire) -> PerformanceInfo:
    return PerformanceInfo(wire.exec_time, wire.power_usage)


def write_performance(info: PerformanceInfo) -> Wire:
    return types_pb2.PerformanceInfo(exec_time=info.exec_time, power_usage=info.power_usage)


def read_arguments(wire: Sequence[Wire]) -> list[RequestArgument]:
    return [
        RequestArgument(each.has_no_value, _read_location(each.location), tuple(each.dimensions))
        for each in stoppable(wire)
    ]


def write_arguments(arguments: Sequence[RequestArgument]) -> list[Wire]:
    return [
        types_pb2.RequestArgument(
            has_no_value=argument.has_no_value,
            location=argument.location._asdict(),
            dimensions=argument.dimensions,
        )
        for argument in arguments
    ]


def _read_location(wire: Wire) -> DataLocation:
    return DataLocation(wire.pool_index, wire.offset, wire.length)


def _consumers(operations: Sequence[Operation]) -> Counter[int]:
    return Counter(chain.from_iterable(operation.inputs for operation in operations))
