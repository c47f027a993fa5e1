"""Writes the files that are derived from the operation definitions; --check fails if stale."""

import sys
from pathlib import Path

from tools import builder_stub, operation_reference, quirk_reference

ROOT = Path(__file__).parents[1]
GENERATED = {
    "client/builder/methods.pyi": builder_stub.render,
    "docs/operations.md": operation_reference.render,
    "docs/quirks.md": quirk_reference.render,
}


def stale() -> dict[str, str]:
    """Returns the right text of each generated file that is out of date."""
    texts = {name: render() for name, render in GENERATED.items()}
    return {
        n: t for n, t in texts.items() if not (ROOT / n).exists() or (ROOT / n).read_text() != t
    }


if __name__ == "__main__":
    for name, text in stale().items():
        if "--check" in sys.argv:
            sys.exit(f"{name} does not match the definitions; run `make generated`")
        (ROOT / name).write_text(text)
