"""The addresses that servers listen on and clients connect to."""

import ipaddress
import re
from dataclasses import dataclass

from nnhal.common.errors import BadInput

DEFAULT_ADDRESS = "127.0.0.1:50051"
_HOST_AND_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+(?:%\w+)?)\]|([\w.-]+)):([0-9]{1,5})", re.ASCII)


@dataclass(frozen=True)
class Address:
    """A host and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Reads HOST:PORT or [IPV6]:PORT. Raises BadInput."""
        match = _HOST_AND_PORT.fullmatch(text.strip())
        if not match or int(match[3]) > 0xFFFF:
            raise BadInput(f"{text!r} is not an address; write HOST:PORT, as in {DEFAULT_ADDRESS}")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"
