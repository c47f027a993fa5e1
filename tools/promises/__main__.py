"""Records a release: adds what the installed nnhal offers to the snapshot."""

import sys
from pathlib import Path

from tools.promises import READERS, ids, surface


def record(folder: Path) -> None:
    """Writes what is found, but only if that keeps every promise already in `folder`."""
    texts, problems = {}, []
    for kind, read in READERS.items():
        path, found = folder / f"{kind}.json", read()
        problems += surface.broken(surface.load(path), found)
        texts[path] = surface.dumps(found)
    path, found_ids = folder / ids.FILE.name, ids.read()
    problems += ids.broken(ids.loads(path.read_text()), found_ids)
    texts[path] = ids.dumps(found_ids)
    if problems:
        sys.exit("\n".join(["nothing was recorded, because promises are broken:", *problems]))
    for path, text in texts.items():
        draft = path.with_suffix(".new")
        draft.write_text(text)
        draft.replace(path)


if __name__ == "__main__":
    record(surface.SNAPSHOT)
