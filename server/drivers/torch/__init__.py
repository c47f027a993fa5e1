"""`hal-server --driver torch`: float models in PyTorch. See docs/torch.md.

Without the `torch` extra, importing this raises BadInput.
"""

from nnhal.common.runtime import import_extra

import_extra("torch", extra="torch")

from nnhal.server.drivers.torch.driver import TorchDriver  # noqa: E402

__all__ = ["TorchDriver"]
