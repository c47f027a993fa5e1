"""Taking an address for one server alone."""

import errno
import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import grpc

from nnhal.common.support.address import Address
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import BadInput


def listen_on(
    server: grpc.Server, address: Address, credentials: Credentials, resources: ExitStack
) -> Address:
    """Binds `server`, and returns the address with its real port. Raises BadInput."""
    tls = _tls(credentials)
    try:
        if address.path:
            resources.enter_context(_owning(address.path))
        else:
            _require_free(address)
        uri = address.uri
        port = server.add_secure_port(uri, tls) if tls else server.add_insecure_port(uri)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot listen on {address}: {cause}") from None
    except RuntimeError:
        raise BadInput(f"cannot listen on {address}") from None
    return address if address.path else replace(address, port=port)


def _tls(credentials: Credentials) -> grpc.ServerCredentials | None:
    if not credentials.uses_tls:
        return None
    ca, key, cert = credentials.read_pem()
    if key is None or cert is None:
        raise BadInput("a server needs --tls-cert and --tls-key for TLS, mutual or not")
    return grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=ca is not None)


@contextmanager
def _owning(path: str) -> Iterator[None]:
    """Locks a Unix socket's path, since gRPC would unlink a live server's and take its place."""
    in_use = OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
    with suppress(FileNotFoundError):
        if not stat.S_ISSOCK(os.stat(path).st_mode):
            raise OSError(errno.EEXIST, "it exists, and is not a socket")
    # The lock file stays: removing it would let two servers lock two files of one name.
    with open(f"{path}.lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise in_use from None
        with socket.socket(socket.AF_UNIX) as probe:  # Other programs know nothing of the lock.
            probe.setblocking(False)
            if probe.connect_ex(path) in (0, errno.EAGAIN):
                raise in_use
        yield


def _require_free(address: Address) -> None:
    """Raises OSError if any address of the host is taken, which gRPC would not report."""
    found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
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
        raise (taken or errors)[0]
