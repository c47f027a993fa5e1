"""How to draw each operation's arguments, and its tolerance tier. One module for each family."""

from nnhal.client.vts.graphs.recipes import images, movement, pointwise, recurrent, reducing
from nnhal.client.vts.graphs.recipes.recipe import LEFT_OUT, RECIPES

__all__ = ["LEFT_OUT", "RECIPES", "images", "movement", "pointwise", "recurrent", "reducing"]
