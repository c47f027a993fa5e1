"""Guessing what a misspelt name was meant to be."""

import difflib
from collections.abc import Collection


def suggestion(word: str, choices: Collection[str], cutoff: float = 0.6) -> str | None:
    """Returns the choice that `word` is most likely a misspelling of, or None."""
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold().strip(), folded, 1, cutoff)
    return folded[close[0]] if close else None


def did_you_mean(word: str, choices: Collection[str], cutoff: float = 0.6) -> str:
    """Returns a question about the nearest choice, to end an error's message with, or ""."""
    meant = suggestion(word, choices, cutoff)
    return f"; did you mean {meant}?" if meant else ""
