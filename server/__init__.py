"""hal-server, and the same server for use in a program."""

from nnhal.common.credentials import Credentials
from nnhal.common.limits import Limits
from nnhal.server.drivers.reference import ReferenceDriver
from nnhal.server.hosting import Server

__all__ = ["Credentials", "Limits", "ReferenceDriver", "Server"]
