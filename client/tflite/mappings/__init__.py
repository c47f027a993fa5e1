"""The HAL form of each TFLite operation, by its TFLite name.

A mapping builds the form and checks only what validation cannot know. Validation then refuses the
types, ranks and scales that the HAL lacks, and says which version the rest needs.
"""

from nnhal.client.tflite.mappings import elementwise, layers, movement, recurrent, reductions
from nnhal.client.tflite.site import Mapper

MAPPINGS: dict[str, Mapper] = {
    **elementwise.MAPPINGS,
    **layers.MAPPINGS,
    **movement.MAPPINGS,
    **recurrent.MAPPINGS,
    **reductions.MAPPINGS,
}
# These move or order stored values, so they also take 8-bit integers that have no scale.
SCALE_FREE = {
    *movement.MAPPINGS,
    *("ARG_MAX", "ARG_MIN", "CAST", "MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN", "TOPK_V2"),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SELECT", "SELECT_V2"),
}
