"""The libraries of the extras, imported only when they are used."""

import importlib
from typing import Any

from nnhal.common.support.errors import BadInput

_PACKAGES = {"PIL": "Pillow", "ai_edge_litert": "ai-edge-litert"}


def need(module: str, extra: str = "tflite") -> Any:
    """Imports and returns an extra's module. Raises BadInput if it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise BadInput(
            f"{_PACKAGES.get(package, package)} cannot be imported ({error}); "
            f"install the extra nnhal[{extra}]: in a clone, pip install '.[{extra}]'"
        ) from None
