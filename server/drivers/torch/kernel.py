"""What a lowering is given and the kernel that it returns, and tensors on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch

from nnhal.common import Node, Tensor
from nnhal.common.runtime import Array, Shape, Tensors

# Gives one operand's value on the device, from an execution's tensors.
Source: TypeAlias = Callable[[Tensors], torch.Tensor]
Transform: TypeAlias = Callable[[torch.Tensor], torch.Tensor]


def torch_dtype(tensor: Tensor) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, tensor.dtype.name)
    return dtype


def upload(array: Array, device: torch.device) -> torch.Tensor:
    """Copies `array` to the device, even the CPU: it may be read-only, or soon gone."""
    return torch.from_numpy(np.array(array, order="C")).to(device)


def download(value: torch.Tensor) -> Array:
    """Copies `value` to the host, even from the CPU, so that no caller can change a constant."""
    return value.to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()


class DeviceTensor(Tensor):
    """A value on the device, which comes to the host only if a rule or a lowering reads it."""

    __slots__ = ("_on_host", "value")

    def __init__(self, shaped: Tensor, value: torch.Tensor, on_host: Array | None = None) -> None:
        super().__init__(shaped.index, shaped.operand, shaped.known_shape)
        self.value, self._on_host = value, on_host

    @property
    def has_data(self) -> bool:
        return True

    @property
    def data(self) -> Array:
        if self._on_host is None:
            self._on_host = download(self.value)
        return self._on_host


class Constants:
    """A model's constants on its device, in the forms that its kernels read."""

    def __init__(self, tensors: Sequence[Tensor], device: torch.device, avoid_cudnn: bool) -> None:
        self.device = device
        self.avoid_cudnn = avoid_cudnn
        self.folded: dict[int, torch.Tensor] = {}
        self._tensors = tensors
        self._forms: dict[tuple[int, tuple[Transform, ...]], torch.Tensor] = {}

    def has(self, index: int) -> bool:
        return index in self.folded or self._tensors[index].has_data

    def source(self, index: int, transforms: tuple[Transform, ...] = ()) -> Source:
        """Returns the source of an operand after `transforms`, applied once for a constant."""

        def transformed(value: torch.Tensor) -> torch.Tensor:
            for transform in transforms:
                value = transform(value)
            return value

        def variable(tensors: Tensors) -> torch.Tensor:
            if isinstance(tensor := tensors[index], DeviceTensor):
                return transformed(tensor.value) if transforms else tensor.value
            assert tensor  # It is zero-sized, and the runner made it on the host.
            empty = torch.empty(tensor.shape, dtype=torch_dtype(tensor), device=self.device)
            return transformed(empty)

        if not self.has(index):
            return variable
        if (key := (index, transforms)) not in self._forms:
            stored = self.folded.get(index)
            if stored is None:
                stored = upload(self._tensors[index].data, self.device)
            self._forms[key] = transformed(stored)
        constant = self._forms[key]
        return lambda tensors: constant


class Kernel:
    """A function of the tensors that `sources` give. It may overwrite none of them.

    It only launches work on the device: it reads no value on the host and uploads nothing, so a
    CUDA graph can record it. Its results are converted to the types of the outputs.
    """

    def __init__(
        self, function: Callable[..., torch.Tensor | Sequence[torch.Tensor]], *sources: Source
    ) -> None:
        self._function = function
        self._sources = sources

    def __call__(self, tensors: Tensors) -> Sequence[torch.Tensor]:
        results = self._function(*[source(tensors) for source in self._sources])
        return [results] if isinstance(results, torch.Tensor) else results


@dataclass(frozen=True)
class Binding:
    """An operation that has passed its shape rule, with what is known of its operands.

    `op["name"]` is as on a Node. A lowering that asks for something that only a request supplies
    gets NotKnownYet. It is then called at each execution, and the model runs eagerly.
    """

    node: Node
    tensors: Tensors
    outputs: Sequence[Tensor]
    constants: Constants

    def __getitem__(self, name: str) -> Any:
        return self.node.argument(name, self.tensors)

    @property
    def shape(self) -> Shape:
        """The shape of the first output."""
        return self.outputs[0].shape

    def stored(self, name: str) -> Source:
        """Returns an input's source, in the type that it is stored in."""
        return self.constants.source(self[name].index)

    def number(self, name: str, *transforms: Transform) -> Source:
        """Returns an input's source, with float16 widened. `transforms` key a constant's cache."""
        tensor = self[name]
        widen = (torch.Tensor.float,) if tensor.dtype == np.float16 else ()
        return self.constants.source(tensor.index, (*widen, *transforms))

    def upload(self, array: Array) -> torch.Tensor:
        return upload(array, self.constants.device)


Lowering: TypeAlias = Callable[[Binding], Kernel]
