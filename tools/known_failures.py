"""python -m tools.known_failures REPORT.json: prints a run's failures as --known-failures rules."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def _subject(test_id: str) -> str:
    """Returns a test's id without its interface, and without the mode that may follow its case."""
    _, *parts = test_id.split("/")
    return "/".join(parts[:-1] if len(parts) > 2 else parts)


def _escaped(text: str) -> str:
    return re.escape(text).replace(r"\-", "-")


def rules(report: dict[str, Any]) -> Iterator[str]:
    """Yields one rule for a case that failed wherever it ran, and else one for each test."""
    failed, passed = defaultdict(list), set()
    for result in report["results"]:
        if result["outcome"] == "failed":
            failed[_subject(result["id"])].append(result["id"])
        elif result["outcome"] == "passed":
            passed.add(_subject(result["id"]))
    for subject, tests in sorted(failed.items()):
        if subject in passed:
            yield from map(_escaped, tests)
        else:
            yield f"[^/]+/{_escaped(subject)}(/[^/]+)?"


if __name__ == "__main__":
    print(*rules(json.loads(Path(sys.argv[1]).read_text())), sep="\n")
