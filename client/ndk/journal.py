"""Tells `hal-client exec` what the library found, in a file that processes append to."""

import json
from collections import defaultdict
from enum import StrEnum
from pathlib import Path


class Finding(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    ON_REFERENCE = "on the reference"
    NOT_CHECKED = "not checked"
    RECORDED = "recorded"
    NOT_RECORDED = "not recorded"


def append(journal: Path, finding: Finding, text: str) -> None:
    with journal.open("ab", buffering=0) as file:
        file.write(json.dumps([finding, text]).encode() + b"\n")


def read(journal: Path) -> dict[Finding, list[str]]:
    """Returns the texts of each finding, in order."""
    found = defaultdict(list)
    for line in journal.read_text().split("\n")[:-1]:
        finding, text = json.loads(line)
        found[Finding(finding)].append(text)
    return found
