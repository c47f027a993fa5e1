"""For each operation, how a row's values become its operands. Importing this registers them."""

from nnhal.client.vts.sweep.recipes import images, movement, pointwise, reducing, weighted
from nnhal.client.vts.sweep.recipes.recipe import RECIPES

__all__ = ["RECIPES", "images", "movement", "pointwise", "reducing", "weighted"]
