"""Faulty devices, for testing the conformance suite and other people's error handling."""

from nnhal.common.model.enums import Version
from nnhal.common.support.errors import BadInput
from nnhal.server.faults import arithmetic, contract, newer_calls, results, wire  # noqa: F401 - they add faults
from nnhal.server.faults.fault import FAULTS, Fault


def all_faults() -> list[Fault]:
    return [FAULTS[name] for name in sorted(FAULTS)]


def find_fault(name: str, version: Version) -> Fault:
    """Returns the named fault. Raises BadInput if it is unknown, or too new for `version`."""
    if name not in FAULTS:
        raise BadInput(f"no fault is named {name!r}; --list-faults shows them")
    if (since := FAULTS[name].since) > version:
        raise BadInput(f"the fault {name} needs HAL {since}, but the device is {version}")
    return FAULTS[name]
