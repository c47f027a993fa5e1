"""What a definition declares about its operation on large tensors."""

from typing import NamedTuple


class Cost(NamedTuple):
    """What an operation takes, from its shapes and parameters alone.

    work          The multiply-adds, or steps as long as those, of the direct way to compute it.
    scratch       The most bytes that the kernel holds beside its results and a few blocks.
    piece         The most values that the kernel handles without a chance to stop.
    has_shortcut  Whether the kernel takes far fewer steps than `work`.
    """

    work: int = 0
    scratch: int = 0
    piece: int = 0
    has_shortcut: bool = False


class Cut(NamedTuple):
    """Says that the kernel gives a part of the outputs when it is given parts of the inputs.

    `rows` names the matrices whose rows each give one row of every output. With none, all tensors
    broadcast to the output, and each element is computed by itself.
    """

    rows: tuple[str, ...] = ()


ELEMENTWISE = Cut()
