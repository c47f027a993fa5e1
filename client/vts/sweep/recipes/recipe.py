"""The register of recipes."""

from collections.abc import Callable
from typing import TypeAlias

from nnhal.client.vts.sweep.assembly import Arguments
from nnhal.client.vts.sweep.maker import Maker

Recipe: TypeAlias = Callable[[Maker], Arguments]
RECIPES: dict[str, Recipe] = {}


def recipe(*names: str) -> Callable[[Recipe], Recipe]:
    """Makes a function the one that draws the arguments of the operations with these names."""

    def register(draw: Recipe) -> Recipe:
        RECIPES.update(dict.fromkeys(names, draw))
        return draw

    return register
