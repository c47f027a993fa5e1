"""hal-server."""

import dataclasses
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from nnhal.common.hosting.limits import Limits, flag_of
from nnhal.common.support.address import DEFAULT_ADDRESS
from nnhal.common.support.console import (
    CONTEXT,
    INPUT_PATH,
    printable,
    run_command,
    software_version_option,
)
from nnhal.common.support.credentials import credentials_from
from nnhal.common.support.errors import BadInput
from nnhal.server.alterations import listing
from nnhal.server.drivers import load_driver
from nnhal.server.faults import all_faults
from nnhal.server.hosting import DEFAULT_THREADS, Server
from nnhal.server.process import warden
from nnhal.server.process.guard import Guard
from nnhal.server.process.logs import FORMATS, LEVELS, configure_logging
from nnhal.server.process.tuning import tune_process
from nnhal.server.quirks import all_quirks
from nnhal.server.versions import default_version, installed_versions

VARIABLE_PREFIX = "HAL_"
_log = logging.getLogger("nnhal.server")
_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


def _flag(name: str, *names: str, **settings: Any) -> Callable[[Any], Any]:
    """Declares an option that has an environment variable too: --state-dir is HAL_STATE_DIR."""
    variable = VARIABLE_PREFIX + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *names, envvar=variable, show_envvar=True, **settings)


