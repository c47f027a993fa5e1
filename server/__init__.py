"""hal-server, and the same server for use in a program."""

from nnhal.server.drivers.reference import ReferenceDriver
from nnhal.server.hosting import Server

__all__ = ["ReferenceDriver", "Server"]
