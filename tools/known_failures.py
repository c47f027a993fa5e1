"""python -m tools.known_failures REPORT.json: prints a run's failures as --known-failures rules."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def _subject(test_id: str) -> str:
    """Returns the suite and the case of a test, without its interface and its mode."""
    return "/".join(test_id.split("/")[1:3])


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
            yield from map(re.escape, tests)
        else:
            yield f"[^/]+/{re.escape(subject)}(/.*)?"


if __name__ == "__main__":
    print(*rules(json.loads(Path(sys.argv[1]).read_text())), sep="\n")
