"""The properties of operations that rearrange, resample or normalize images."""

from dataclasses import replace

from nnhal.common.model.enums import Version
from nnhal.common.operations.properties import Depth, Property, Sweep
from nnhal.common.operations.sweeps.basic import (
    ANY_EXTENTS,
    LARGE,
    LARGE_SIZE,
    LARGE_VALUES,
    either_way,
    magnitudes,
    paired,
    scalar_values,
    sizes,
    spelled,
)
from nnhal.common.operations.sweeps.layers import BATCH, CHANNELS, OUTPUT_CHANNELS, image

_SIZE = Property(
    "size", lambda given: LARGE if given["x"].size >= LARGE_SIZE else "small", ("small",), (LARGE,)
)
_CELLS = replace(ANY_EXTENTS, when=lambda size: size == "small")
_IMAGE = Sweep(BATCH.only(1, 2), CHANNELS.only(1, 3, 16), LARGE_VALUES)
SPACE_TO_DEPTH = _IMAGE.plus(scalar_values("block_size", 1, 2, 3, 4).mainly(2, 3, 4), _SIZE, _CELLS)
DEPTH_TO_SPACE = SPACE_TO_DEPTH.plus(replace(OUTPUT_CHANNELS.only(1, 3, 16), name="channels"))
_BLOCK = Property(
    "block", lambda given: spelled(given["block_shape"].data), ("2x2", "1x3", "4x2", "1x1")
)
SPACE_TO_BATCH = _IMAGE.plus(_BLOCK.mainly("2x2", "1x3", "4x2"), _SIZE, _CELLS)
BATCH_TO_SPACE = SPACE_TO_BATCH.plus(
    replace(BATCH.only(1, 2), read=lambda given: given["output"].shape[0])
)

_EXACT_FACTORS = ("4x6 to 8x12", "8x12 to 4x6", "5x7 to 5x7", "4x16 to 16x8", "3x5 to 24x40")
RESIZE = _IMAGE.plus(
    Property(
        "resizing",
        lambda given: " to ".join(spelled(image(given, name)[1:3]) for name in ("x", "output")),
        (*_EXACT_FACTORS, "5x7 to 13x9", "13x33 to 5x17", "1x1 to 4x5", "5x7 to 1x1"),
        ("65x129 to 97x130",),
    ).mainly("4x6 to 8x12", "8x12 to 4x6", "5x7 to 13x9", "13x33 to 5x17", "5x7 to 1x1"),
    Property(
        "target",
        lambda given: "a size" if given["width_scale"] is None else "a scale",
        ("a size", "a scale"),
    ).plain("a size", Version.V1_2),
    # The HAL does not say whether the scale, or the ratio of the sizes, places the samples.
    lambda target, resizing: target == "a size" or resizing in _EXACT_FACTORS,
    lambda resizing, channels: resizing != "65x129 to 97x130" or channels <= 17,
    lambda align_corners, half_pixel_centers: "false" in (align_corners, half_pixel_centers),
    depth=Depth.TYPED_PAIRS,
)
INSTANCES = _IMAGE.plus(
    Property("image", lambda given: spelled(image(given)[1:3]), ("2x3", "7x7", "4x16"), ("64x65",)),
    scalar_values("gamma", 1, -1.5),
    scalar_values("beta", 0, 0.75),
    scalar_values("epsilon", 2**-10, 0.5),
    magnitudes("large", "equal"),
    lambda image, type: image != "64x65" or type != "relaxed",
    lambda values, batch, channels: values != "equal" or batch * channels > 1,
)
REGIONS = _IMAGE.plus(
    _SIZE,
    sizes("regions", lambda given: given["rois"].shape[0], 1, 3, 17),
    Property("bins", lambda given: spelled(image(given, "output")[1:3]), ("1x1", "2x4", "7x7")),
    Property(
        "ratio", lambda given: paired(given["height_ratio"], given["width_ratio"]), (1, 2, "4x2")
    ),
    either_way("rois"),
    lambda batch, channels: batch * channels < 480,  # Or even a small x would be large.
)
SAMPLES = Property(
    "samples", lambda given: paired(given["height_samples"], given["width_samples"]), (0, 2, "1x3")
)
BOXES = Sweep(
    sizes("boxes", lambda given: given["x"].shape[0], 1, 17, 128, extreme=(2100,)),
    sizes("classes", lambda given: given["deltas"].shape[1] // 4, 1, 3, 8),
    sizes("batch", lambda given: given["image_sizes"].shape[0], 1, 3),
    either_way("deltas"),
    without=("deltas_quantization",),
)
