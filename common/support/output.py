"""Where the command-line programs print and save."""

import json
from pathlib import Path
from typing import Any

from rich.console import Console

from nnhal.common.support.files import write_atomically

REPORT_FORMAT = 1


def plain_console(stderr: bool = False) -> Console:
    """Returns a console that never reads a device's or a user's text as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def write_json(path: Path, report: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": REPORT_FORMAT, **report}, indent=1) + "\n")
