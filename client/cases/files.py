"""Finding, reading and writing case files."""

import gzip
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from nnhal.client.cases import android
from nnhal.client.cases.case import Case
from nnhal.client.cases.fields import FieldError
from nnhal.client.cases.reader import read_case
from nnhal.client.cases.writer import write_case
from nnhal.common.support.errors import BadFile
from nnhal.common.support.files import decode_text, read_bytes, write_atomically

_SUFFIXES = (".jsonl", ".jsonl.gz", ".json", ".json.gz", android.SUFFIX)
# Joining files that each start with a byte-order mark leaves marks between cases.
_BETWEEN_CASES = re.compile(r"[\s\ufeff]*")


def load_cases(*paths: str | os.PathLike[str]) -> list[Case]:
    """Reads the cases in these files and folders. Raises BadFile with the file, line and cause."""
    cases: dict[str, Case] = {}
    read: set[str] = set()
    for path in paths:
        files = {os.path.realpath(file): file for file in _files(Path(path))}
        for real, file in files.items():
            if real not in read:
                read.add(real)
                _add(cases, _cases_in(file))
    return list(cases.values())


def save_cases(path: str | os.PathLike[str], cases: Iterable[Case]) -> None:
    """Writes one case on each line, atomically, and compressed if `path` ends in .gz."""
    cases = list(cases)
    for name, count in Counter(case.name for case in cases).most_common(1):
        if count > 1:
            raise BadFile(f"{path}: cannot be written: {count} cases are named {name!r}")
    lines = (json.dumps(write_case(case), separators=(",", ":")) + "\n" for case in cases)
    content = "".join(lines).encode()
    if os.fspath(path).lower().endswith(".gz"):
        content = gzip.compress(content, mtime=0)
    write_atomically(Path(path), content)


def _add(cases: dict[str, Case], more: Iterable[Case]) -> None:
    for case in more:
        if first := cases.get(case.name):
            raise BadFile(f"{case.source}: the name {case.name!r} is taken by {first.source}")
        cases[case.name] = case


def _files(path: Path) -> list[Path]:
    if not os.path.isdir(path):
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.name.lower().endswith(_SUFFIXES)
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise BadFile(f"{path}: holds no case file ({', '.join(_SUFFIXES)})")
    return android.without_checkout_clutter(found)


def _cases_in(file: Path) -> Iterator[Case]:
    content = read_bytes(file)
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise BadFile(f"{file}: damaged gzip data: {error}") from None
    read = android.read_examples if android.is_example(file) else _json_cases
    return read(decode_text(content, file), file)


def _json_cases(text: str, file: Path) -> Iterator[Case]:
    found = False
    for line, value in _json_values(text, file):
        listed = isinstance(value, list)
        for position, item in enumerate(value if isinstance(value, list) else [value]):
            source = f"{file}:{line}" + (f": item {position}" if listed else "")
            try:
                yield read_case(item, source)
            except FieldError as error:
                raise BadFile(f"{source}: {error}") from None
            found = True
    if not found:
        raise BadFile(f"{file}:1: holds no case")


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    result = dict(pairs)
    if len(result) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} appears twice in one object")
    return result


def _json_values(text: str, file: Path) -> Iterator[tuple[int, object]]:
    """Yields the first line and the value of each JSON value in `text`, in any layout."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys)
    line, counted, position = 1, 0, 0
    while (gap := _BETWEEN_CASES.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", counted, gap.end())
        counted = gap.end()
        try:
            value, position = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            # A line that is cut short shows only where the next case, or the file's end, comes.
            if error.colno == 1 and text[error.pos : error.pos + 1] in ("{", ""):
                raise BadFile(f"{file}:{line}: not valid JSON: the case is cut short") from None
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise BadFile(f"{file}:{error.lineno}: not valid JSON: {cause}") from None
        except (ValueError, RecursionError) as error:
            raise BadFile(f"{file}:{line}: not valid JSON: {error}") from None
        yield line, value
