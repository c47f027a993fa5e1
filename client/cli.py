"""hal-client."""

from pathlib import Path

import click

from nnhal.client.device import connect
from nnhal.client.info_report import info_json, print_info
from nnhal.client.options import VERSIONS, json_option, target_option, timeout_option
from nnhal.client.output import plain_console, write_json
from nnhal.common.console import CONTEXT, run_command, software_version_option


@click.group(context_settings=CONTEXT)
@software_version_option
def command() -> None:
    """Use a Neural Networks HAL device."""


@command.command()
@target_option
@click.option("--version", type=VERSIONS, help="The HAL version to use; by default the newest.")
@timeout_option
@json_option
def info(target: str | None, version: str | None, timeout: float, json_path: Path | None) -> None:
    """Show what a device says about itself."""
    with connect(target, version, timeout) as device:
        facts = (device.info(), device.target, device.versions)
    print_info(plain_console(), *facts)
    if json_path:
        write_json(json_path, info_json(*facts))


def main() -> None:
    run_command(command, "hal-client")
