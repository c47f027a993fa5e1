"""Conversion for HAL 1.1, which adds relaxed float32."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from nnhal.common.model.capabilities import WORST_PERFORMANCE, Capabilities
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Buffer, Model
from nnhal.hal_v1_0 import convert as v1_0
from nnhal.hal_v1_0.convert import Wire, read_performance, write_performance
from nnhal.hal_v1_1.stubs import types_pb2


class Codec(v1_0.Codec):
    version = Version.V1_1
    messages: ClassVar[Any] = types_pb2

    def read_model(self, wire: Wire, pools: Sequence[Buffer]) -> Model:
        model = super().read_model(wire, pools)
        return replace(model, relaxed=wire.relax_computation_float32_to_float16)

    def write_model(self, model: Model) -> tuple[Wire, list[Buffer]]:
        wire, pools = super().write_model(model)
        wire.relax_computation_float32_to_float16 = model.relaxed
        return wire, pools

    def read_capabilities(self, wire: Wire) -> Capabilities:
        relaxed = read_performance(wire.relaxed_float32_to_float16_performance)
        older = super().read_capabilities(wire)
        return replace(older, relaxed_scalar=relaxed, relaxed_tensor=relaxed)

    def write_capabilities(self, capabilities: Capabilities) -> Wire:
        wire = super().write_capabilities(capabilities)
        relaxed = write_performance(capabilities.relaxed_tensor or WORST_PERFORMANCE)
        wire.relaxed_float32_to_float16_performance.CopyFrom(relaxed)
        return wire
