"""Faulty devices, for testing the conformance suite and other people's error handling."""

from nnhal.server.alterations import Alteration

# Each adds faults.
from nnhal.server.faults import aidl, arithmetic, contract, newer_calls, results, wire  # noqa: F401
from nnhal.server.faults.fault import FAULTS

__all__ = ["FAULTS", "all_faults"]


def all_faults() -> list[Alteration]:
    """Returns every fault, in the order of their names."""
    return sorted(FAULTS, key=lambda fault: fault.name)
