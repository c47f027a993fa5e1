"""The options that hal-client and hal-vts share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from nnhal.client.connection import DEFAULT_TIMEOUT
from nnhal.server.versions import installed_versions

_Command = TypeVar("_Command", bound=Callable[..., Any])
VERSIONS = click.Choice([str(version) for version in installed_versions()])
OUTPUT_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

target_option = click.option(
    "--target",
    metavar="HOST:PORT",
    help="The device. Without it, a reference server is started and stopped.",
)
json_option = click.option("--json", "json_path", type=OUTPUT_FILE, help="Write a JSON report.")


def timeout_option_of(default: float) -> Callable[[_Command], _Command]:
    return click.option(
        "--timeout",
        type=float,
        default=default,
        show_default=True,
        metavar="SECONDS",
        help="The longest that any one call may take.",
    )


timeout_option: Callable[..., Any] = timeout_option_of(DEFAULT_TIMEOUT)
