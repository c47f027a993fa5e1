"""The commands for programs that use the NDK's libneuralnetworks.so."""

import os
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from nnhal.client.cli import options
from nnhal.client.library.device import connect
from nnhal.client.library.local_server import local_server, require_no_tls
from nnhal.client.ndk import journal
from nnhal.client.ndk.build import library_path
from nnhal.client.ndk.journal import Finding
from nnhal.client.ndk.settings import DEFAULT_TIMEOUT, Settings
from nnhal.common.nnapi.codes import REFERENCE_DEVICE
from nnhal.common.support.console import Exit, printable
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import BadInput
from nnhal.common.support.files import require_writable
from nnhal.server.versions import installed_versions

_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_FAILURES = (Finding.WRONG, Finding.NOT_CHECKED, Finding.NOT_RECORDED)
_MOST_SHOWN = 10


@click.command("ndk-path")
def ndk_path() -> None:
    """Print the path of libneuralnetworks.so. Its folder also has NeuralNetworks.h."""
    click.echo(os.fsencode(library_path()))


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="ADDRESS",
    help="A device for the program: HOST:PORT or unix:PATH. Repeat it for several.",
)
@options.server_options
@options.credential_options
@click.option(
    "--version", type=options.VERSIONS, help="The HAL version to use; by default the newest."
)
@options.timeout_option_of(DEFAULT_TIMEOUT)
@click.option(
    "--record",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save each model that the program runs as a case file.",
)
@click.option("--check", is_flag=True, help="Compare each execution with the reference.")
@click.argument("command", nargs=-1, required=True, metavar="-- PROGRAM [ARGUMENT]...")
def exec_(
    targets: tuple[str, ...],
    server_flags: Sequence[str],
    credentials: Credentials,
    version: str | None,
    timeout: float,
    record: Path | None,
    check: bool,
    command: Sequence[str],
) -> int:
    """Run a program with libneuralnetworks.so in place, and give its exit status."""
    if record:
        require_writable(record / "case.jsonl")
    if server_flags or not targets:
        require_no_tls(credentials)
    library = library_path()
    for target in targets:
        connect(target, version, timeout, credentials).close()
    with ExitStack() as resources:
        if server_flags or (version and not targets):
            server = local_server(version or installed_versions()[-1], server_flags)
            targets += (resources.enter_context(server),)
        notes = None
        if record or check:
            notes = Path(resources.enter_context(tempfile.NamedTemporaryFile()).name)
        settings = Settings(targets, version, timeout, credentials, record, check, notes)
        folders = filter(None, (str(library.parent), os.environ.get("LD_LIBRARY_PATH")))
        # Without the second, PyTorch's tests of NNAPI convert their models and run none.
        paths = {"LD_LIBRARY_PATH": ":".join(folders), "LIBNEURALNETWORKS_PATH": str(library)}
        status = _run(command, os.environ | settings.variables() | paths)
        has_failed = notes and _summarize(journal.read(notes), settings)
    return status or (Exit.FAILED if has_failed else Exit.SUCCESS)


def _run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the program's exit status as a shell gives it."""
    program: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        if program is None:
            early.append(number)
        # A terminal sends the signals of its keys to the program too.
        elif number not in (signal.SIGINT, signal.SIGQUIT) or not _has_terminal():
            program.send_signal(number)

    for number in _PASSED_ON:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As by nohup, for the program too.
            signal.signal(number, pass_on)
    try:
        program = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise BadInput(f"{command[0]} cannot be run: {error.strerror}") from None
    for received in early:
        program.send_signal(received)
    status = program.wait()
    return status if status >= 0 else 128 - status


def _has_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _summarize(found: Mapping[Finding, Sequence[str]], settings: Settings) -> bool:
    """Prints what was recorded and checked, and returns whether any of it has failed."""
    failures = Counter(text for finding in _FAILURES for text in found[finding])
    if settings.check and settings.targets and not (failures or found[Finding.RIGHT]):
        failures["no execution ran on a device that was given; NNHAL_LOG=info says why"] = 1
    lines = [text + f" ({count} times)" * (count > 1) for text, count in failures.items()]
    lines[_MOST_SHOWN:] = [f"and {len(lines) - _MOST_SHOWN} more"] * (len(lines) > _MOST_SHOWN)
    if settings.record:
        lines.append(f"case files recorded in {settings.record}: {len({*found[Finding.RECORDED]})}")
    if settings.check:
        right, wrong = len(found[Finding.RIGHT]), len(found[Finding.WRONG])
        verdict = f"{right} right, {wrong} wrong" if right or wrong else "nothing was compared"
        if alone := len(found[Finding.ON_REFERENCE]):
            verdict += f"; {alone} ran on {REFERENCE_DEVICE} alone"
        lines.append(f"executions checked: {verdict}")
    for line in lines:
        click.echo(f"hal-client: {printable(line)}", err=True)
    return bool(failures)
