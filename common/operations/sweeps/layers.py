"""The properties of convolutions, pools and the fully connected layer."""

import functools
from dataclasses import replace
from typing import Final

from nnhal.common.model.enums import PaddingCode, Version
from nnhal.common.model.graph import Shape
from nnhal.common.operations.layout import nhwc_shape
from nnhal.common.operations.properties import Depth, Operands, Property, Rule, Sweep, Value
from nnhal.common.operations.sweeps.basic import (
    LARGE_VALUES,
    STEPS,
    is_not_all_clamped,
    is_quantized,
    pair,
    paired,
    place_of_zero,
    quantization_of,
    scalar_values,
    sizes,
    spelled,
)

# The fewest rows at which the window fits into a "tall" image.
TALL: Final = 24
# The fewest cells in a pool's "huge" window.
HUGE: Final = 2048
# The height of an image that is just as high as the window, as in a convolution along time.
ONE_WINDOW: Final = "the window's"
# More channels than a table of scales or biases is likely to hold.
VERY_DEEP: Final = 1030
SIDES: Final = ("top", "bottom", "left", "right")
# The lowest value of input scale * weights scale / output scale in each class.
MULTIPLIERS: Final = {"far above 1": 8.0, "above 1": 1.0, "below 1": 2.0**-17, "far below 1": 0.0}


def image(given: Operands, name: str = "x") -> Shape:
    return nhwc_shape(given[name].shape, given["nchw"])


