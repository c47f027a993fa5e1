"""The addresses that servers listen on and clients connect to."""

import ipaddress
import os
import re
from dataclasses import dataclass, replace
from urllib.parse import quote

from nnhal.common.support.errors import BadInput

DEFAULT_ADDRESS = "127.0.0.1:50051"
_HOST_AND_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+(?:%\w+)?)\]|([\w.-]+)):([0-9]{1,5})", re.ASCII)
_UNIX = re.compile(r"unix:(?://(?=/))?([^\0\n]+)")
_MAX_PATH_BYTES = 107


@dataclass(frozen=True)
class Address:
    """A host and a port or, if it has a `path`, a Unix socket."""

    host: str
    port: int
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Reads HOST:PORT, [IPV6]:PORT or unix:PATH. Raises BadInput."""
        if match := _UNIX.fullmatch(text.strip()):
            if len(os.fsencode(match[1])) > _MAX_PATH_BYTES:
                raise BadInput(f"{text}: a socket's path can have at most {_MAX_PATH_BYTES} bytes")
            return cls("localhost", 0, match[1])
        match = _HOST_AND_PORT.fullmatch(text.strip())
        if not match or int(match[3]) > 0xFFFF:
            raise BadInput(
                f"{text!r} is not an address; write HOST:PORT, as in {DEFAULT_ADDRESS}, "
                "[IPV6]:PORT or unix:PATH"
            )
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def uri(self) -> str:
        """The address as a gRPC target."""
        return f"unix:{quote(os.fsencode(self.path))}" if self.path else str(self)

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def from_this_machine(self) -> "Address":
        """Returns the address to connect to locally: loopback, if this is a wildcard."""
        return replace(self, host="127.0.0.1") if self.host in ("0.0.0.0", "::") else self
