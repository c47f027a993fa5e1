"""Odd but legal devices, for testing the conformance suite and runtimes. See docs/quirks.md."""

from collections.abc import Iterable

from nnhal.common.model.enums import Version
from nnhal.common.support.errors import BadInput
from nnhal.server.alterations import Alteration, Parts

# Each adds quirks. Those that change kernels must be first, since the others wrap the driver.
from nnhal.server.quirks import arithmetic, choices, features, refusals, replies, aidl  # noqa: F401 # isort: skip
from nnhal.server.quirks.quirk import QUIRKS

__all__ = ["all_quirks", "install_quirks"]


def all_quirks() -> list[Alteration]:
    """Returns every quirk, in the order of their names."""
    return sorted(QUIRKS, key=lambda quirk: quirk.name)


def install_quirks(names: Iterable[str], version: Version, parts: Parts) -> None:
    """Applies the named quirks. Raises BadInput if they cannot be had, or not together."""
    chosen = QUIRKS.choose(names, version)
    for quirk in QUIRKS:  # Not in the order of `names`: arithmetic lies beneath every wrapper.
        if quirk in chosen:
            try:
                quirk.install(parts)
            except BadInput as error:
                raise BadInput(f"the quirk {quirk.name} {error}") from None
