"""Wiring that graph compilers get wrong. One module for each kind of rewrite that they make."""

from nnhal.client.vts.graphs.patterns import (
    attention,
    blocks,
    constants,
    fusion,
    layout,
    memory,
    mirrors,
    sums,
)
from nnhal.client.vts.graphs.patterns.pattern import PATTERNS, wiring_tests

__all__ = [
    "PATTERNS",
    "attention",
    "blocks",
    "constants",
    "fusion",
    "layout",
    "memory",
    "mirrors",
    "sums",
    "wiring_tests",
]