def _size(text: str | int) -> int:
    if not (match := _SIZE.fullmatch(str(text).strip())):
        raise click.BadParameter(f"{text!r} is not a size; write bytes, or as in 512MiB or 2GB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _limit_flags(function: Any) -> Any:
    kinds = {"bytes": (_size, "SIZE"), "seconds": (float, "SECONDS")}
    for limit in reversed(dataclasses.fields(Limits)):
        kind, metavar = kinds.get(limit.name.rpartition("_")[2], (int, "N"))
        function = _flag(
            flag_of(limit.name),
            limit.name,
            type=kind,
            metavar=metavar,
            default=limit.default,
            help=limit.metadata["help"],
        )(function)
    return function


@click.command(context_settings=CONTEXT | {"show_default": True})
@_flag(
    "--version",
    type=click.Choice([str(version) for version in installed_versions()]),
    default=str(default_version()),
    help="The HAL version. From 1.1 to 1.3, older ones are served too.",
)
@_flag(
    "--listen",
    default=DEFAULT_ADDRESS,
    metavar="ADDRESS",
    help="HOST:PORT, [IPV6]:PORT or unix:PATH. Port 0 picks one.",
)
@_flag("--driver", default="reference", metavar="NAME", help="A name, or package.module:Class.")
@_flag("--driver-option", multiple=True, metavar="KEY=VALUE", help="An option of the driver.")
@_flag("--profile", metavar="NAME|FILE", help="Be a device with these known limits.")
@_flag(
    "--threads",
    type=click.IntRange(min=1),
    default=DEFAULT_THREADS,
    help="How many validations, preparations and executions run at once.",
)
@_flag(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the key that lets compilation caches outlive a restart.",
)
@_flag("--tls-cert", type=INPUT_PATH, help="Serve TLS with this PEM certificate chain.")
@_flag("--tls-key", type=INPUT_PATH, help="The certificate's private key.")
@_flag("--tls-ca", type=INPUT_PATH, help="Require client certificates from these authorities.")
@_flag(
    "--token-file", type=INPUT_PATH, help="Require this bearer token, or else that in HAL_TOKEN."
)
@_flag("--health-listen", metavar="ADDRESS", help="Also serve health alone here, without TLS.")
@_flag("--metrics-listen", metavar="HOST:PORT", help="Serve Prometheus metrics over HTTP.")
@_flag("--log-format", type=click.Choice(FORMATS, case_sensitive=False), default="text")
@_flag("--log-level", type=click.Choice(LEVELS, case_sensitive=False), default="info")
@_flag(
    "--grace-seconds",
    type=click.FloatRange(min=0),
    default=25,
    metavar="SECONDS",
    help="How long running calls get to finish after SIGTERM.",
)
@_limit_flags
@_flag("--fault", multiple=True, metavar="NAME", help="Misbehave in this way.")
@_flag("--list-faults", is_flag=True, help="Print the faults, and exit.")
@_flag("--quirk", multiple=True, metavar="NAME", help="Be odd, but legal, in this way.")
@_flag("--list-quirks", is_flag=True, help="Print the quirks, and exit.")
@click.option("--stop-with-stdin", is_flag=True, hidden=True)
@software_version_option
def command(**options: Any) -> None:
    """Serve a Neural Networks HAL device over gRPC."""
    configure_logging(options["log_format"], options["log_level"])
    if options["list_faults"] or options["list_quirks"]:
        click.echo(listing(all_faults() if options["list_faults"] else all_quirks()))
        return
    limits = Limits(**{limit.name: options[limit.name] for limit in dataclasses.fields(Limits)})
    tune_process(limits.memory_bytes)
    patience = (options["grace_seconds"], limits.hang_seconds)
    with Guard(options["log_format"], options["threads"], *patience) as guard:
        has_hung = _serve(options, limits, guard)
        logging.shutdown()
        sys.stdout.flush()
    os._exit(warden.END if has_hung else 0)  # Python would wait for a thread stuck in a driver.


def _serve(options: dict[str, Any], limits: Limits, guard: Guard) -> bool:
    """Serves until a signal comes or the driver hangs. Returns whether it hung."""
    stop, hurry = threading.Event(), threading.Event()
    for number in warden.STOP_SIGNALS:
        signal.signal(number, lambda *_: (hurry if stop.is_set() else stop).set())
    if options["stop_with_stdin"]:  # So that a server which a client started cannot outlive it.
        threading.Thread(target=_await_end_of_input, args=[hurry, stop], daemon=True).start()
    faults, quirks = (
        [name for given in options[flag] for name in given.split(",") if name]
        for flag in ("fault", "quirk")
    )
    server = _start(options, faults=faults, quirks=quirks, limits=limits, _board=guard.board)
    guard.start_beating()
    for what, address in (("health", server.health_address), ("metrics", server.metrics_address)):
        if address:
            _log.info("serving %s on %s", what, address)
    changes = [f"quirk {name}" for name in quirks] + [f"fault {name}" for name in faults]
    about = ", ".join([f"HAL {server.version}", *changes])
    click.echo(f"{printable(server.name)} ({about}) listening on {server.address}")
    # A signal that lands on another thread does not end a wait.
    while not (stop.wait(0.2) or server.has_hung):
        pass
    _shut_down(server, options["grace_seconds"], hurry)
    return server.has_hung


def _start(options: dict[str, Any], **settings: Any) -> Server:
    credentials = credentials_from(options | {"tls": False})  # Only clients have --tls.
    same = ("version", "listen", "threads", "state_dir", "profile")
    return Server(
        load_driver(options["driver"], _driver_options(options["driver_option"])),
        **{name: options[name] for name in (*same, "health_listen", "metrics_listen")},
        credentials=credentials,
        **settings,
    )


def _driver_options(settings: Sequence[str]) -> dict[str, str]:
    for setting in settings:
        if "=" not in setting:
            raise BadInput(f"--driver-option {setting!r} must be written KEY=VALUE")
    return dict(setting.split("=", 1) for setting in settings)


def _shut_down(server: Server, grace: float, hurry: threading.Event) -> None:
    if not hurry.is_set():
        if not server.has_hung:
            _log.info("stopping: running calls have up to %g s to finish", grace)
        draining = threading.Thread(target=server.stop, args=[grace], daemon=True)
        draining.start()
        while draining.is_alive() and not hurry.wait(0.02):
            pass
    server.stop()


def _await_end_of_input(*events: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    for event in events:
        event.set()


def main() -> None:
    run_command(command, "hal-server")
