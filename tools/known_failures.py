"""python -m tools.known_failures REPORT.json...: prints the failures as --known-failures rules."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from nnhal.common import Version

_LEVELS = {str(version): version.feature_level for version in Version}


def _escaped(text: str) -> str:
    return re.escape(text).replace(r"\-", "-")


def _any_of(words: Iterable[str]) -> str:
    """Returns an expression for just these words, in which their shared start stands once."""
    ordered = sorted(set(words), key=lambda word: (len(word), word))
    if len(ordered) == 1:
        return _escaped(ordered[0])
    pieces = zip(*(word.split("_")[:-1] for word in ordered), strict=False)
    start = "".join(f"{same[0]}_" for same in takewhile(lambda each: len({*each}) == 1, pieces))
    return f"{_escaped(start)}({'|'.join(_escaped(w.removeprefix(start)) for w in ordered)})"


def _rule(tests: Collection[str]) -> str:
    """Returns a rule for the cases and checks of these tests, on any interface and in any mode."""
    parts = [test.split("/") for test in tests]
    if min(map(len, parts)) < 4:
        return f"[^/]+/{_any_of('/'.join(each[1:]) for each in parts)}"
    suites, cases = (_any_of(each[at] for each in parts) for at in (1, 2))
    checks = _any_of("".join(f"/{word}" for word in each[3:-1]) for each in parts)
    return f"[^/]+/{suites}/{cases}{checks}/[^/]+"


def _rules(tests: Collection[str], passed: Sequence[str], depth: int = 0) -> Iterator[str]:
    """Yields a rule for each kind of case, and narrower ones where that would list a pass."""
    groups = defaultdict(list)
    for test in tests:
        suite, case = [*test.split("/"), ""][1:3]
        kind = re.sub(r"_(float|relaxed|quant|int32|bool|per_channel|wiring).*", "", case)
        groups[(kind, f"{kind}/{suite}", f"{case}/{suite}", test)[depth]].append(test)
    for key, own in sorted(groups.items()):
        if key in own:
            yield _escaped(key)
        elif any(map(re.compile(rule := _rule(own)).fullmatch, passed)):
            yield from _rules(own, passed, depth + 1)
        else:
            yield rule


def rules(*reports: dict[str, Any]) -> Iterator[str]:
    """Yields rules that match each test that failed in the reports, and none that passed.

    Each has the SDK level of its cases, so that a device too old for them can use the same file.
    """
    results = {each["id"]: each for report in reports for each in report["results"]}
    passed = [test for test, each in results.items() if each["outcome"] == "passed"]
    failed = defaultdict(list)
    for test, each in results.items():
        if each["outcome"] == "failed":
            failed[_LEVELS[each["target"].split()[-1]]].append(test)
    for level, tests in sorted(failed.items()):
        yield from (f"{rule},{level}" for rule in _rules(tests, passed))


if __name__ == "__main__":
    print(*rules(*(json.loads(Path(path).read_text()) for path in sys.argv[1:])), sep="\n")
