"""What a lowering is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch

from nnhal.common.model.graph import Array, Shape
from nnhal.common.model.tensor import Tensor
from nnhal.common.validation.valid_model import Node, Tensors

# The tensors of one execution, by operand index.
Values: TypeAlias = Mapping[int, torch.Tensor]
Source: TypeAlias = Callable[[Values], torch.Tensor]
Transform: TypeAlias = Callable[[torch.Tensor], torch.Tensor]


def torch_dtype(tensor: Tensor) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, tensor.dtype.name)
    return dtype


def upload(array: Array, device: torch.device) -> torch.Tensor:
    """Always a copy: the array may be read-only, or valid only during the call."""
    return torch.from_numpy(np.array(array, order="C")).to(device)


def download(value: torch.Tensor) -> Array:
    """Always a copy, so that nothing the caller does can reach a resident tensor."""
    return value.to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()


class Residents:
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
        """An operand after `transforms`, which for a constant are applied only once."""

        def transformed(value: torch.Tensor) -> torch.Tensor:
            for transform in transforms:
                value = transform(value)
            return value

        if not self.has(index):
            return lambda values: transformed(values[index])
        if (key := (index, transforms)) not in self._forms:
            stored = self.folded.get(index)
            if stored is None:
                stored = upload(self._tensors[index].data, self.device)
            self._forms[key] = transformed(stored)
        resident = self._forms[key]
        return lambda values: resident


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

    def __call__(self, values: Values) -> Sequence[torch.Tensor]:
        results = self._function(*[source(values) for source in self._sources])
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
    residents: Residents

    def __getitem__(self, name: str) -> Any:
        return self.node.argument(name, self.tensors)

    @property
    def shape(self) -> Shape:
        """Of the first output."""
        return self.outputs[0].shape

    def stored(self, name: str) -> Source:
        return self.residents.source(self[name].index)

    def number(self, name: str, *transforms: Transform) -> Source:
        """An input to compute with: float16 becomes float32. `transforms` are part of a key."""
        tensor = self[name]
        widen = (torch.Tensor.float,) if tensor.dtype == np.float16 else ()
        return self.residents.source(tensor.index, (*widen, *transforms))

    def upload(self, array: Array) -> torch.Tensor:
        return upload(array, self.residents.device)


Lowering: TypeAlias = Callable[[Binding], Kernel]
