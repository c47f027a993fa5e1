"""The code in the pages on the builder, extensions and cases works as it is printed."""

import re

import pytest

from nnhal.client import load_cases
from tests.support import ROOT, fault_of


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return "\n".join(found)


@pytest.mark.parametrize("page", ["builder.md", "extensions.md"])
def test_the_pages_own_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = blocks(page, "python")
    assert "assert " in code
    exec(compile(code, page, "exec"), {"__name__": "page"})


def test_the_printed_case_passes(tmp_path):
    (tmp_path / "case.json").write_text(blocks("cases.md", "json"))
    (case,) = load_cases(tmp_path)
    assert fault_of(case) is None
