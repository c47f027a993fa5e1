"""The form that all promises take, how they are compared, and how they are stored."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

SNAPSHOT = Path(__file__).parents[2] / "tests/released"

# The traits of each name: "nnhal.client.connect(target)" has "position 0" and "default None".
Surface = dict[str, set[str]]
# The one trait that users would not miss, and that breaks their code by appearing.
REQUIRED = "required"

_LAST_PART = re.compile(r"(\([^()]*\)|[. ]?[^. ()]+)$")


def broken(promised: Surface, found: Surface) -> Iterator[str]:
    """Yields a line for each name or trait that has gone, and for each new demand on users."""
    for name, traits in promised.items():
        if name not in found:
            # What went with its owner needs no line of its own.
            if _owner(name) in found or _owner(name) not in promised:
                yield f"{name} is gone"
        elif lost := traits - found[name] - {REQUIRED}:
            now = ", ".join(sorted(found[name] - traits))
            yield f"{name} has lost: {', '.join(sorted(lost))}" + (f" (now {now})" if now else "")
    for name, traits in found.items():
        if REQUIRED in traits - promised.get(name, set()) and _owner(name) in promised:
            yield f"{name} is newly required"


def _owner(name: str) -> str:
    """Returns the function of a parameter, the class of a member or the command of a flag."""
    return _LAST_PART.sub("", name)


def load(path: Path) -> Surface:
    return {name: set(traits) for name, traits in json.loads(path.read_text()).items()}


def dumps(surface: Surface) -> str:
    """Returns JSON with a name a line, so that a diff shows what a release adds."""
    lines = (f"{json.dumps(name)}: {json.dumps(sorted(surface[name]))}" for name in sorted(surface))
    return "{\n" + ",\n".join(lines) + "\n}\n"
