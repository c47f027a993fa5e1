"""hal-server, and the same server for use in a program."""

from nnhal.common.hosting.limits import Limits
from nnhal.common.support.credentials import Credentials
from nnhal.server.drivers.lowering.driver import Declined, ModelFile, RuntimeDriver
from nnhal.server.drivers.reference import ReferenceDriver
from nnhal.server.hosting import Server

__all__ = [
    "Credentials",
    "Declined",
    "Limits",
    "ModelFile",
    "ReferenceDriver",
    "RuntimeDriver",
    "Server",
]
