"""Operands of convolutions and matrix products, whose results must be neither clamped nor flat."""

import math

import numpy as np

from nnhal.client.vts.graphs.draw import coarse
from nnhal.client.vts.sweep.assembly import Arguments
from nnhal.client.vts.sweep.maker import Maker, zero_point
from nnhal.client.vts.sweep.recipes.images import laid_out, window
from nnhal.client.vts.sweep.recipes.recipe import recipe
from nnhal.common.model.graph import Array, ChannelQuant, Shape
from nnhal.common.model.quantization import as_float32
from nnhal.common.operations.aliases import I32, Q8_PER_CHANNEL
from nnhal.common.operations.layout import stored_shape
from nnhal.common.operations.sweeps.basic import pair

# A sum's bound grows faster with its terms than its value does, so long filters are mostly zero.
_MOST_TERMS = {"half": 24, "single": 512}
_FEW_TERMS = 4
# For each multiplier: its range, the most steps in x and in a weight, and the most terms.
_REQUANTIZING = {
    "below 1": (2.0**-16, 0.9, 255, 255, 256),
    "far below 1": (2.0**-20, 2.0**-18.5, 255, 255, math.inf),
    "above 1": (1.1, 3.7, 6, 3, 8),
    "far above 1": (9.3, 41.0, 2, 1, 3),
}


def _weights(maker: Maker, shape: Shape, channel_dim: int) -> Array:
    """Draws noise that is large in the first and last term of each sum, which a loop may miss."""
    noise = np.moveaxis(maker.noise(shape), channel_dim, 0)
    terms = noise.reshape(len(noise), -1)
    if terms.shape[1] > _FEW_TERMS:
        terms[:, [0, -1]] = np.copysign(0.75, terms[:, [0, -1]]) + terms[:, [0, -1]] / 4
    return np.moveaxis(terms.reshape(noise.shape), 0, channel_dim)


def _thinned(maker: Maker, weights: Array, channel_dim: int, most: float) -> Array:
    """Zeroes all but about `most` terms of each sum. The first and the last stay."""
    rows = np.moveaxis(weights, channel_dim, 0)
    if (terms := rows[0].size) <= most:
        return weights
    kept = maker.dice.uniform(0, terms, (len(rows), terms)) < most - 2
    kept[:, [0, -1]] = True
    return np.moveaxis(rows * kept.reshape(rows.shape), 0, channel_dim)


def _layer(
    maker: Maker, noise: Array, name: str, shape: Shape, arguments: Arguments, channel_dim: int = 0
) -> Arguments:
    """Adds x, the weights called `name`, and the bias to `arguments`."""
    channels = shape[channel_dim]
    terms = math.prod(shape) // channels
    # The usual size of a result.
    spread = {"RELU1": 0.7, "RELU6": 3.0}.get(maker["activation"], 2.0)
    if maker["multiplier"]:
        return _quantized_layer(maker, noise, name, shape, arguments, channel_dim, spread)
    most = _MOST_TERMS["half" if maker.is_half else "single"]
    reach = maker.reach(1e10, 64, ordinary=2) if maker["values"] == "large" else 2
    weights = _thinned(maker, _weights(maker, shape, channel_dim), channel_dim, most)
    return arguments | {
        "x": maker.spanning("x", noise, reach),
        name: maker.spanning(name, weights, 3 * spread / reach / math.sqrt(min(terms, most))),
        "bias": maker.spanning("bias", maker.noise([channels]), spread / 2),
    }


def _steps(noise: Array, zero: int, dtype: np.dtype[np.generic], most: int) -> Array:
    """Spreads `noise` over the values that a type holds within `most` steps of `zero`."""
    limits = np.iinfo(dtype.name)
    low, high = max(limits.min - zero, -most), min(limits.max - zero, most)
    return np.asarray(np.rint(low + (noise + 1) / 2 * (high - low)))


def _weights_zero_point(maker: Maker, name: str) -> int:
    kind, place = maker.type_of(name), maker[f"{name}_zero_point"]
    if place in ("usual", "unusual"):
        place = "centre" if (place == "usual") == (kind.dtype.kind == "i") else 0.55
    return zero_point(kind, place or "centre")


