"""The layers that people deploy, each with seeded weights. architectures.txt has their shapes."""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nnhal.client.vts.graphs.kinds import (
    KINDS,
    Groups,
    Kind,
    any_kind,
    choices,
    each_kind,
    each_type,
)
from nnhal.client.vts.graphs.network import Network, Written
from nnhal.common.model.enums import Version
from nnhal.common.model.tensor import Tensor

_OPERATIONS = {
    "conv": "CONV_2D",
    "dw": "DEPTHWISE_CONV_2D",
    "max": "MAX_POOL_2D",
    "avg": "AVERAGE_POOL_2D",
    "fc": "FULLY_CONNECTED",
    "mean": "MEAN",
    "resize": "RESIZE_BILINEAR",
    "softmax": "SOFTMAX",
}
_LAYER = re.compile(
    r"(?P<op>[a-z]+)(?P<size>[\dx]*)(/(?P<stride>[\dx]+))?(d(?P<dilation>\d+))?(?P<valid>v?)"
    r"(:(?P<depth>\d+))?(?P<mark>[*!]?)"
)
_REDUCED, _PRODUCTS = 8, 10**8


@dataclass(frozen=True)
class Layer:
    """One operation on an image of `extents` and `channels`, which gives `depth` channels."""

    op: str
    extents: tuple[int, ...]
    channels: int
    depth: int
    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: int
    valid: bool

    @property
    def name(self) -> str:
        """A name such as conv3x3s2_224x224x3_32."""
        window = _joined(self.size) * (self.op not in ("fc", "mean", "softmax"))
        window += f"s{_joined(self.stride)}" * (self.stride != (1, 1))
        window += f"d{self.dilation}" * (self.dilation > 1) + "v" * self.valid
        return f"{self.op}{window}_{_joined((*self.extents, self.channels))}_{self.depth}"

    @property
    def form(self) -> object:
        """What a device chooses a kernel by, whatever the size of the image."""
        return self.op, self.size, self.stride, self.dilation, self.valid

    @property
    def is_cheap(self) -> bool:
        depth = self.depth if self.op in ("conv", "fc") else 1
        return math.prod((*self.result_extents, *self.size, self.channels, depth)) <= _PRODUCTS

    @property
    def spans(self) -> tuple[int, ...]:
        return tuple((taps - 1) * self.dilation + 1 for taps in self.size)

    @property
    def result_extents(self) -> tuple[int, ...]:
        if self.op in ("mean", "resize"):
            return self.size
        axes = zip(self.extents, self.spans, self.stride, strict=True)
        return tuple((n - (span if self.valid else 1)) // step + 1 for n, span, step in axes)

    def reduced(self) -> "Layer":
        """Returns the layer on a small image, which strides and padding divide in the same way."""
        if self.op == "resize":
            extents = tuple(min(n, _REDUCED + 1) for n in self.extents)
            sizes = zip(self.size, extents, self.extents, strict=True)
            size = tuple(
                (new - 1) * (n - 1) // (old - 1) + 1 if old > 1 else _REDUCED
                for new, n, old in sizes
            )
            return replace(self, extents=extents, size=size)
        least = (max(_REDUCED, span + 2) for span in self.spans)
        axes = zip(self.extents, least, self.stride, strict=True)
        return replace(self, extents=tuple(min(n, low + (n - low) % (2 * s)) for n, low, s in axes))

    def version(self, kind: Kind) -> Version | None:
        version = kind.version([_OPERATIONS[self.op]])
        return version if version is None or self.dilation == 1 else max(version, Version.V1_2)

    def write(self, net: Network) -> list[Tensor]:
        net.room = 0  # As a converter calibrates it.
        name, shape = _OPERATIONS[self.op], (1, *self.extents, self.channels)
        given: dict[str, Any] = {}
        if self.op in ("fc", "softmax"):
            shape = (1, self.channels)
        # Channels differ in level, so that pooling many values does not even them out.
        real = net.dice.uniform(-1, 1, shape) + net.dice.uniform(-0.5, 1, shape[-1:])
        if self.op == "softmax":
            real = 4 * real**3
        elif self.op == "mean":
            given = {"axes": (1, 2), "keep_dims": 1}
        elif self.op == "resize":
            given = {"output_height": self.size[0], "output_width": self.size[1]}
        elif self.op != "fc":
            given = {"size": self.size, "stride": self.stride, "dilation": self.dilation}
            given["padding"] = "valid" if self.valid else "same"
        if self.op in ("conv", "dw", "fc"):
            clamps = net.dice.pick(("none", "relu", "relu6")) if self.depth >= 16 else "none"
            given |= {"depth": self.depth, "activation": clamps}
        return [net(name, net.input_of(np.asarray(real)), **given)]


def _joined(numbers: tuple[int, ...]) -> str:
    return "x".join(map(str, numbers))


def _pair(text: str | None) -> tuple[int, ...]:
    numbers = [int(number) for number in (text or "1").split("x")]
    return numbers[0], numbers[-1]


@functools.cache
def deployed_layers() -> Mapping[Layer, bool]:
    """Returns each layer at full and at reduced size, and whether it is marked."""
    layers: dict[Layer, bool] = {}
    for line in Path(__file__).with_name("architectures.txt").read_text("utf-8").splitlines():
        if not line or line.startswith("#"):
            continue
        shape, *words = line.split()
        *sizes, channels = map(int, shape.split("x"))
        extents = tuple(sizes)
        for word in words:
            parts = _LAYER.fullmatch(word)
            assert parts, word
            depth, dilation = int(parts["depth"] or channels), int(parts["dilation"] or 1)
            size, stride, valid = _pair(parts["size"]), _pair(parts["stride"]), bool(parts["valid"])
            layer = Layer(parts["op"], extents, channels, depth, size, stride, dilation, valid)
            for each, mark in ((layer, "!"), (layer.reduced(), "*")):
                layers[each] = layers.get(each, False) or parts["mark"] == mark
            extents, channels = layer.result_extents, depth
    return layers


def layer_tests(version: Version, exhaustive: bool) -> Iterator[Written]:
    """Yields each layer in the kinds for which it needs this version.

    A default run has the marked layers in each type, and other cheap forms of window in one.
    """
    layers = deployed_layers()
    forms = {layer.form for layer, is_marked in layers.items() if is_marked}
    for layer, is_marked in layers.items():
        groups: Groups = each_type if is_marked else each_kind
        if layer.form not in forms and layer == layer.reduced() and layer.is_cheap:
            forms.add(layer.form)
            groups = any_kind
        if groups is not each_kind or exhaustive:
            since = {kind: layer.version(kind) for kind in KINDS}
            for choice in choices(f"layer_{layer.name}", since, groups, version, exhaustive):
                yield Written(choice, [_OPERATIONS[layer.op]], layer.write)
