"""hal-client."""

import click

from nnhal.client.cli.bench import bench
from nnhal.client.cli.info import health, info
from nnhal.client.cli.ndk import exec_, ndk_path
from nnhal.client.cli.protos import protos
from nnhal.client.cli.tflite import explain, export_cases, parity, run
from nnhal.common.support.console import CONTEXT, run_command, software_version_option


@click.group(
    context_settings=CONTEXT,
    commands=[info, health, run, explain, parity, export_cases, bench, exec_, ndk_path, protos],
)
@software_version_option
def command() -> None:
    """Use a Neural Networks HAL device."""


def main() -> None:
    run_command(command, "hal-client")
