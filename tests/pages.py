"""The code in the pages under docs/, for tests that run it as it is printed."""

import re

from tests.support import ROOT


def blocks(page, language, section=None):
    """The fenced blocks of a page, or of one of its second-level sections."""
    text = (ROOT / "docs" / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found
