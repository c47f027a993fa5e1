"""An accelerated CPU device: models lowered to TFLite and run by LiteRT. See docs/xnnpack.md."""

from nnhal.server.drivers.xnnpack.driver import XnnpackDriver

__all__ = ["XnnpackDriver"]
