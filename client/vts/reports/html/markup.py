"""Pieces of HTML that the report's sections share."""

from collections.abc import Iterable


def row(cells: Iterable[str]) -> str:
    return f"<tr>{''.join(cells)}</tr>\n"


def folded(summary: str, body: str) -> str:
    """Returns `body` behind a line that opens it. Both are HTML."""
    return f"<details><summary>{summary}</summary>{body}</details>\n"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
