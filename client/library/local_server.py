"""A hal-server in a process of its own, for commands that are given no target."""

import os
import re
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from nnhal.common.model.enums import Version
from nnhal.common.support.closing import Closing
from nnhal.common.support.console import Exit
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import BadInput, Unreachable

# The options of hal-server that a client passes on, with their metavars and help.
SERVER_OPTIONS = {
    "driver": ("NAME", "Start a server with this driver: a name, or package.module:Class."),
    "driver-option": ("KEY=VALUE", "An option of that driver."),
    "profile": ("NAME|FILE", "Start a server with these known limits."),
    "fault": ("NAME", "Start a server that misbehaves in this way."),
    "quirk": ("NAME", "Start a server that is odd, but legal, in this way."),
}
_READY = re.compile(r"\(HAL .*\) listening on (\S+)$")
_ERROR = "hal-server: "
# Of the stacks that follow a fatal signal, only the top of the guilty one helps.
_OTHER_STACKS = re.compile(
    r"^(Thread 0x.*\n(  .*\n)*|Extension modules: .*\n)|(^(?: +File .*\n){3})(?: +File .*\n)+",
    re.MULTILINE,
)
_KEPT_LINES, _SHOWN_LINES, _LINE_LENGTH = 2000, 10, 300
_START_SECONDS, _STOP_SECONDS = 300, 5


def require_no_tls(credentials: Credentials | None) -> None:
    """Refuses TLS options without a target, lest the reference device be tested by mistake."""
    if credentials and credentials.uses_tls:
        raise BadInput("TLS is for a device of your own; name it with --target")


def server_flags(given: Mapping[str, Sequence[str]], target: str | None) -> list[str]:
    """Returns hal-server's flags for the values of SERVER_OPTIONS. Refuses them with a target."""
    flags = [f"--{name}={value}" for name, values in given.items() for value in values]
    if flags and target:
        flag = flags[0].partition("=")[0]
        raise BadInput(f"{flag} is for a server that this command starts; leave out --target")
    return flags


def server_environment() -> dict[str, str]:
    """Returns this process's environment without HAL_*, which is for a server the user starts."""
    return {name: value for name, value in os.environ.items() if not name.startswith("HAL_")}


class LocalServer(Closing):
    """Starts hal-server with `flags` on a free loopback port, and keeps the end of its output.

    With `echo`, what the server prints once it listens goes to standard error too.
    """

    def __init__(
        self, version: Version | str | None = None, flags: Sequence[str] = (), echo: bool = False
    ) -> None:
        # -P keeps files in the current folder from standing in for libraries.
        command = [sys.executable, "-P", "-u", "-X", "faulthandler", "-m", "nnhal.server"]
        command += ["--listen", "127.0.0.1:0", "--stop-with-stdin"]
        command += [*(["--version", str(version)] if version else []), *flags]
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="backslashreplace",
            env=server_environment(),
            start_new_session=True,  # Ctrl-C is for the client, which may still need the device.
        )
        self._address: str | None = None
        self._started = threading.Event()
        self._log: deque[str] = deque(maxlen=_KEPT_LINES)
        self._reader = threading.Thread(target=self._read, args=[echo], daemon=True)
        self._reader.start()

    def address(self) -> str:
        """Waits until the server listens. Raises BadInput if it refused a flag, or Unreachable."""
        if not self._started.wait(_START_SECONDS):
            raise Unreachable(
                f"hal-server did not listen within {_START_SECONDS} s{self.end_of_log()}"
            )
        if self._address:
            return self._address
        if self._process.wait() == Exit.BAD_INPUT and self._log:
            raise BadInput(self._log[-1].strip().removeprefix(_ERROR))
        raise Unreachable(f"{self.ending()} before it listened{self.end_of_log()}")

    def ending(self, seconds: float = 0) -> str | None:
        """Says how the server ended, or returns None if it still runs after `seconds`."""
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        self._reader.join(1)
        names = {-number: number.name for number in signal.Signals}
        if status in names:
            return f"hal-server crashed with {names[status]}"
        return f"hal-server ended with status {status}"

    def end_of_log(self) -> str:
        """Returns the server's last lines as a clause to add to a message, or else ""."""
        text = _OTHER_STACKS.sub(lambda match: match[3] or "", "".join(self._log.copy()))
        lines = [line.strip()[:_LINE_LENGTH] for line in text.split("\n") if line.strip()]
        return f"; its log ends: {' | '.join(lines[-_SHOWN_LINES:])}" if lines else ""

    def kill(self) -> None:
        """Ends the server at once, and any process that its driver started."""
        if self._process.returncode is None or self._reader.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def close(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        if not (self._address and self.ending(_STOP_SECONDS)):
            self.kill()

    def _read(self, echo: bool) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                if not self._address and (ready := _READY.search(line)):
                    self._address = ready[1]
                    self._started.set()
                    continue
                self._log.append(line)
                if echo and self._address:
                    with suppress(OSError, ValueError):
                        sys.stderr.write(line)
        self._started.set()


@contextmanager
def local_server(version: Version | str | None = None, flags: Sequence[str] = ()) -> Iterator[str]:
    """Runs hal-server with `flags` on a free loopback port, and gives its address."""
    with LocalServer(version, flags, echo=True) as server:
        yield server.address()
