"""The vocabulary in which an extension states its operands. See docs/extensions.md."""

from nnhal.common.operations.signature import Types, either, forms, optional, scalar, tensor

__all__ = ["Types", "either", "forms", "optional", "scalar", "tensor"]
