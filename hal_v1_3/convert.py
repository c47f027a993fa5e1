"""Conversion for HAL 1.3, whose models have subgraphs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from nnhal.common.model.capabilities import WORST_PERFORMANCE, Capabilities
from nnhal.common.model.enums import OperandLifeTime, OperandType, Version
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import Buffer, Model, Operand
from nnhal.hal_v1_0.convert import Stores, Wire, read_performance, write_performance
from nnhal.hal_v1_2 import convert as v1_2
from nnhal.hal_v1_3.stubs import types_pb2

_INDEX_BYTES = OperandType.SUBGRAPH.dtype.itemsize


class _Flat:
    """A view of a 1.3 model with its main graph's fields on top, as older versions have them."""

    def __init__(self, wire: Wire) -> None:
        vars(self)["_wire"] = wire

    def _holder(self, name: str) -> Wire:
        return (
            self._wire.main if name in types_pb2.Subgraph.DESCRIPTOR.fields_by_name else self._wire
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._holder(name), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._holder(name), name, value)


class Codec(v1_2.Codec):
    version = Version.V1_3
    messages: ClassVar[Any] = types_pb2

    def graphs(self, wire: Wire) -> Sequence[Wire]:
        return [wire.main, *wire.referenced]

    def flat(self, wire: Wire) -> Wire:
        return _Flat(wire)

    def read_model(self, wire: Wire, pools: Sequence[Buffer]) -> Model:
        model = super().read_model(wire, pools)
        names, values, referenced = self._read_extension_names(wire), wire.operand_values, []
        for index, graph in enumerate(wire.referenced):
            try:
                referenced.append(self._read_graph(graph, values, pools, names))
            except InvalidModel as error:
                raise InvalidModel(f"subgraph {index}: {error}") from None
        return replace(model, referenced=tuple(referenced))

    def read_capabilities(self, wire: Wire) -> Capabilities:
        return replace(
            super().read_capabilities(wire),
            if_performance=read_performance(wire.if_performance),
            while_performance=read_performance(wire.while_performance),
        )

    def write_capabilities(self, capabilities: Capabilities) -> Wire:
        listed = [p for p in capabilities.operand_performance if p[0] is not OperandType.SUBGRAPH]
        wire = super().write_capabilities(replace(capabilities, operand_performance=listed))
        for name in ("if_performance", "while_performance"):
            cost = getattr(capabilities, name) or WORST_PERFORMANCE
            getattr(wire, name).CopyFrom(write_performance(cost))
        return wire

    def _graphs_to_write(self, model: Model, wire: Wire) -> Iterator[tuple[Model, Wire]]:
        yield model, wire.main
        for graph in model.referenced:
            yield graph, wire.referenced.add()

    def _read_value(
        self, place: str, wire: Wire, values: bytes, pools: Sequence[Buffer]
    ) -> bytes | None:
        if wire.lifetime != OperandLifeTime.SUBGRAPH:
            return super()._read_value(place, wire, values, pools)
        if wire.location.pool_index or wire.location.length:
            raise InvalidModel(f"{place} is SUBGRAPH, so its location has only an offset")
        return int(wire.location.offset).to_bytes(_INDEX_BYTES, "little")

    def _write_value(self, operand: Operand, wire: Wire, stores: Stores) -> None:
        if operand.lifetime is OperandLifeTime.SUBGRAPH:
            wire.location.offset = int.from_bytes(operand.value or b"", "little")
        else:
            super()._write_value(operand, wire, stores)

    def _write_extension_names(self, model: Model, wire: Wire) -> Mapping[str, int]:
        graphs = (model, *model.referenced)
        operands = tuple(operand for graph in graphs for operand in graph.operands)
        operations = tuple(operation for graph in graphs for operation in graph.operations)
        return super()._write_extension_names(Model(operands, operations, (), ()), wire)