def _quantized_layer(
    maker: Maker,
    noise: Array,
    name: str,
    shape: Shape,
    arguments: Arguments,
    channel_dim: int,
    spread: float,
) -> Arguments:
    """Draws whole steps first, and then the scales and the bias that suit their sums."""
    lowest, highest, x_most, weight_most, most_terms = _REQUANTIZING[maker["multiplier"]]
    kind, channels = maker.type_of(name), shape[channel_dim]
    x_zero = zero_point(maker.type_of("x"), maker["zero_point"])
    weight_zero = _weights_zero_point(maker, name)
    x = _steps(noise, x_zero, maker.type_of("x").dtype, x_most)
    weights = _steps(_weights(maker, shape, channel_dim), weight_zero, kind.dtype, weight_most)
    if maker[f"{name}_zero_point"] in ("usual", None) and not weight_zero:
        weights = weights.clip(-127)  # As converters write symmetric weights.
    weights = _thinned(maker, weights, channel_dim, most_terms)
    # Unequal scales expose a device that takes those of another channel.
    factors = 0.65 + 0.35 * maker.noise([channels]) if kind is Q8_PER_CHANNEL else np.ones(channels)
    factors /= factors.max()
    scaled = weights * factors.reshape(-1, *(1,) * (len(shape) - 1 - channel_dim))
    sums = maker.evaluate(arguments | {"x": x, name: scaled, "bias": np.zeros(channels)})
    centre = round(float(sums.mean(dtype=np.float64)))
    deviation = max(
        float(sums.std(dtype=np.float64)), np.abs(x).max() * np.abs(scaled).max() / 8, 1
    )
    # The number of output steps in one deviation.
    width = 90 if maker["saturation"] == "reached" else 36
    multiplier = min(max(width / coarse(deviation) * 0.97, lowest), highest)
    # Where the sums vary too little to fill the output's range, the bias does.
    variety = width / multiplier * (0.6 if multiplier * deviation > width / 4 else 2)
    bias = (maker.noise([channels]) * variety - centre) / factors

    x_scale, output_scale = as_float32(0.023), as_float32(spread / width)
    scale = as_float32(multiplier * output_scale / x_scale)
    place = maker["output_quantization"].split()[0]
    maker.output = (
        output_scale,
        zero_point(maker.type_of("output"), 0.47 if place == "its" else place),
    )
    if kind is Q8_PER_CHANNEL:
        scales = ChannelQuant(tuple((scale * factors).astype(np.float32).tolist()), channel_dim)
        stored = maker.storing(name, weights, channels=scales)
    else:
        stored = maker.storing(name, weights + weight_zero, scale, weight_zero)
    return arguments | {
        "x": maker.storing("x", x + x_zero, x_scale, x_zero),
        name: stored,
        "bias": maker.storing("bias", bias, x_scale * stored.scale),
    }


@recipe("CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D")
def _convolution(maker: Maker) -> Arguments:
    groups, taps = maker["num_groups"] or 1, pair(maker["kernel"])
    depth_out = maker["output_channels"] * groups
    image, arguments = window(maker, maker["kernel"], maker["channels"] * groups, depth_out)
    if maker.op.name == "TRANSPOSE_CONV_2D" and "padding" in arguments:
        sides = (
            size * stride if maker["padding"] == "SAME" else (size - 1) * stride + span
            for size, stride, span in zip(image[1:3], pair(maker["stride"]), taps, strict=True)
        )
        shape = (image[0], *sides, depth_out)
        arguments["output_shape"] = stored_shape(shape, maker["layout"] == "NCHW")
    noise = laid_out(maker, maker.noise(image))
    return _layer(maker, noise, "filter", (depth_out, *taps, maker["channels"]), arguments)


@recipe("DEPTHWISE_CONV_2D")
def _depthwise(maker: Maker) -> Arguments:
    depth_out = maker["channels"] * maker["depth_multiplier"]
    image, arguments = window(maker, maker["kernel"], maker["channels"], depth_out)
    shape = (1, *pair(maker["kernel"]), depth_out)
    return _layer(maker, laid_out(maker, maker.noise(image)), "filter", shape, arguments, 3)


@recipe("FULLY_CONNECTED")
def _dense(maker: Maker) -> Arguments:
    batch, size = maker["batch"], maker["input_size"]
    rows = 2 - size % 2
    shape = {2: (batch, size), 3: (1, batch, size), 4: (batch, rows, 1, size // rows)}[
        maker["rank"]
    ]
    return _layer(maker, maker.noise(shape), "weights", (maker["units"], size), {})


@recipe("BATCH_MATMUL")
def _matrix_product(maker: Maker) -> Arguments:
    batch = (maker["batch"], maker["heads"])[: maker["rank"] - 2]
    terms, columns = maker["input_size"], maker["columns"]
    x = maker.noise((*batch, maker["rows"], terms))
    y = _weights(maker, (math.prod(batch) * columns, terms), 0)

    def as_operands(x: Array, y: Array) -> tuple[Array, Array]:
        y = y.reshape(*batch, columns, terms)
        return (
            x.swapaxes(-1, -2) if maker["adj_x"] == "true" else x,
            y if maker["adj_y"] == "true" else y.swapaxes(-1, -2),
        )

    if not maker["multiplier"]:
        most = min(terms, _MOST_TERMS["half" if maker.is_half else "single"])
        x, y = as_operands(x, _thinned(maker, y, 0, most))
        reach, y_reach = maker.reach(1e10, 64, ordinary=2), 3 / math.sqrt(most)
        if maker.type_of("x") is I32:  # Large sums fit 32 bits, but not float32's 24.
            reach = y_reach = math.sqrt(2**30 / most) if maker["values"] == "large" else 100
        return {"x": maker.spanning("x", x, reach), "y": maker.spanning("y", y, y_reach)}
    lowest, highest, x_most, y_most, most = _REQUANTIZING[maker["multiplier"]]
    kind = maker.type_of("x")
    x_zero, y_zero = (zero_point(kind, maker[name]) for name in ("zero_point", "y_zero_point"))
    y = _steps(y, y_zero, kind.dtype, y_most)
    x, y = as_operands(
        _steps(x, x_zero, kind.dtype, x_most), y if highest < 1 else _thinned(maker, y, 0, most)
    )
    # With scales of 1, the output's is the number of units of a sum in one of its steps.
    step, zero = maker.fitted(maker.evaluate({"x": x, "y": y}))
    x_scale, y_scale = as_float32(0.023), as_float32(0.0071)
    multiplier = min(max(1 / step, lowest if lowest > 1 else 0), highest)
    maker.output = as_float32(x_scale * y_scale / multiplier), zero
    return {
        "x": maker.storing("x", x + x_zero, x_scale, x_zero),
        "y": maker.storing("y", y + y_zero, y_scale, y_zero),
    }
