"""Whole networks with seeded weights. Expected values come from LiteRT's reference kernels.

A random deep network either dies out or amplifies every rounding error. Here each layer is scaled
and shifted by what it does to a few calibration images, so that it stays alive, and is kept mild
enough that a device which rounds differently still passes.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nnhal.client.cases import Case, Expected
from nnhal.common.model.graph import Array, ChannelQuant, Shape
from tools import litert
from tools.cases.families._formulas import NONE, RELU6, activation
from tools.cases.families._images import SAME, VALID
from tools.cases.families._weights import bias_of
from tools.cases.graph import FLOAT32, INT32, Graph, Kind, Value, quant8

PIXELS, CLASSES, FIRST_DEPTH = 96, 24, 8
# The stride and output depth of MobileNet v1's 13 blocks, at a quarter of its width.
BLOCKS = (
    (1, 16),
    (2, 32),
    (1, 32),
    (2, 64),
    (1, 64),
    (2, 128),
    *[(1, 128)] * 5,
    (2, 256),
    (1, 256),
)
# Weights in quantized steps. So few values keep the files small.
STEPS = np.array([-103, 0, 0, 103, -58, 58])
# The mean and deviation of each layer before its RELU6.
MEAN, DEVIATION = 1.7, 1.2
IMAGE, HIDDEN = quant8(1 / 128, 128), quant8(6 / 255, 0)
LOGITS, PROBABILITIES = quant8(0.04, 121), quant8(1 / 256, 0)


@dataclass(frozen=True)
class Convolution:
    """A layer, whose real filter is `steps` times `scale`."""

    name: str
    steps: Array
    stride: int = 1
    activation: int = RELU6
    scale: float = 1.0
    bias: Array | float = 0.0

    @property
    def channel_dim(self) -> int:
        return 3 if self.name == "DEPTHWISE_CONV_2D" else 0

    @property
    def depth(self) -> int:
        return self.steps.shape[self.channel_dim]

    def output_shape(self, x: Value) -> Shape:
        batch, height, width, _ = x.stored.shape
        return batch, height // self.stride, width // self.stride, self.depth

    def add(self, graph: Graph, label: str, x: Value, output: Value) -> None:
        kind = quant8(self.scale, 131) if label == "quant8" else FLOAT32
        if label == "per_channel":
            scales = np.float32(self.scale * graph.rng.choice([0.85, 1, 1.5, 2.5], self.depth))
            kind = Kind(label, channel_quant=ChannelQuant(tuple(scales.tolist()), self.channel_dim))
        filter = graph.constant(kind, (self.steps * self.scale).round(4))
        bias = bias_of(graph, x.kind, kind, np.broadcast_to(self.bias, self.depth))
        multiplier = [1] if self.channel_dim else []
        scalars = [SAME, self.stride, self.stride, *multiplier, self.activation]
        graph.operation(self.name, [x, filter, bias, *scalars], [output])

    def sums(self, images: Array) -> Array:
        """Returns the float result before the activation."""
        graph = Graph("calibration")
        x = graph.input(FLOAT32, images)
        output = graph.output(FLOAT32, np.zeros(self.output_shape(x)))
        replace(self, activation=NONE).add(graph, "float32", x, output)
        return litert.run(graph.case().model, [x.stored])[0].astype(np.float64)


def picture(seed: int) -> Array:
    """Draws one image: patches of colour at several sizes, in eighths within (-1, 1)."""
    rng, image = np.random.default_rng(seed), np.zeros((PIXELS, PIXELS, 3))
    for size in (96, 32, 12, 3):
        count = PIXELS // size
        image += rng.uniform(-0.4, 0.4, (count, count, 3)).repeat(size, 0).repeat(size, 1)
    return ((image * 8).round().clip(-7, 7) / 8)[None]


def calibrated(layer: Convolution, images: Array, mean: float, deviation: float) -> Convolution:
    """Returns `layer`, scaled and biased so that its sums have this mean and deviation."""
    sums = layer.sums(images).reshape(-1, layer.depth)
    scale = float(f"{deviation / np.sqrt(sums.var(0).mean()):.2g}")
    return replace(layer, scale=scale, bias=(mean - scale * sums.mean(0)).round(2))


@functools.cache
def layers() -> list[Convolution]:
    """Returns the 27 layers of the body, then the classifier."""
    rng = np.random.default_rng(1)
    body = [Convolution("CONV_2D", rng.choice(STEPS, (FIRST_DEPTH, 3, 3, 3)), 2)]
    for stride, depth in BLOCKS:
        depth_in = body[-1].depth
        # Mostly one sign within a filter: it passes the image on, and averages rounding errors.
        taps = rng.choice([-29, 29, 58, 103], (1, 3, 3, depth_in)) * rng.choice([-1, 1], depth_in)
        taps[0, 1, 1] = 103 * np.sign(taps.sum((0, 1, 2)))
        body.append(Convolution("DEPTHWISE_CONV_2D", taps, stride))
        body.append(Convolution("CONV_2D", rng.choice(STEPS[:4], (depth, 1, 1, depth_in))))
    images = np.concatenate([picture(seed) for seed in range(16)])
    for index, layer in enumerate(body):
        body[index] = calibrated(layer, images, MEAN, DEVIATION)
        images = activation(body[index].sums(images), RELU6)
    classifier = Convolution("CONV_2D", rng.choice(STEPS, (CLASSES, 1, 1, depth)), activation=NONE)
    return [*body, calibrated(classifier, images.mean((1, 2), keepdims=True), 0, 1)]


def mobilenet(label: str) -> Case:
    """Returns a MobileNet that outputs probabilities and, unless it is relaxed, logits."""
    graph = Graph(f"mobilenet_v1_{label}")
    quantized = label in ("quant8", "per_channel")
    kinds = (IMAGE, HIDDEN, LOGITS, PROBABILITIES) if quantized else (FLOAT32,) * 4
    image, hidden, logit, probability = kinds
    *body, classifier = layers()

    x = graph.input(image, picture(100))
    for layer in body:
        x, previous = graph.temporary(hidden, np.zeros(layer.output_shape(x))), x
        layer.add(graph, label, previous, x)
    _, height, width, depth = x.stored.shape
    pooled = graph.temporary(hidden, np.zeros((1, 1, 1, depth)))
    graph.operation("AVERAGE_POOL_2D", [x, VALID, 1, 1, width, height, NONE], [pooled])
    scores = graph.temporary(logit, np.zeros((1, 1, 1, CLASSES)))
    classifier.add(graph, label, pooled, scores)
    probabilities = graph.output(probability, np.zeros((1, CLASSES)))
    # Half precision through 28 layers is further off in the logits than the tolerance allows.
    logits = (graph.temporary if label == "relaxed" else graph.output)(
        logit, np.zeros((1, CLASSES))
    )
    graph.operation("RESHAPE", [scores, graph.constant(INT32, [1, CLASSES])], [logits])
    graph.operation("SOFTMAX", [logits, 1.0], [probabilities])

    case = graph.case(relaxed=label == "relaxed")
    outputs = litert.run(case.model, case.inputs)
    return replace(case, outputs=tuple(map(Expected.of, outputs)))


def cases() -> Iterator[Case]:
    return map(mobilenet, ("float32", "quant8", "relaxed", "per_channel"))
