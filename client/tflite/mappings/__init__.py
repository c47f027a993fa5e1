"""The HAL form of each TFLite operation, by its TFLite name.

A mapping builds the form and checks only what validation cannot know. Validation then refuses the
types, ranks and scales that the HAL lacks, and says which version the rest needs.
"""

from nnhal.client.tflite.mappings import (
    control_flow,
    elementwise,
    integers,
    layers,
    movement,
    recurrent,
    reductions,
    shapes,
)
from nnhal.client.tflite.mappings.source_op import Mapper

MAPPINGS: dict[str, Mapper] = {
    **control_flow.MAPPINGS,
    **elementwise.MAPPINGS,
    **integers.MAPPINGS,
    **layers.MAPPINGS,
    **movement.MAPPINGS,
    **recurrent.MAPPINGS,
    **reductions.MAPPINGS,
    **shapes.MAPPINGS,
}
# No form of these is tried on a version that lacks the HAL operation of the same name.
ONLY_AS_NAMESAKE = {*control_flow.MAPPINGS, *shapes.MAPPINGS, "ELU"}
# These move or order stored values, so they also take 8-bit integers that have no scale.
SCALE_FREE = {
    *control_flow.MAPPINGS,
    *movement.MAPPINGS,
    *shapes.MAPPINGS,
    *("ARG_MAX", "ARG_MIN", "CAST", "MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN", "TOPK_V2"),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SELECT", "SELECT_V2"),
}
