"""A MobileNet v2 with random weights, run by PyTorch's NNAPI back end and by eager PyTorch.

hal-client exec -- python examples/ndk/mobilenet.py
"""

import torch
from torch import nn
from torch.backends._nnapi.prepare import convert_model_to_nnapi

# For each stage: how much a block expands, its channels, the blocks, and the first one's stride.
STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
STAGES += [(6, 160, 3, 2), (6, 320, 1, 1)]


def convolution(before, after, size=1, stride=1, groups=1, is_linear=False):
    """A layer whose batch normalization is already folded in."""
    layer = nn.Conv2d(before, after, size, stride, size // 2, groups=groups)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear" if is_linear else "relu")
    return layer if is_linear else nn.Sequential(layer, nn.ReLU6())


class Block(nn.Module):
    def __init__(self, before, after, stride, expansion):
        super().__init__()
        wide = before * expansion
        self.is_residual = stride == 1 and before == after
        self.layers = nn.Sequential(
            *[convolution(before, wide)] * (expansion > 1),
            convolution(wide, wide, 3, stride, groups=wide),
            convolution(wide, after, is_linear=True),
        )

    def forward(self, x):
        return x + self.layers(x) if self.is_residual else self.layers(x)


torch.manual_seed(0)
layers, channels = [convolution(3, 32, 3, 2)], 32
for expansion, width, count, stride in STAGES:
    for number in range(count):
        layers.append(Block(channels, width, 1 if number else stride, expansion))
        channels = width
layers += [
    convolution(channels, 1280),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(1280, 1000),
]
network = nn.Sequential(*layers).eval()

image = torch.rand(1, 3, 224, 224).contiguous(memory_format=torch.channels_last)
image.nnapi_nhwc = True
with torch.no_grad():
    eager = network(image)
    scores = convert_model_to_nnapi(torch.jit.trace(network, image), [image])(image)

print(f"class {scores.argmax()}, and in eager PyTorch {eager.argmax()}")
difference = (scores - eager).abs().max() / eager.max()
print(f"largest difference, as a share of the top score: {difference:.1e}")
