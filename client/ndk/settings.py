"""What the library is told through the environment, by `hal-client exec` or by a user."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import BadInput

# A program expects no limit on a call, and a device that dies is noticed without one.
DEFAULT_TIMEOUT = 3600.0
_CREDENTIALS = ("token", "tls_ca", "tls_cert", "tls_key", "tls")


def _variable(name: str) -> str:
    # Not HAL_, which a server does not inherit: one may be the program, with `--driver nnapi`.
    return f"NNHAL_{name.upper()}"


def _read(name: str) -> str | None:
    return os.environ.get(_variable(name)) or None


@dataclass(frozen=True)
class Settings:
    """The devices and how to reach them. Findings of `record` and `check` go to `journal`."""

    targets: tuple[str, ...] = ()
    version: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    credentials: Credentials = field(default_factory=Credentials)
    record: Path | None = None
    check: bool = False
    journal: Path | None = None

    @classmethod
    def read(cls) -> "Settings":
        """Reads the environment. Raises BadInput."""
        token, ca, cert, key, tls = map(_read, _CREDENTIALS)
        credentials = Credentials(token=token, tls_ca=ca, tls_cert=cert, tls_key=key, tls=bool(tls))
        try:
            targets = tuple(shlex.split(_read("targets") or ""))
            timeout = float(_read("timeout") or DEFAULT_TIMEOUT)
        except ValueError as error:
            raise BadInput(f"NNHAL_TARGETS or NNHAL_TIMEOUT cannot be read: {error}") from None
        record, journal = (Path(p) if p else None for p in map(_read, ("record", "journal")))
        check = _read("check") not in (None, "0")
        return cls(targets, _read("version"), timeout, credentials, record, check, journal)

    def variables(self) -> dict[str, str]:
        """Returns the variables from which `read` gets these settings, in any working folder."""
        values = vars(self) | vars(self.credentials) | {"targets": shlex.join(self.targets)}
        del values["credentials"]
        return {
            _variable(name): str(value.absolute() if isinstance(value, Path) else value or "")
            for name, value in values.items()
        }
