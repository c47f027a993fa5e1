"""Seeded cases that no file holds. docs/random-graphs.md describes them."""

from nnhal.client.vts.graphs.catalog import random_names
from nnhal.client.vts.graphs.generate import random_case
from nnhal.client.vts.graphs.shrinking import shrink

__all__ = ["random_case", "random_names", "shrink"]
