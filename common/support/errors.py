"""Errors in what the user asked for, and in reaching a device."""


class NnhalError(Exception):
    """The base of every error that this package raises on purpose."""


class BadInput(NnhalError):
    """What the user asked for cannot be done as asked."""


class BadFile(BadInput):
    """A file cannot be read, understood or written. The message starts with its path."""


class NoLocalBurst(BadInput):
    """A burst cannot use shared memory. The message says why."""

    def __init__(self, reason: str, was_offered: bool = True) -> None:
        super().__init__(reason)
        self.was_offered = was_offered


class TransportError(NnhalError):
    """A call got no HAL reply."""


class Unreachable(TransportError):
    """Nothing answers at the address, or the connection was lost."""


class CallTimeout(TransportError):
    """The device did not finish a call in time."""


class ProtocolError(TransportError):
    """The device answered with something that the protocol does not allow."""
