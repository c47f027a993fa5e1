"""Reads the names of classes, and finds the best classes in an output."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.support.errors import BadFile
from nnhal.common.support.files import read_text

_NUMBERED_LABEL = re.compile(r"(\d+)(?:\s*[:,]\s*|\s+)(.+)")


def read_labels(path: Path) -> dict[int, str]:
    """Reads class names by number, from a name a line or lines such as "3 cat". Raises BadFile."""
    lines = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if not any(lines):
        raise BadFile(f"{path}: holds no labels")
    numbered = [_NUMBERED_LABEL.fullmatch(line) for line in lines if line]
    if all(numbered):
        return {int(match[1]): match[2] for match in numbered if match}
    return dict(enumerate(lines))


def top_classes(
    scores: Array, labels: Mapping[int, str], count: int
) -> list[tuple[int, str, float]] | None:
    """Returns the number, label and score of the best classes, or None if `labels` do not fit."""
    # ImageNet's models and lists come both with and without a background class in front.
    offset = max(labels) + 1 - len(scores)
    if abs(offset) > 1:
        return None
    best = np.argsort(-scores, kind="stable")[:count].tolist()
    return [(at, labels.get(at + offset, "(no label)"), float(scores[at])) for at in best]
