"""Where the device under test is, and how it is brought back after a crash or a hang."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from nnhal.client.library.connection import Connection
from nnhal.client.library.local_server import LocalServer, require_no_tls
from nnhal.common.model.enums import Version
from nnhal.common.support.closing import Closing
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import BadInput, Unreachable

DEFAULT_TIMEOUT = 30.0
DEFAULT_WAIT = 60.0
# A process that has crashed may still be writing its core.
_DYING_SECONDS = 3
_SHOWN_BYTES = 2000


@dataclass(frozen=True)
class Access:
    """How to reach a device: at `target`, or by starting hal-server with `server_flags`.

    `restart` is a shell command for a target. It, and then the device, get `wait` seconds each.
    """

    target: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    credentials: Credentials | None = None
    server_flags: Sequence[str] = ()
    restart: str | None = None
    wait: float = DEFAULT_WAIT

    def __post_init__(self) -> None:
        if not self.wait >= 0:
            raise BadInput(f"--wait is {self.wait}, must be a number of seconds")
        if not self.target:
            require_no_tls(self.credentials)
            if self.restart:
                raise BadInput("--restart is for a --target; hal-vts restarts a server of its own")

    def connect(self, address: str) -> Connection:
        return Connection(address, self.timeout, self.credentials)


class Endpoint(Closing):
    """The device at a target, or a server of `version` that is started here and owned."""

    def __init__(self, access: Access, version: Version) -> None:
        self.access = access
        self._version = version
        self._server = None if access.target else LocalServer(version, access.server_flags)

    @property
    def is_fresh_after_restart(self) -> bool:
        return self._server is not None

    def address(self) -> str:
        """Returns the device's address, which changes when an owned server is restarted."""
        return self._server.address() if self._server else str(self.access.target)

    def stop(self, has_crashed: bool) -> str:
        """Ends an owned server. Returns how it died and its last lines, to add to a message."""
        if not self._server:
            return ""
        ending = self._server.ending(_DYING_SECONDS if has_crashed else 0)
        self._server.kill()
        return (f"; {ending}" if ending else "") + self._server.end_of_log()

    def restart(self) -> None:
        """Starts an owned server again, or runs the user's command. Raises Unreachable."""
        if self._server:
            self._server.close()
            self._server = LocalServer(self._version, self.access.server_flags)
        elif self.access.restart:
            _run(self.access.restart, self.access.wait)

    def close(self) -> None:
        if self._server:
            self._server.close()


def _run(command: str, seconds: float) -> None:
    # Not a pipe, which a server that the command leaves running would hold open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            if (status := process.wait(seconds)) == 0:
                return
            fault = f"ended with status {status}"
        except subprocess.TimeoutExpired:
            fault = f"did not end within {seconds:g} s (--wait)"
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(max(0, output.tell() - _SHOWN_BYTES))
        text = output.read().decode(errors="backslashreplace").strip()
    raise Unreachable(f"the restart command {fault}" + (f": {text}" if text else ""))
