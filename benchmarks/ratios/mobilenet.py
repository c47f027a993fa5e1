"""MobileNet v2 in float32 with random weights, as a HAL model and in eager PyTorch."""

import functools
import math
from typing import NamedTuple

import numpy as np

from benchmarks.ratios.turns import Timer
from nnhal.client import ModelBuilder

_IMAGE = (1, 224, 224, 3)
_LAST_SIDE = 7
# Each stage's expansion, channels, blocks and first stride.
_STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
_STAGES += [(6, 160, 3, 2), (6, 320, 1, 1)]


class _Convolution(NamedTuple):
    weight: np.ndarray  # In torch's order: outputs, a group's inputs, rows, columns.
    bias: np.ndarray
    stride: int
    is_linear: bool

    @property
    def is_depthwise(self):
        return self.weight.shape[1] == 1


def _weights():
    """The blocks, each a list of convolutions and whether it adds its input; and the classifier."""
    random = np.random.default_rng(0)

    def layer(*shape, stride=1, is_linear=False):
        # This keeps the values' size from layer to layer.
        deviation = math.sqrt((1 if is_linear else 2) / math.prod(shape[1:]))
        weight, bias = random.normal(0, deviation, shape), random.normal(0, 0.1, shape[0])
        return _Convolution(weight.astype(np.float32), bias.astype(np.float32), stride, is_linear)

    blocks, before = [([layer(32, 3, 3, 3, stride=2)], False)], 32
    for expansion, after, count, first_stride in _STAGES:
        for stride in (first_stride, *[1] * (count - 1)):
            wide = before * expansion
            layers = [layer(wide, before, 1, 1)] if expansion > 1 else []
            layers += [
                layer(wide, 1, 3, 3, stride=stride),
                layer(after, wide, 1, 1, is_linear=True),
            ]
            blocks.append((layers, stride == 1 and before == after))
            before = after
    blocks.append(([layer(1280, before, 1, 1)], False))
    return blocks, layer(1000, 1280, 1, 1, is_linear=True)


class FloatMobileNet:
    """The work. What is expected of it comes from the reference's kernels."""

    atol = 1e-4

    @property
    def model(self):
        return self._builder.model

    @functools.cached_property
    def _builder(self):
        builder = ModelBuilder()

        def convolve(x, layer):
            margin = layer.weight.shape[2] // 2
            options = {f"padding_{side}": margin for side in ("left", "right", "top", "bottom")}
            options |= {"stride_width": layer.stride, "stride_height": layer.stride}
            options["activation"] = "none" if layer.is_linear else "relu6"
            add = builder.depthwise_conv_2d if layer.is_depthwise else builder.conv_2d
            weight = np.moveaxis(layer.weight, 0 if layer.is_depthwise else 1, -1)
            return add(x, weight, layer.bias, **options)

        x, (blocks, classifier) = builder.input(_IMAGE), _weights()
        for layers, is_residual in blocks:
            y = functools.reduce(convolve, layers, x)
            x = builder.add(x, y) if is_residual else y
        x = builder.average_pool_2d(x, filter_width=_LAST_SIDE, filter_height=_LAST_SIDE)
        builder.finish(convolve(x, classifier))
        return builder

    @functools.cached_property
    def examples(self):
        images = np.random.default_rng(0).uniform(-1, 1, (2, *_IMAGE)).astype(np.float32)
        return [(x, self._builder.case("image", [x]).outputs[0].values) for x in images]


def eager_timer(device, examples, atol):
    """The copies from and to numpy are timed."""
    import torch
    from torch import nn

    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    def modules(layers):
        for layer in layers:
            after, before, size, _ = layer.weight.shape
            groups = after if layer.is_depthwise else 1
            module = nn.Conv2d(before * groups, after, size, layer.stride, size // 2, groups=groups)
            module.weight.data, module.bias.data = map(torch.tensor, (layer.weight, layer.bias))
            yield module
            if not layer.is_linear:
                yield nn.ReLU6(inplace=True)

    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False  # The driver keeps to float32 too.
    torch.backends.cudnn.benchmark = True
    blocks, classifier = _weights()
    network = nn.Sequential(
        *((Residual if adds else nn.Sequential)(*modules(layers)) for layers, adds in blocks),
        nn.AvgPool2d(_LAST_SIDE),
        *modules([classifier]),
    )
    network.eval().to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def run(image):
        scores = network(torch.from_numpy(image).to(device).permute(0, 3, 1, 2))
        return scores.permute(0, 2, 3, 1).cpu().numpy()

    return Timer(run, examples, atol)
