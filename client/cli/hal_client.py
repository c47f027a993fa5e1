"""hal-client."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nnhal.client.cli import tflite
from nnhal.client.cli.bench import bench
from nnhal.client.cli.health import health
from nnhal.client.cli.info import info_json, print_info
from nnhal.client.cli.options import (
    VERSIONS,
    credential_options,
    json_option,
    target_option,
    timeout_option,
)
from nnhal.client.library.device import Device, connect
from nnhal.common.support.console import CONTEXT, Exit, run_command, software_version_option
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.output import plain_console, write_json


class Connector:
    """The device that the command line names. Calling it opens the connection."""

    def __init__(
        self, target: str | None, version: str | None, timeout: float, credentials: Credentials
    ) -> None:
        self._credentials = credentials
        self._target, self._version, self._timeout = target, version, timeout

    def __call__(self) -> Device:
        return connect(self._target, self._version, self._timeout, self._credentials)

    def version(self) -> str | None:
        """Returns the HAL version to use, or None for the newest. It never starts a server."""
        if self._target is None:
            return self._version
        with self() as device:
            return str(device.version)


def on_device(function: Callable[..., Exit]) -> Callable[..., Exit]:
    """Adds the options that every command has, and passes `connect` and `json_path` on."""

    @functools.wraps(function)
    def wrapper(target: str | None, version: str | None, timeout: float, **rest: Any) -> Exit:
        connect = Connector(target, version, timeout, rest.pop("credentials"))
        return function(connect=connect, **rest)

    version_option = click.option(
        "--version", type=VERSIONS, help="The HAL version to use; by default the newest."
    )
    timed: Callable[..., Exit] = timeout_option(json_option(wrapper))
    return target_option(credential_options(version_option(timed)))


@click.group(context_settings=CONTEXT)
@software_version_option
def command() -> None:
    """Use a Neural Networks HAL device."""


@command.command()
@on_device
def info(connect: Connector, json_path: Path | None) -> Exit:
    """Show what a device says about itself."""
    with connect() as device:
        facts = (device.info(), device.target, device.versions)
    print_info(plain_console(), *facts)
    if json_path:
        write_json(json_path, info_json(*facts))
    return Exit.SUCCESS


command.add_command(health)
command.command("run")(on_device(tflite.run))
command.command("explain")(on_device(tflite.explain))
command.command("parity")(on_device(tflite.parity))
command.command("export-cases")(on_device(tflite.export_cases))
command.command("bench")(on_device(bench))


def main() -> None:
    run_command(command, "hal-client")
