"""Renders docs/quirks.md, whose tables come from the quirks' declarations."""

from pathlib import Path

from nnhal.server.quirks import all_quirks

_PAGE = Path(__file__).parents[1] / "docs/quirks.md"
_HEADING = "## The quirks\n"


def render() -> str:
    """Returns the page with its last section, the list of quirks, written anew."""
    lines = ["| Quirk | From | What the device does | Why it may |", "|---|---|---|---|"]
    groups: dict[str, list[str]] = {}
    for quirk in all_quirks():
        lines.append(f"| `{quirk.name}` | {quirk.since} | {quirk.description} | {quirk.clause} |")
        if quirk.decides:
            groups.setdefault(quirk.decides, []).append(f"`{quirk.name}`")
    lines += ["", "| Each of these decides | So a device has only one of them |", "|---|---|"]
    lines += [f"| {what} | {', '.join(names)} |" for what, names in groups.items()]
    return _PAGE.read_text().partition(_HEADING)[0] + "\n".join([_HEADING, *lines, ""])
