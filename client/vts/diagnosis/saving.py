"""Saving a cause's smallest case under a name that no other case has."""

import itertools
import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nnhal.client.cases import Case, save_cases
from nnhal.client.cases.writer import write_case
from nnhal.common.support.errors import BadFile

DEFAULT_FAILURES_FOLDER = Path("hal-vts-failures")


def save_numbered(case: Case, folder: Path, stem: str) -> Path:
    """Writes FOLDER/STEM-N.jsonl with the first free N, unless one is this. Raises BadFile."""
    stem = re.sub(r"[^a-z0-9_]+", "_", stem.lower())[:80]
    for number in itertools.count(1):
        named, path = replace(case, name=f"{stem}-{number}"), folder / f"{stem}-{number}.jsonl"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadFile(f"{folder}: cannot be made: {error.strerror}") from None
        try:
            path.touch(exist_ok=False)  # Reserves the name, against a run beside this one too.
        except FileExistsError:
            with suppress(OSError, ValueError):
                if json.loads(path.read_bytes()) == write_case(named):
                    break
            continue
        except OSError as error:
            raise BadFile(f"{path}: cannot be written: {error.strerror}") from None
        try:
            save_cases(path, [named])
        except BaseException:
            path.unlink()
            raise
        break
    return path
