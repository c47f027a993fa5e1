"""The HAL form of each TFLite operation, by its TFLite name.

A mapping builds the form and checks only what validation cannot know. Validation then refuses the
types, ranks and scales that the HAL lacks, and says which version the rest needs.
"""

from nnhal.client.tflite.mappings import elementwise, layers, movement, recurrent, reductions
from nnhal.client.tflite.mappings.source_op import Mapper

_FAMILIES = (elementwise, layers, movement, recurrent, reductions)
MAPPINGS: dict[str, Mapper] = {name: f for each in _FAMILIES for name, f in each.MAPPINGS.items()}
# No form of these is tried on a version that lacks the HAL operation of the same name.
ONLY_AS_NAMESAKE = {"ELU", "FILL", "IF", "MIRROR_PAD", "RANK", "WHILE"}
# These move or order stored values, so they also take 8-bit integers that have no scale.
SCALE_FREE = {
    *movement.MAPPINGS,
    *("ARG_MAX", "ARG_MIN", "CAST", "MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN", "TOPK_V2"),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SELECT", "SELECT_V2", "IF", "WHILE"),
}
