"""hal-server."""

import logging
import os
import signal
import sys
import threading
from pathlib import Path

import click

from nnhal.common.address import DEFAULT_ADDRESS
from nnhal.common.console import CONTEXT, printable, run_command, software_version_option
from nnhal.server.drivers import load_driver
from nnhal.server.faults import all_faults
from nnhal.server.hosting import DEFAULT_THREADS, Server
from nnhal.server.versions import default_version, installed_versions


@click.command(context_settings=CONTEXT | {"show_default": True})
@click.option(
    "--version",
    type=click.Choice([str(version) for version in installed_versions()]),
    default=str(default_version()),
    help="The HAL version. Older ones are served too.",
)
@click.option("--listen", default=DEFAULT_ADDRESS, metavar="HOST:PORT", help="Port 0 picks one.")
@click.option(
    "--driver", default="reference", metavar="NAME", help="A name, or package.module:Class."
)
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    default=DEFAULT_THREADS,
    help="How many preparations and executions run at once.",
)
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the key that lets compilation caches outlive a restart.",
)
@click.option("--fault", multiple=True, metavar="NAME", help="Misbehave in this way.")
@click.option("--list-faults", is_flag=True, help="Print the faults, and exit.")
@click.option("--stop-with-stdin", is_flag=True, hidden=True)
@software_version_option
def command(
    version: str,
    listen: str,
    driver: str,
    threads: int,
    state_dir: Path | None,
    fault: tuple[str, ...],
    list_faults: bool,
    stop_with_stdin: bool,
) -> None:
    """Serve a Neural Networks HAL device over gRPC."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    if list_faults:
        width = max(len(each.name) for each in all_faults())
        for each in all_faults():
            click.echo(f"{each.name:<{width}}  {each.description}")
        return
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    if stop_with_stdin:  # So that a server which a client started cannot outlive that client.
        threading.Thread(target=_await_end_of_input, args=[stop], daemon=True).start()
    with Server(
        load_driver(driver), version, listen, threads=threads, faults=fault, state_dir=state_dir
    ) as server:
        about = ", ".join([f"HAL {server.version}", *(f"fault {name}" for name in fault)])
        click.echo(f"{printable(server.name)} ({about}) listening on {server.address}")
        while not stop.wait(0.2):  # A signal that lands on another thread does not end a wait.
            pass
    logging.shutdown()
    sys.stdout.flush()
    os._exit(0)  # Python would wait for any thread that is stuck in a driver.


def _await_end_of_input(stop: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    stop.set()


def main() -> None:
    run_command(command, "hal-server")
