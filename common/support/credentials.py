"""TLS files and a bearer token, for a server or a client."""

import os
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from nnhal.common.support.errors import BadFile, BadInput
from nnhal.common.support.files import read_bytes, read_text, without_marks

TOKEN_VARIABLE = "HAL_TOKEN"
FilePath: TypeAlias = str | os.PathLike[str]
_MAX_TOKEN_LENGTH = 4096  # gRPC starts to drop calls at 8 KiB of metadata.


class Pem(NamedTuple):
    """The contents of the TLS files that were named."""

    ca: bytes | None
    key: bytes | None
    cert: bytes | None


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """How one end of a connection proves who it is, and checks the other.

    `tls_cert` and `tls_key` are this end's own PEM files. `tls_ca` has the authorities that the
    other end's certificate must come from; on a server it turns on mutual TLS. Any of the three
    turns on TLS. A client that is to trust the public authorities sets `tls` instead.
    """

    token: str | None = field(default=None, repr=False)
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    tls_ca: FilePath | None = None
    tls: bool = False

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise BadInput("--tls-cert and --tls-key go together; give both or neither")
        if self.token is not None:
            _require_token(self.token, "the token")

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.tls_cert or self.tls_ca)

    def read_pem(self) -> Pem:
        """Reads and checks the TLS files. Raises BadFile, since gRPC's own errors name no cause."""
        ca, key, cert = (_PemFile(path) for path in (self.tls_ca, self.tls_key, self.tls_cert))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for file in (each for each in (ca, cert) if each.path):
            try:
                with file.opened() as path:
                    context.load_verify_locations(path)
            except OSError:
                raise BadFile(f"{file.path}: not a certificate in PEM form") from None
        if self.tls_cert and self.tls_key:
            try:
                with cert.opened() as cert_path, key.opened() as key_path:
                    context.load_cert_chain(cert_path, key_path, _no_password(self.tls_key))
            except OSError:
                raise BadFile(
                    f"{self.tls_key}: not the private key of {self.tls_cert} in PEM form"
                ) from None
        return Pem(ca.content, key.content, cert.content)


class _PemFile:
    """A PEM file, or none. `content` is without byte-order marks, which gRPC cannot read."""

    def __init__(self, path: FilePath | None) -> None:
        self.path = path
        self._saved = read_bytes(Path(path)) if path else None
        self.content = self._saved and without_marks(self._saved)

    @contextmanager
    def opened(self) -> Iterator[FilePath]:
        """Gives a path for `content`, as ssl wants. It is a pipe, so that no key is put on disk."""
        if self.path and self.content == self._saved:
            yield self.path
            return
        reading, writing = os.pipe()

        def write() -> None:
            with suppress(BrokenPipeError), open(writing, "wb") as pipe:
                pipe.write(self.content or b"")

        with open(reading, "rb"):
            threading.Thread(target=write, daemon=True).start()
            yield f"/dev/fd/{reading}"


def read_token(path: Path | None) -> str | None:
    """Returns the token in the file or, without one, in HAL_TOKEN, stripped of white space."""
    if path:
        return _require_token(read_text(path).strip(), f"{path}: the token")
    token = os.environ.get(TOKEN_VARIABLE, "")
    return _require_token(token.strip(), TOKEN_VARIABLE) if token else None


def _require_token(token: str, place: str) -> str:
    if not token:
        raise BadInput(f"{place} is empty")
    if not all("!" <= character <= "~" for character in token) or len(token) > _MAX_TOKEN_LENGTH:
        raise BadInput(
            f"{place} must be one word of at most {_MAX_TOKEN_LENGTH} printable ASCII characters"
        )
    return token


def _no_password(path: FilePath) -> Callable[[], str]:
    def refuse() -> str:  # Otherwise OpenSSL would ask on the terminal.
        raise BadFile(f"{path}: the key has a password, which gRPC cannot use; remove it")

    return refuse


# HAL_TOKEN is the only variable that clients read: the others describe a server.
CREDENTIAL_FILES = {
    "tls-ca": "Use TLS, and trust the authorities in this PEM file.",
    "tls-cert": "The client's PEM certificate, for mutual TLS.",
    "tls-key": "The certificate's private key.",
    "token-file": "Send this bearer token, or else that in HAL_TOKEN.",
}


TLS_HELP = "Use TLS, and trust the public authorities."


def credentials_from(options: Mapping[str, Any], prefix: str = "") -> Credentials:
    """Builds Credentials from `--tls`, the options in CREDENTIAL_FILES, and HAL_TOKEN."""
    tls = {name: options[prefix + name] for name in ("tls", "tls_ca", "tls_cert", "tls_key")}
    return Credentials(token=read_token(options[f"{prefix}token_file"]), **tls)
