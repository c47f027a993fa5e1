"""Seeded cases that no file holds. docs/random-graphs.md describes them."""

from nnhal.client.vts.graphs.catalog import random_names
from nnhal.client.vts.graphs.generate import random_case

__all__ = ["random_case", "random_names"]
