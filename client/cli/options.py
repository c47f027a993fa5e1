"""The options that hal-client and hal-vts share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from nnhal.client.library.connection import DEFAULT_TIMEOUT
from nnhal.client.library.local_server import SERVER_OPTIONS, server_flags
from nnhal.common.support.console import INPUT_PATH
from nnhal.common.support.credentials import CREDENTIAL_FILES, TLS_HELP, credentials_from
from nnhal.server.versions import installed_versions

_Command = TypeVar("_Command", bound=Callable[..., Any])
VERSIONS = click.Choice([str(version) for version in installed_versions()])
OUTPUT_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

target_option = click.option(
    "--target",
    metavar="ADDRESS",
    help="The device: HOST:PORT or unix:PATH. By default a reference server is started.",
)
json_option = click.option("--json", "json_path", type=OUTPUT_FILE, help="Write a JSON report.")


def credential_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options for TLS and the token, and passes them on as `credentials`."""

    @functools.wraps(function)
    def wrapper(**options: Any) -> Any:
        own = {name.replace("-", "_") for name in ("tls", *CREDENTIAL_FILES)}
        rest = {name: value for name, value in options.items() if name not in own}
        return function(credentials=credentials_from(options), **rest)

    for name, text in reversed(CREDENTIAL_FILES.items()):
        click.option(f"--{name}", type=INPUT_PATH, metavar="FILE", help=text)(wrapper)
    return click.option("--tls", is_flag=True, help=TLS_HELP)(wrapper)


def server_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options of a server that the command starts, and passes on its `server_flags`."""

    @functools.wraps(function)
    def wrapper(**options: Any) -> Any:
        given = {name: options.pop(name.replace("-", "_")) for name in SERVER_OPTIONS}
        return function(server_flags=server_flags(given, options.get("target")), **options)

    for name, (metavar, text) in reversed(SERVER_OPTIONS.items()):
        click.option(f"--{name}", metavar=metavar, multiple=True, help=text)(wrapper)
    return wrapper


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
