"""Serving a device on grpcio's threaded server."""

import errno
import os
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Self

import grpc

from nnhal.common.address import Address
from nnhal.common.device import Device
from nnhal.common.driver import Driver
from nnhal.common.enums import Version
from nnhal.common.errors import BadInput
from nnhal.common.host import Host
from nnhal.server.drivers import load_driver
from nnhal.server.faults import find_fault
from nnhal.server.faults.fault import Parts
from nnhal.server.state import load_cache_key
from nnhal.server.versions import default_version, require_version, version_module, versions_up_to

DEFAULT_THREADS = os.cpu_count() or 1
# Each open stream holds a worker, so there are many; the device limits how many compute.
_WORKERS = 512


class Server:
    """A running device that serves `version` and all older ones. Port 0 picks a free port.

    The other arguments are hal-server's flags of the same names.
    """

    def __init__(
        self,
        driver: Driver | None = None,
        version: Version | str | None = None,
        listen: str = "127.0.0.1:0",
        *,
        threads: int = DEFAULT_THREADS,
        faults: Sequence[str] = (),
        state_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.version = require_version(version or default_version())
        self._host = Host(Device(driver or load_driver("reference"), threads))
        if state_dir:
            self._host.cache_key = load_cache_key(Path(state_dir))
        parts = Parts(self._host)
        for name in faults:
            find_fault(name, self.version).install(parts)
        self.name = self._host.device.driver.name
        address = Address.parse(listen)
        _require_free(address)
        options = {
            # Otherwise a second server shares the port in silence, and gets half the calls.
            "grpc.so_reuseport": 0,
            "grpc.max_receive_message_length": self._host.limits.message_bytes,
        }
        self._server = grpc.server(
            ThreadPoolExecutor(_WORKERS, "nnhal-call"),
            interceptors=parts.interceptors,
            options=list(options.items()),
        )
        for served in versions_up_to(self.version):
            version_module(served, "servicers").add_services(self._server, self._host)
        try:
            port = self._server.add_insecure_port(str(address))
        except RuntimeError:
            raise BadInput(f"cannot listen on {address}") from None
        self.address = str(replace(address, port=port))
        self._stopped = threading.Event()
        self._server.start()
        threading.Thread(target=self._expire, name="nnhal-expiry", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Ends every call and stops listening."""
        self._stopped.set()
        self._server.stop(0).wait()

    def _expire(self) -> None:
        while not self._stopped.wait(self._host.limits.idle_seconds / 4):
            self._host.objects.expire()


def _require_free(address: Address) -> None:
    """gRPC gives no cause, and is content with one of a name's addresses if the rest are taken."""
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot listen on {address}: {error}") from None
    errors = []
    for family, kind, protocol, _, where in found:
        try:
            with socket.socket(family, kind, protocol) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(where)
        except OSError as error:
            errors.append(error)
    taken = [error for error in errors if error.errno == errno.EADDRINUSE]
    if taken or len(errors) == len(found):
        raise BadInput(f"cannot listen on {address}: {(taken or errors)[0].strerror}")
