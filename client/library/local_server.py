"""A hal-server in a process of its own, for commands that are given no target."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nnhal.common.model.enums import Version
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import BadInput, Unreachable

_READY = "listening on "


def require_no_tls(credentials: Credentials | None) -> None:
    """Refuses TLS options without a target, lest the reference device be tested by mistake."""
    if credentials and credentials.uses_tls:
        raise BadInput("TLS is for a device of your own; name it with --target")


def server_environment() -> dict[str, str]:
    """Returns this process's environment without HAL_*, which is for a server the user starts."""
    return {name: value for name, value in os.environ.items() if not name.startswith("HAL_")}


@contextmanager
def local_server(version: Version | str | None = None, flags: Sequence[str] = ()) -> Iterator[str]:
    """Runs hal-server with `flags` on a free loopback port, and gives its address."""
    # -P keeps files in the current folder from standing in for libraries.
    command = [sys.executable, "-P", "-m", "nnhal.server", "--listen", "127.0.0.1:0"]
    command += ["--stop-with-stdin", *(["--version", str(version)] if version else []), *flags]
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=server_environment(),
        start_new_session=True,  # Ctrl-C is for the client, which may still need the device.
    )
    try:
        line = next((line for line in process.stdout or () if _READY in line), None)
        if line is None:
            raise Unreachable(f"hal-server ended with status {process.wait()} before it listened")
        yield line.rpartition(_READY)[2].strip()
    finally:
        try:
            process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
