"""Conversion for the AIDL HAL, whose fields are signed and whose locations have padding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from nnhal.common.model.budget import stoppable
from nnhal.common.model.capabilities import Capabilities
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.errors import InvalidArgument, InvalidModel
from nnhal.common.model.graph import MAX_OPERAND_BYTES, Buffer, Model
from nnhal.common.model.operation_type import OperationType
from nnhal.hal_aidl.stubs import types_pb2
from nnhal.hal_v1_0.convert import Wire
from nnhal.hal_v1_3 import convert as v1_3

# The value of a time or a memory identifier token that is not given.
OMITTED = -1
MAX_PREFIX = 0x7FFF
_OEM_CODES = (OperandType.OEM, OperandType.TENSOR_OEM_BYTE, OperationType.OEM_OPERATION)


def require_not_negative(place: str, name: str, values: Sequence[int]) -> None:
    """Raises InvalidArgument if the list `name` has a negative value."""
    if values and min(values) < 0:
        raise InvalidArgument(f"{place} has {min(values)} in {name}, which may not be negative")


def require_location(place: str, location: Wire) -> None:
    """Raises InvalidArgument unless each field of a DataLocation is a possible count of bytes."""
    for field, value in location.ListFields():
        if not 0 <= value <= MAX_OPERAND_BYTES:
            rule = "may not be negative" if value < 0 else f"must be at most {MAX_OPERAND_BYTES}"
            raise InvalidArgument(f"{place} has {field.json_name} {value}, which {rule}")


class Codec(v1_3.Codec):
    """Converts for version 1. `codec_of` gives the codec of any version."""

    version = Version.AIDL1
    messages: ClassVar[Any] = types_pb2
    counts_consumers = False

    def write_capabilities(self, capabilities: Capabilities) -> Wire:
        listed = [each for each in capabilities.operand_performance if each[0] not in _OEM_CODES]
        return super().write_capabilities(replace(capabilities, operand_performance=listed))

    def require_prefixes(self, wire: Wire) -> None:
        """Raises InvalidArgument unless a config's extensionNameToPrefix would do for a model."""
        self._read_extension_names(wire)

    def _read_graph(
        self, wire: Wire, values: bytes, pools: Sequence[Buffer], names: Mapping[int, str]
    ) -> Model:
        try:
            _require_signs(wire)
        except InvalidArgument as error:
            raise InvalidModel(str(error)) from None
        return super()._read_graph(wire, values, pools, names)

    def _read_type(self, enum: Any, value: int, place: str, names: Mapping[int, str]) -> Any:
        if value < 0 or value in _OEM_CODES:
            raise InvalidModel(f"{place}: type {value} is no {enum.__name__} of the AIDL HAL")
        return super()._read_type(enum, value, place, names)

    def _read_extension_names(self, wire: Wire) -> Mapping[int, str]:
        for index, entry in enumerate(wire.extension_name_to_prefix):
            if not 1 <= entry.prefix <= MAX_PREFIX:
                raise InvalidModel(
                    f"extensionNameToPrefix[{index}]: prefix {entry.prefix} "
                    f"must be from 1 to {MAX_PREFIX}"
                )
        return super()._read_extension_names(wire)


def codec_of(version: Version) -> Codec:
    codec: Codec = type("Codec", (Codec,), {"version": version})()
    return codec


def _require_signs(graph: Wire) -> None:
    require_not_negative("the graph", "inputIndexes", graph.input_indexes)
    require_not_negative("the graph", "outputIndexes", graph.output_indexes)
    for index, operation in enumerate(stoppable(graph.operations)):
        require_not_negative(f"operation {index}", "inputs", operation.inputs)
        require_not_negative(f"operation {index}", "outputs", operation.outputs)
    for index, operand in enumerate(stoppable(graph.operands)):
        place = f"operand {index}"
        require_not_negative(place, "dimensions", operand.dimensions)
        if operand.HasField("channel_quant"):
            require_not_negative(place, "channelDim", [operand.channel_quant.channel_dim])
        if operand.HasField("location"):
            require_location(place, operand.location)
            if padding := operand.location.padding:
                raise InvalidArgument(f"{place} has padding {padding}; in a model it must be 0")
