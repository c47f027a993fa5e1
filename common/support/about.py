"""The software's own version."""

from importlib import metadata


def software_version() -> str:
    try:
        return metadata.version("nnhal")
    except metadata.PackageNotFoundError:  # Imported from a tree that is not installed.
        return "0+unknown"
