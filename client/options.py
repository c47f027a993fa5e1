"""The options that hal-client and hal-vts share."""

from pathlib import Path

import click

from nnhal.client.connection import DEFAULT_TIMEOUT
from nnhal.server.versions import installed_versions

VERSIONS = click.Choice([str(version) for version in installed_versions()])
OUTPUT_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

target_option = click.option(
    "--target",
    metavar="HOST:PORT",
    help="The device. Without it, a reference server is started and stopped.",
)
timeout_option = click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="The longest that any one call may take.",
)
json_option = click.option("--json", "json_path", type=OUTPUT_FILE, help="Write a JSON report.")
