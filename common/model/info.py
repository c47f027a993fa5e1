"""What a device says about itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from nnhal.common.model.capabilities import Capabilities
from nnhal.common.model.enums import DeviceStatus, DeviceType, Version
from nnhal.common.model.graph import ExtensionOperandType


@dataclass(frozen=True)
class ExtensionInfo:
    """An extension that a device offers."""

    name: str
    operand_types: Sequence[ExtensionOperandType] = ()


@dataclass(frozen=True)
class DeviceInfo:
    """What a device reports through the interface of `version`. Before 1.2, some is left empty."""

    version: Version
    name: str
    status: DeviceStatus
    capabilities: Capabilities
    version_string: str | None = None
    type: DeviceType | None = None
    extensions: Sequence[ExtensionInfo] = ()
    num_model_cache: int = 0
    num_data_cache: int = 0
