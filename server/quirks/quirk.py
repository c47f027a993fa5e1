"""The catalog of quirks. A quirk is a named change after which a good device is still legal."""

from nnhal.server.alterations import Catalog

QUIRKS = Catalog("quirk")
