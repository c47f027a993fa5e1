"""The built-in drivers import only public names, and the toolkit's are all documented."""

import ast
import importlib

import pytest

from nnhal.common import flatbuffer, runtime
from tests.support import ROOT

SOURCES = [*(ROOT / "server/drivers").rglob("*.py"), ROOT / "server/profiles/float16.py"]
PUBLIC = ("nnhal.common", "nnhal.common.runtime", "nnhal.common.flatbuffer", "nnhal.common.nnapi")


def private_imports(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    public = {
        *PUBLIC,
        *(f"{at}.{name}" for at in PUBLIC for name in importlib.import_module(at).__all__),
    }
    ours = [name for name in names if name.startswith("nnhal.")]
    return [n for n in ours if n not in public and not n.startswith("nnhal.server.drivers.")]


def test_no_driver_imports_a_private_name():
    assert len(SOURCES) > 20
    assert [(path, name) for path in SOURCES for name in private_imports(path.read_text())] == []


@pytest.mark.parametrize(
    "line",
    [
        "from nnhal.common.runtime import quota",
        "from nnhal.common.model.graph import Array",
        "import nnhal.server.wrappers",
    ],
)
def test_a_private_import_is_found(line):
    assert private_imports(line)


def test_the_page_has_every_name_of_the_toolkit():
    page = (ROOT / "docs/drivers.md").read_text()
    assert [name for name in runtime.__all__ + flatbuffer.__all__ if f"`{name}" not in page] == []
