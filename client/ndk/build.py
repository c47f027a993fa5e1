"""Compiles libneuralnetworks.so for this installation of nnhal, once, into the user's cache."""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from nnhal.client.ndk.header import public_header, wrappers
from nnhal.common.nnapi.codes import LIBRARY_NAME
from nnhal.common.support.errors import BadFile, BadInput

# The loader knows a library by its SONAME. Python's callbacks point into it, so it stays loaded.
_FLAGS = ("-shared", "-fPIC", "-O1", f"-Wl,-soname,{LIBRARY_NAME}", "-Wl,-z,nodelete", "-pthread")
# A running Python may be another than the one that nnhal is installed in.
_BOOTSTRAP = """\
import importlib.util, os, site, sys
if not importlib.util.find_spec("nnhal"):
    if sys.implementation.cache_tag != {tag!r}:
        raise ImportError("libneuralnetworks.so needs nnhal installed in this Python")
    site.addsitedir(os.fsdecode({packages!r}))
from nnhal.client.ndk.boundary import install
install(table)
"""


def library_path() -> Path:
    """Returns the library, beside which is its header. Raises BadInput if it cannot be built."""
    files = _sources()
    key = hashlib.sha256(repr((files, _FLAGS, platform.machine())).encode()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    library = cache / "nnhal" / "ndk" / key / LIBRARY_NAME
    if not library.is_file():
        try:
            _build(files, library.parent)
        except OSError as error:
            fact = f"cannot be written: {error.strerror}; name another cache in XDG_CACHE_HOME"
            raise BadFile(f"{library.parent}: {fact}") from None
    return library


def _sources() -> dict[str, str]:
    packages = os.fsencode(sysconfig.get_path("purelib"))
    bootstrap = _BOOTSTRAP.format(tag=sys.implementation.cache_tag, packages=packages)
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    folders = (sysconfig.get_config_var("LIBDIR"), f"{sys.base_prefix}/lib")
    found = (path for folder in folders if (path := Path(folder, name)).exists())
    texts = {
        "BOOTSTRAP": repr(bootstrap).encode(),
        "PYTHON": os.fsencode(sys.executable),
        "LIBPYTHON": os.fsencode(next(found, name)),
    }
    return {
        "shim.c": Path(__file__).with_name("shim.c").read_text(),
        "functions.h": wrappers(texts),
        "NeuralNetworks.h": public_header(),
        "android/NeuralNetworks.h": '#include "../NeuralNetworks.h"\n',
    }


def _build(files: dict[str, str], folder: Path) -> None:
    """Moves the library in last, so that whoever sees it sees all, even if others build too."""
    (folder / "android").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        Path(draft, "android").mkdir()
        for name, text in files.items():
            Path(draft, name).write_text(text)
        _compile(draft)
        for name in (*(name for name in files if name.endswith("NeuralNetworks.h")), LIBRARY_NAME):
            Path(draft, name).replace(folder / name)


def _compile(folder: str) -> None:
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    command = [*compiler, *_FLAGS, "shim.c", "-o", LIBRARY_NAME, "-ldl"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
    except OSError as error:
        raise BadInput(
            f"{LIBRARY_NAME} is compiled on first use, but {compiler[0]} does not run: "
            f"{error.strerror}; install a C compiler, or name one in CC"
        ) from None
    if done.returncode:
        said = " ".join(done.stderr.split())[:600] or f"status {done.returncode}"
        raise BadInput(f"{compiler[0]} could not compile {LIBRARY_NAME}: {said}")
