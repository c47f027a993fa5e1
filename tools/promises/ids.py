"""Lists the test ids of the default run on a 1.3 device, and stores them in few lines.

A block of the file stands for every id that its heading makes with one of its names for `*`:

    {1.2,1.3}/execute/*/{async,sync}
      add_float16 add_float32
"""

import itertools
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

from nnhal.server import Server
from tools.promises.programs import run
from tools.promises.surface import SNAPSHOT

FILE = SNAPSHOT / "test-ids.txt"


def read() -> set[str]:
    with Server(version="1.3") as server:
        return set(run("hal-vts", "--target", server.address, "--list").splitlines())


def broken(promised: set[str], found: set[str]) -> Iterator[str]:
    if gone := promised - found:
        yield f"{len(gone)} test ids are gone:\n{dumps(gone)}"


def dumps(ids: Iterable[str]) -> str:
    interfaces = defaultdict(list)
    for each in sorted(ids):
        interface, suite, name, *check = each.split("/")
        interfaces[suite, name, "/".join(check)].append(interface)
    checks = defaultdict(list)
    for (suite, name, check), where in interfaces.items():
        checks[suite, name, ",".join(where)].append(check)
    names = defaultdict(list)
    for (suite, name, where), which in checks.items():
        names[suite, where, ",".join(sorted(which))].append(name)
    wrapper = textwrap.TextWrapper(100, "  ", "  ", break_long_words=False, break_on_hyphens=False)
    return "".join(
        f"{{{where}}}/{suite}/*/{{{which}}}\n{wrapper.fill(' '.join(sorted(group)))}\n"
        for (suite, where, which), group in sorted(names.items())
    )


def loads(text: str) -> set[str]:
    ids = set()
    for block in text.replace("\n  ", " ").splitlines():
        heading, *names = block.split()
        where, suite, _, which = (part.strip("{}").split(",") for part in heading.split("/", 3))
        for parts in itertools.product(where, suite, names, which):
            ids.add("/".join(filter(None, parts)))
    return ids
