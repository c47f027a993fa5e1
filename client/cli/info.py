"""The commands that ask a device about itself: info, and health, the standard gRPC check."""

import math
import os
from collections.abc import Sequence
from typing import Any

import click
from grpc_health.v1 import health_pb2, health_pb2_grpc
from rich.table import Table

from nnhal.client.cli.options import credential_options, timeout_option_of
from nnhal.client.cli.shared import Invocation, device_command
from nnhal.client.library.connection import CONNECT_TIMEOUT, open_link
from nnhal.common.model.capabilities import PerformanceInfo
from nnhal.common.model.enums import Version
from nnhal.common.model.info import DeviceInfo
from nnhal.common.support.address import DEFAULT_ADDRESS, Address
from nnhal.common.support.console import Exit, printable
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import CallTimeout, Unreachable
from nnhal.common.support.output import plain_console


@click.command()
@click.option(
    "--target",
    metavar="ADDRESS",
    help=f"The device; by default HAL_HEALTH_LISTEN, HAL_LISTEN or {DEFAULT_ADDRESS}.",
)
@credential_options
@timeout_option_of(CONNECT_TIMEOUT)
def health(target: str | None, credentials: Credentials, timeout: float) -> Exit:
    """Ask whether a device is serving. It needs no token."""
    if target is None:  # The server that these same variables set up.
        listen = os.environ.get("HAL_HEALTH_LISTEN") or os.environ.get("HAL_LISTEN")
        target = str(Address.parse(listen or DEFAULT_ADDRESS).from_this_machine())
    link = open_link(target, timeout, credentials)
    try:
        stub: Any = health_pb2_grpc.HealthStub(link.channel)  # Its type stub lists no methods.
        status = link.call(stub.Check, health_pb2.HealthCheckRequest()).status
    except CallTimeout as error:
        raise Unreachable(str(error)) from None
    finally:
        link.close()
    is_serving = status == health_pb2.HealthCheckResponse.SERVING
    click.echo("SERVING" if is_serving else "NOT_SERVING")
    return Exit.SUCCESS if is_serving else Exit.FAILED


@device_command
def info(call: Invocation) -> Exit:
    """Show what a device says about itself."""
    with call.connect() as device:
        facts = (device.info(), device.target, device.versions)
    _print(*facts)
    call.report(_to_json(*facts))
    return Exit.SUCCESS


def _to_json(info: DeviceInfo, target: str, versions: Sequence[Version]) -> dict[str, Any]:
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


def _print(info: DeviceInfo, target: str, versions: Sequence[Version]) -> None:
    console = plain_console()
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
