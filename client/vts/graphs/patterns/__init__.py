"""Wiring that graph compilers get wrong. One module for each kind of rewrite that they make."""

from nnhal.client.vts.graphs.patterns import attention, mirrors, blocks, constants, fusion, layout, memory, sums
from nnhal.client.vts.graphs.patterns.pattern import PATTERNS, wiring_tests

__all__ = ["PATTERNS", "attention", "mirrors", "blocks", "constants", "fusion", "layout", "memory", "sums", "wiring_tests"]
