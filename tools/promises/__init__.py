"""What a release promises its users, read from the installed nnhal. See docs/releases.md.

It goes through public names and the programs alone, so it can read an earlier release too.
"""

from collections.abc import Callable

from tools.promises import programs, python_names, reports, wire
from tools.promises.surface import Surface

# Each has a file of this name in the snapshot, beside that of the test ids.
READERS: dict[str, Callable[[], Surface]] = {
    "python": python_names.read,
    "programs": programs.read,
    "wire": wire.read,
    "reports": reports.read,
}
