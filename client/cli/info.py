"""What `hal-client info` prints and saves."""

import math
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from nnhal.common.model.capabilities import PerformanceInfo
from nnhal.common.model.enums import Version
from nnhal.common.model.info import DeviceInfo
from nnhal.common.support.console import printable


def info_json(info: DeviceInfo, target: str, versions: Sequence[Version]) -> dict[str, Any]:
    return {
        "target": target,
        "name": info.name,
        "version": str(info.version),
        "versions": [str(version) for version in versions],
        "status": info.status.name,
        "type": info.type and info.type.name,
        "versionString": info.version_string,
        "performance": {
            name: {"execTime": _finite(cost.exec_time), "powerUsage": _finite(cost.power_usage)}
            for name, cost in _performance(info).items()
        },
        "extensions": [
            {
                "name": extension.name,
                "operandTypes": [
                    {"type": kind.code, "isTensor": kind.is_tensor, "byteSize": kind.byte_size}
                    for kind in extension.operand_types
                ],
            }
            for extension in info.extensions
        ],
        "numModelCache": info.num_model_cache,
        "numDataCache": info.num_data_cache,
    }


def print_info(
    console: Console, info: DeviceInfo, target: str, versions: Sequence[Version]
) -> None:
    facts = {
        "device": f"{info.name} at {target}",
        "HAL": f"{info.version} (serves {', '.join(map(str, versions))})",
        "status": info.status.name,
    }
    if info.type:
        facts |= {
            "type": info.type.name,
            "driver": info.version_string or "",
            "extensions": ", ".join(extension.name for extension in info.extensions) or "none",
            "cache files": f"{info.num_model_cache} model, {info.num_data_cache} data",
        }
    for label, fact in facts.items():
        console.print(f"{label:<12} {printable(fact)}", soft_wrap=True)
    table = Table("cost relative to the CPU", "time", "power")
    for name, cost in _performance(info).items():
        table.add_row(name, f"{cost.exec_time:.3g}", f"{cost.power_usage:.3g}")
    console.print(table)


def _performance(info: DeviceInfo) -> dict[str, PerformanceInfo]:
    capabilities = info.capabilities
    costs = {kind.name: cost for kind, cost in capabilities.operand_performance}
    others = {
        "relaxed FLOAT32": capabilities.relaxed_scalar,
        "relaxed TENSOR_FLOAT32": capabilities.relaxed_tensor,
        "IF": capabilities.if_performance,
        "WHILE": capabilities.while_performance,
    }
    return costs | {name: cost for name, cost in others.items() if cost}


def _finite(number: float) -> float | None:
    """Returns None for NaN and infinity, which JSON lacks."""
    return number if math.isfinite(number) else None
