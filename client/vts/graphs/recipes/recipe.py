"""The registry of recipes, each of which draws random arguments for some operations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from nnhal.client.vts.graphs.draw import Draw
from nnhal.client.vts.graphs.steps import Step
from nnhal.client.vts.graphs.tiers import Tier

Arguments: TypeAlias = dict[str, Any]
Drawing: TypeAlias = Callable[[Draw], Arguments]

_SUPPRESSION = "rounding decides which boxes survive, and in which order"
_CONTROL_FLOW = "it computes nothing itself, so its tier would be that of its subgraphs"
_ONE_VALUE = "its result is one value, which leaves nothing to draw that a built-in case lacks"
LEFT_OUT: Mapping[str, str] = {
    "BOX_WITH_NMS_LIMIT": _SUPPRESSION,
    "DETECTION_POSTPROCESSING": _SUPPRESSION,
    "GENERATE_PROPOSALS": _SUPPRESSION,
    "FILL": _ONE_VALUE,
    "RANK": _ONE_VALUE,
    "HEATMAP_MAX_KEYPOINT": "on a random map the fit around the peak is ill-conditioned",
    "IF": _CONTROL_FLOW,
    "WHILE": _CONTROL_FLOW,
    "QUANTIZED_16BIT_LSTM": "no tier bounds the error of its 16-bit cell state",
    "RANDOM_MULTINOMIAL": "each device draws samples of its own",
}


@dataclass(frozen=True)
class Recipe:
    """How to test an operation. `draw` returns arguments by name; unknown names are dropped.

    Under "out" it may return an output's scale and zeroPoint, which are otherwise calibrated.

    alone     The test is fair only on the values that `draw` chose, so it is never in a graph.
    safe      Returns whether the arguments avoid the points where rounding changes the result much.
    rescales  The operation only moves values, but rounds them if quantizations differ.
    several   The operation has so many parameters that it gets more cases.
    """

    draw: Drawing
    tier: Tier
    alone: bool
    safe: Callable[[Step], bool] | None
    rescales: bool
    several: bool


RECIPES: dict[str, Recipe] = {}


def recipe(
    tier: Tier,
    *names: str,
    alone: bool = False,
    safe: Callable[[Step], bool] | None = None,
    rescales: bool = False,
    several: bool = False,
) -> Callable[[Drawing], Drawing]:
    """Makes a function the recipe of the operations with these names."""

    def register(draw: Drawing) -> Drawing:
        RECIPES.update(dict.fromkeys(names, Recipe(draw, tier, alone, safe, rescales, several)))
        return draw

    return register
