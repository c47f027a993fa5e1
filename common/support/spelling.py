"""Guessing what a misspelt name was meant to be."""

import difflib
from collections.abc import Collection


def suggestion(word: str, choices: Collection[str], cutoff: float = 0.6) -> str | None:
    """Returns the choice that `word` is most likely a misspelling of, or None."""
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold().strip(), folded, 1, cutoff)
    return folded[close[0]] if close else None
