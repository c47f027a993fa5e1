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
