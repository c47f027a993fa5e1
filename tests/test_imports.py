"""No file imports itself by way of others. The contracts in pyproject.toml order the folders."""

from graphlib import CycleError, TopologicalSorter

import grimp

from tests.support import ROOT


def circle_in(*packages):
    """Modules that import each other, or None. Imports in functions and for types count too."""
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_no_files_import_each_other():
    assert circle_in(*(f"nnhal.{marker.parent.name}" for marker in ROOT.glob("*/py.typed"))) is None


def test_a_circle_is_found_even_if_it_is_only_for_types(tmp_path, monkeypatch):
    (package := tmp_path / "circular").mkdir()
    (package / "__init__.py").touch()
    (package / "a.py").write_text("import typing\nif typing.TYPE_CHECKING:\n    from . import b\n")
    (package / "b.py").write_text("def f():\n    import circular.a\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(circle_in("circular")) == {"circular.a", "circular.b"}
