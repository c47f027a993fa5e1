"""The servers of one group of rows, each in its own process on loopback."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import grpc

from nnhal.client.library.local_server import server_environment


class Started(NamedTuple):
    address: str
    pid: int


class Servers(ExitStack):
    """Starts each server when it is first asked for, and stops them all on exit."""

    def __init__(self):
        super().__init__()
        self._started = {}

    def hal(self, *flags, **variables):
        own = ("--version", "1.2", "--listen", "127.0.0.1:0", "--log-level", "warning")
        return self._python("-m", "nnhal.server", "--stop-with-stdin", *own, *flags, **variables)

    def echo(self):
        return self._python(str(Path(__file__).with_name("echo.py")))

    def channel(self, address):
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        return self.enter_context(grpc.insecure_channel(address, options))

    def spawn(self, command, **options):
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.kill)
        return process

    def _python(self, *arguments, **variables):
        key = (*arguments, *variables.items())
        if key not in self._started:
            process = self.spawn(
                [sys.executable, "-P", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=server_environment() | variables,
            )
            _, ready, address = process.stdout.readline().rpartition("listening on ")
            if not ready:
                sys.exit(f"{' '.join(arguments)} ended before it listened")
            self._started[key] = Started(address.strip(), process.pid)
        return self._started[key]