@functools.cache
def explicit_pads(padding: Value, kernel: Value) -> Shape:
    """Returns the cells that an explicit padding adds on each of SIDES."""
    height, width = pair(kernel)
    return {
        "explicit and even": (height // 2, height // 2, width // 2, width // 2),
        "explicit and uneven": (height - 1, 0, (width - 1) // 2, width - 1),
    }.get(str(padding), (0, 0, 0, 0))


def _both(name: str) -> Property:
    def read(given: Operands) -> Value:
        return paired(given[f"{name}_height"], given[f"{name}_width"])

    return Property(name, read, (1,), class_of=lambda value: value in (1, 2) and value)


def _padding(given: Operands) -> Value:
    if given["padding"] is not None:
        return PaddingCode(given["padding"]).name
    top, bottom, left, right = (given[f"padding_{side}"] for side in SIDES)
    if (top, left) != (bottom, right):
        return "explicit and uneven"
    return "explicit and even" if top or left else "explicit and zero"


def _height(given: Operands, span: int = 1) -> Value:
    height = image(given)[1]
    return "tall" if height - span + 1 >= TALL else ("even", "odd")[height % 2]


def _filtered_height(given: Operands) -> Value:
    span = (given["filter"].shape[1] - 1) * given["dilation_height"] + 1
    return ONE_WINDOW if image(given)[1] == span else _height(given, span)


def _pool_kernel(given: Operands) -> Value:
    height, width = given["filter_height"], given["filter_width"]
    if (height, width) == image(given)[1:3]:
        return "huge" if height * width >= HUGE else "global"
    return spelled((height, width))


def _fits(kernel: str, dilation: Value, padding: str, width: int) -> bool:
    pads = explicit_pads(padding, kernel)
    if padding in ("explicit and even", "explicit and uneven") and not any(pads):
        return False
    return padding == "SAME" or width + sum(pads[2:]) > (pair(kernel)[1] - 1) * pair(dilation)[1]


def _pool_fits(kernel: str, padding: str, width: int) -> bool:
    return padding == "VALID" if kernel in ("global", "huge") else _fits(kernel, 1, padding, width)


def _is_affordable(channels: int, output_channels: int, width: int) -> bool:
    return output_channels < VERY_DEEP or (channels <= 17 and width <= 8)


def _spreads(kernel: str, stride: Value, padding: str, width: int) -> bool:
    """Returns whether a transposed convolution has an output, and no negative padding."""
    if padding == "SAME":
        return all(taps >= step for taps, step in zip(pair(kernel), pair(stride), strict=True))
    whole = (width - 1) * pair(stride)[1] + pair(kernel)[1]
    return _fits(kernel, 1, padding, whole) and whole > sum(explicit_pads(padding, kernel)[2:])


def _weighted(name: str) -> tuple[Property | Rule, ...]:
    """Declares the values and the quantization of an operation whose weights are `name`."""

    def multiplier(given: Operands) -> Value:
        weights = given[name]
        scale = max(weights.channel_quant.scales) if weights.channel_quant else weights.scale
        found = given["x"].scale * scale / given["output"].scale
        return next(kind for kind, lowest in MULTIPLIERS.items() if found >= lowest)

    def zero_point(given: Operands) -> Value:
        # Converters make signed weights symmetric, and unsigned ones not.
        usual = "centre" if given[name].dtype.kind == "i" else "inside"
        place = place_of_zero(given[name])
        return "usual" if place == usual else place if place.endswith("est") else "unusual"

    return (
        replace(LARGE_VALUES, when=lambda type: not is_quantized(type)),
        Property(
            f"{name}_zero_point",
            zero_point,
            ("usual",),
            rare=("unusual", "lowest", "highest"),
            when=lambda type: is_quantized(type) and "channel" not in type,
        ),
        Property(
            "multiplier",
            multiplier,
            ("below 1",),
            ("far below 1",),
            optional=("above 1", "far above 1"),
            since={"above 1": Version.V1_2, "far above 1": Version.V1_2},
            when=is_quantized,
        ),
        replace(quantization_of("output", like_x=False), when=is_quantized),
        is_not_all_clamped,
    )


_USUAL_STEPS = (1, 3, 4, 8, 10, 17, 64, 129)
BATCH = Property(
    "batch", lambda given: image(given)[0], (1, 2, 3, 4, 5, 9), class_of=lambda count: count == 1
).mainly(1, 2, 3)
CHANNELS = sizes("channels", lambda given: image(given)[3], 2, *STEPS)
OUTPUT_CHANNELS = sizes("output_channels", lambda given: image(given, "output")[3], 2, *STEPS)
WIDTH = Property(
    "width",
    lambda given: image(given)[2],
    (1, 3, 4, 7, 8, 14, 16, 17, 32, 33, 64, 65, 128, 131, 260),
    class_of=lambda width: width % 2,
)
HEIGHT = Property("height", _height, ("odd", "even"), ("tall",))
KERNEL = Property(
    "kernel",
    lambda given: spelled(given["filter"].shape[1:3]),
    ("1x1", "2x2", "3x3", "4x4", "5x5", "7x7", "9x9", "1x3", "1x7", "3x1", "7x1", "2x3"),
    class_of=lambda kernel: kernel[0] == kernel[-1] and kernel,
).mainly("1x1", "2x2", "3x3", "5x5", "7x7", "1x7", "3x1", "2x3")
STRIDE = replace(_both("stride"), common=(1, 2, 3, 4, "1x2", "2x1")).mainly(1, 2, 3, "1x2", "2x1")
DILATION = replace(
    _both("dilation"),
    optional=(2, "3x2"),
    more=(6,),
    once=True,
    since=dict.fromkeys((2, "3x2", 6), Version.V1_2),
)
_WINDOW = Sweep(
    KERNEL,
    STRIDE,
    Property(
        "padding",
        _padding,
        ("SAME", "VALID", "explicit and even", "explicit and uneven", "explicit and zero"),
        class_of=lambda padding: padding[0],
    ),
    BATCH,
    HEIGHT,
    WIDTH.mainly(3, 4, 8, 17, 32, 65, 131),
    CHANNELS.mainly(*_USUAL_STEPS),
    triples=True,
)
_FILTERED = _WINDOW.plus(*_weighted("filter"), without=("filter_quantization",))
_OFTEN_FILTERED = _FILTERED.plus(
    replace(HEIGHT, read=_filtered_height, extreme=("tall", ONE_WINDOW)),
    DILATION,
    _fits,
    # As in DeepLab. A larger kernel would span so many rows that one test took seconds.
    lambda dilation, kernel: dilation != 6 or kernel == "3x3",
    depth=Depth.TYPED_PAIRS,
)
# Few networks have grouped or transposed convolutions, and so those get fewer values.
_SELDOM_FILTERED = _FILTERED.plus(
    WIDTH.mainly(3, 8, 17),
    KERNEL.mainly("1x1", "2x2", "3x3", "5x5", "3x1"),
    STRIDE.mainly(1, 2, "1x2"),
)

CONVOLUTION = _OFTEN_FILTERED.plus(
    replace(OUTPUT_CHANNELS, extreme=(VERY_DEEP,)).mainly(*_USUAL_STEPS), _is_affordable
)
DEPTHWISE = _OFTEN_FILTERED.plus(
    replace(CHANNELS, extreme=(VERY_DEEP,)).mainly(*_USUAL_STEPS),
    replace(
        scalar_values("depth_multiplier", 1, 2, 3, 4, 8, 16), class_of=lambda count: count == 1
    ).mainly(1, 2, 3),
    lambda depth_multiplier, channels: depth_multiplier == 1 or depth_multiplier * channels <= 400,
    lambda channels, width: _is_affordable(1, channels, width),
)
GROUPED = _SELDOM_FILTERED.plus(
    replace(scalar_values("num_groups", 1, 2, 3, 8), class_of=lambda count: count == 1),
    # Both are counted in one group.
    replace(CHANNELS, read=lambda given: given["filter"].shape[3]).mainly(1, 3, 8),
    replace(OUTPUT_CHANNELS, read=lambda given: given["bias"].size // given["num_groups"]).mainly(
        1, 4, 17
    ),
    lambda num_groups, channels: num_groups * channels <= 260,
    lambda num_groups, output_channels: num_groups * output_channels <= 260,
    lambda kernel, padding, width: _fits(kernel, 1, padding, width),
)
TRANSPOSED = _SELDOM_FILTERED.plus(
    KERNEL.mainly("1x1", "2x2", "3x3", "4x4", "3x1"),
    CHANNELS.mainly(3, 8, 17),
    OUTPUT_CHANNELS.mainly(1, 3, 16),
    _spreads,
)
_POOL = _WINDOW.plus(
    replace(
        KERNEL,
        read=_pool_kernel,
        common=(*KERNEL.common, "global"),
        extreme=("huge",),
        class_of=lambda kernel: kernel if kernel in ("1x1", "2x2", "3x3", "global") else "",
    ),
    WIDTH.mainly(3, 4, 8, 17, 32, 65),
    CHANNELS.mainly(1, 3, 8, 17, 64, 129),
    LARGE_VALUES,
    _pool_fits,
    lambda kernel, height: kernel != ("global" if height == "tall" else "huge"),
    # A relaxed sum may overflow, as the HAL gives it only the range of float16.
    lambda kernel, type: kernel != "huge" or type != "relaxed",
    # A clamp would hide a sum that has overflowed.
    lambda kernel, activation: kernel != "huge" or activation == "NONE",
    depth=Depth.TYPED_VALUES,
)
POOL = _POOL.plus(
    # With the highest zeroPoint, no value is above zero.
    lambda zero_point, activation: zero_point != "highest" or activation in ("NONE", "RELU1")
)
# Few networks have one.
L2_POOL = _POOL.plus(
    _POOL.properties["kernel"].mainly("2x2", "3x3", "2x3", "global"),
    STRIDE.mainly(1, 2, "1x2"),
    WIDTH.mainly(3, 8, 17),
    CHANNELS.mainly(3, 8, 17),
)
DENSE = Sweep(
    sizes("input_size", lambda given: given["weights"].shape[1], 2, *STEPS, extreme=(4099,)).mainly(
        *_USUAL_STEPS
    ),
    sizes("units", lambda given: given["weights"].shape[0], 2, *STEPS, extreme=(VERY_DEEP,)).mainly(
        *_USUAL_STEPS
    ),
    sizes("batch", lambda given: given["output"].shape[0], *STEPS, 2).mainly(1, 2, 4, 17),
    *_weighted("weights"),
    lambda input_size, units: input_size * units < 600_000,
    depth=Depth.TYPED_PAIRS,
    triples=True,
    without=("weights_quantization",),
)
