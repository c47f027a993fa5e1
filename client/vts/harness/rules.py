"""Rule lists: the tests that a device is required to pass, and those known to fail."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nnhal.common.model.enums import Version
from nnhal.common.support.errors import BadFile
from nnhal.common.support.files import read_text

DEFAULT_LEVEL = Version.V1_0.feature_level
_LEVELS = ", ".join(f"{version.feature_level} is {version}" for version in Version)
# A comma inside {1,2} or [,] belongs to the expression; one after those starts the level.
_RULE = re.compile(r"(?P<pattern>(?:\\.|\[(?:\\.|[^\]\\])*\]|\{[^}]*\}|[^,])*)(?:,(?P<level>.*))?")


@dataclass(frozen=True)
class Rule:
    source: str
    text: str
    pattern: re.Pattern[str]
    exempts: bool
    level: int

    def matches(self, test_id: str) -> bool:
        # An id pasted from a report counts too, whatever characters its case's name has.
        return test_id == self.text or self.pattern.fullmatch(test_id) is not None


class Rules:
    """Ordered regular expressions on whole test ids. The first that matches decides."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rules: Sequence[Rule] = list(_parse(path))

    def first_match(self, test_id: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.matches(test_id)), None)

    def listing(self, test_id: str, level: int) -> Rule | None:
        """Returns the first rule that matches, unless it is an exemption or for a later level."""
        rule = self.first_match(test_id)
        return rule if rule and not rule.exempts and rule.level <= level else None


def _parse(path: Path) -> Iterator[Rule]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = re.sub(r"\s+(#|//).*", "", line).strip().strip("\ufeff")
        if not line or line.startswith(("#", "//")):
            continue
        source = f"{path}:{number}"
        parts = _RULE.fullmatch(line.removeprefix("-"))
        if not parts or not (text := parts["pattern"].strip()):
            raise BadFile(f"{source}: the rule has no regular expression")
        # TensorFlow's own list has a level with a slash after it.
        level = (parts["level"] or "").strip().removesuffix("/") or str(DEFAULT_LEVEL)
        if not re.fullmatch("[0-9]{1,18}", level) or int(level) < DEFAULT_LEVEL:
            raise BadFile(
                f"{source}: the SDK level is {level!r}, must be a whole number from "
                f"{DEFAULT_LEVEL} ({_LEVELS})"
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                pattern = re.compile(text)
        except (re.error, RecursionError, OverflowError) as error:
            raise BadFile(f"{source}: {text!r} is not a regular expression: {error}") from None
        yield Rule(source, text, pattern, line.startswith("-"), int(level))
