"""The catalog of faults. A fault is a named change that makes a good device misbehave."""

from nnhal.server.alterations import Catalog

FAULTS = Catalog("fault")
declares, on_parts = FAULTS.declares, FAULTS.on_parts
