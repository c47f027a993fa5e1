"""The code in the pages on the builder, extensions and cases works as it is printed."""

import pytest

from nnhal.client import load_cases
from tests.pages import blocks
from tests.support import fault_of


@pytest.mark.parametrize("page", ["builder.md", "extensions.md"])
def test_the_pages_own_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python"))
    assert "assert " in code
    exec(compile(code, page, "exec"), {"__name__": "page"})


def test_the_printed_case_passes(tmp_path):
    (tmp_path / "case.json").write_text("\n".join(blocks("cases.md", "json")))
    (case,) = load_cases(tmp_path)
    assert fault_of(case) is None
