"""LiteRT as a device under test: an external delegate, its GPU, or its own kernels."""

from nnhal.server.drivers.litert.driver import LitertDriver

__all__ = ["LitertDriver"]
