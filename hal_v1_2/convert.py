"""Conversion for HAL 1.2, which adds extensions, extra parameters and capabilities by type."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from nnhal.common.model.capabilities import WORST_PERFORMANCE, Capabilities
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import (
    AnyOperandType,
    AnyOperationType,
    ChannelQuant,
    ExtensionOperandType,
    ExtensionOperationType,
    Model,
    Operand,
)
from nnhal.common.operations.extension import MAX_CODE, NAME_RULE, is_extension_name
from nnhal.common.support.errors import ProtocolError
from nnhal.hal_v1_0.convert import Wire, read_performance, write_performance
from nnhal.hal_v1_1 import convert as v1_1
from nnhal.hal_v1_2.stubs import types_pb2

_PREFIX_SHIFT = 16


class Codec(v1_1.Codec):
    version = Version.V1_2
    messages: ClassVar[Any] = types_pb2

    def read_capabilities(self, wire: Wire) -> Capabilities:
        for entry in wire.operand_performance:
            if entry.type not in self.messages.OperandType.values():
                raise ProtocolError(f"the capabilities list {entry.type}, which is no OperandType")
        by_type = [
            (OperandType(e.type), read_performance(e.info)) for e in wire.operand_performance
        ]
        return replace(
            Capabilities.of_types(by_type),
            relaxed_scalar=read_performance(wire.relaxed_float32_to_float16_performance_scalar),
            relaxed_tensor=read_performance(wire.relaxed_float32_to_float16_performance_tensor),
        )

    def write_capabilities(self, capabilities: Capabilities) -> Wire:
        scalar = write_performance(capabilities.relaxed_scalar or WORST_PERFORMANCE)
        tensor = write_performance(capabilities.relaxed_tensor or WORST_PERFORMANCE)
        return self.messages.Capabilities(
            relaxed_float32_to_float16_performance_scalar=scalar,
            relaxed_float32_to_float16_performance_tensor=tensor,
            operand_performance=[
                {"type": kind, "info": write_performance(info)}
                for kind, info in sorted(dict(capabilities.operand_performance).items())
                if kind.since <= self.version
            ],
        )

    def _read_type(self, enum: Any, value: int, place: str, names: Mapping[int, str]) -> Any:
        # Enums are signed on the wire, and prefixes use all 16 bits.
        prefix, code = divmod(value % 2**32, 1 << _PREFIX_SHIFT)
        if prefix == 0:
            return super()._read_type(enum, value, place, names)
        if prefix not in names:
            raise InvalidModel(
                f"{place}: type {value} is no {enum.__name__}, "
                f"and extensionNameToPrefix does not have its prefix {prefix}"
            )
        kind = ExtensionOperandType if enum is OperandType else ExtensionOperationType
        return kind(names[prefix], code)

    def _write_type(
        self, kind: AnyOperandType | AnyOperationType, prefixes: Mapping[str, int]
    ) -> int:
        if isinstance(kind, int):
            return int(kind)
        unsigned = prefixes[kind.extension] << _PREFIX_SHIFT | kind.code
        return unsigned - 2**32 if unsigned >= 2**31 else unsigned

    def _read_extension_names(self, wire: Wire) -> Mapping[int, str]:
        prefixes: dict[str, int] = {}
        names: dict[int, str] = {}
        for index, entry in enumerate(wire.extension_name_to_prefix):
            place = f"extensionNameToPrefix[{index}]"
            if not is_extension_name(entry.name):
                raise InvalidModel(f"{place}: the name {entry.name[:80]!r} must be {NAME_RULE}")
            if not 1 <= entry.prefix <= MAX_CODE:
                raise InvalidModel(f"{place}: prefix {entry.prefix} must be from 1 to {MAX_CODE}")
            if entry.prefix in names or entry.name in prefixes:
                raise InvalidModel(f"{place} repeats an earlier name or prefix")
            names[entry.prefix], prefixes[entry.name] = entry.name, entry.prefix
        return names

    def _write_extension_names(self, model: Model, wire: Wire) -> Mapping[str, int]:
        kinds = [*(o.type for o in model.operands), *(o.type for o in model.operations)]
        names = dict.fromkeys(kind.extension for kind in kinds if not isinstance(kind, int))
        prefixes = {name: prefix for prefix, name in enumerate(names, 1)}
        for name, prefix in prefixes.items():
            wire.extension_name_to_prefix.add(name=name, prefix=prefix)
        return prefixes

    def _read_extra_params(self, wire: Wire) -> dict[str, Any]:
        match wire.WhichOneof("extra_params"):
            case "channel_quant":
                quant = wire.channel_quant
                return {"channel_quant": ChannelQuant(tuple(quant.scales), quant.channel_dim)}
            case "extension":
                return {"extension_params": wire.extension}
        return {}

    def _write_extra_params(self, operand: Operand, wire: Wire) -> None:
        if quant := operand.channel_quant:
            wire.channel_quant.scales.extend(quant.scales)
            wire.channel_quant.channel_dim = quant.channel_dim
        elif operand.extension_params is not None:
            wire.extension = operand.extension_params
