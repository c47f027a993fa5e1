"""How each operation becomes PyTorch calls."""

from nnhal.server.drivers.torch.lowerings import images, movement, pointwise, reduction

LOWERINGS = {**images.LOWERINGS, **movement.LOWERINGS, **pointwise.LOWERINGS, **reduction.LOWERINGS}
