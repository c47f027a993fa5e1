"""A model as a list of kernels, and running them one after another."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch

from nnhal.common.model.budget import current_budget
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.errors import GeneralFailure
from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.op import RuleViolation
from nnhal.common.runtime.footprint import last_uses, stored_bytes, working_bytes
from nnhal.common.runtime.quota import current_claim
from nnhal.common.validation.inference import infer_outputs
from nnhal.common.validation.valid_model import Node, Tensors, ValidModel
from nnhal.server.drivers.torch.binding import (
    Binding,
    Kernel,
    Residents,
    Values,
    download,
    torch_dtype,
    upload,
)
from nnhal.server.drivers.torch.lowerings import LOWERINGS

_FLOAT32_BYTES = 4


class _Computed(Tensor):
    """A value on the device, which comes to the host only if a rule or a lowering reads it."""

    __slots__ = ("_value",)

    def __init__(self, declared: Tensor, value: torch.Tensor) -> None:
        super().__init__(declared.index, declared.operand, tuple(value.shape))
        self._value = value

    @property
    def has_data(self) -> bool:
        return True

    @property
    def data(self) -> Array:
        if self._data is None:
            self._data = download(self._value)
        return self._data


@dataclass(frozen=True)
class _Step:
    kernel: Kernel
    outputs: Sequence[tuple[int, torch.dtype]]

    def run(self, values: Values) -> dict[int, torch.Tensor]:
        results = zip(self.outputs, self.kernel(values), strict=True)
        return {i: r if r.dtype is dtype else r.to(dtype) for (i, dtype), r in results}


class Program:
    """A model lowered for one device. `run` may be called from many threads at once."""

    def __init__(self, model: ValidModel, device: torch.device, avoid_cudnn: bool = False) -> None:
        self.model = model
        self._device = device
        self._residents = Residents(model.tensors, device, avoid_cudnn)
        self._frees = last_uses(model)
        # An operation has no step if it cannot be lowered before there is a request.
        self._plan: list[tuple[Node, _Step | None]] = []
        self._claim([tensor for tensor in model.tensors if tensor.has_data])
        for node in model.nodes:
            current_budget().check()
            step = None
            # A broken rule is reported by the execution that meets it, as late checks are.
            with suppress(NotKnownYet, RuleViolation):
                step = self._lower(node, model.tensors, infer_outputs(node, model.tensors))
            if step and self._is_worth_folding(node):
                self._claim(node.outputs)
                self._residents.folded |= step.run({})
            else:
                self._plan.append((node, step))
        self._outputs = [self._residents.source(index) for index in model.model.output_indexes]
        read = {tensor.index for node, _ in self._plan for tensor in node.tensors}
        # The inputs that go to the device, by their position in a request.
        self.inputs = {at: tensor for at, tensor in enumerate(model.inputs) if tensor.index in read}

    @property
    def is_static(self) -> bool:
        """Whether every execution launches the same kernels on the same shapes."""
        lowered = all(step for _, step in self._plan)
        return lowered and all(tensor.has_shape for tensor in self.inputs.values())

    def run(self, inputs: Sequence[Array | None]) -> list[Array]:
        given = dict(zip(self.model.model.input_indexes, inputs, strict=True))
        values = {
            tensor.index: upload(array, self._device)
            for tensor in self.inputs.values()
            if (array := given[tensor.index]) is not None
        }
        return [download(value) for value in self.launch(values, given)]

    def launch(
        self, values: dict[int, torch.Tensor], given: Mapping[int, Array | None]
    ) -> list[torch.Tensor]:
        """The outputs. `values` has the inputs on the device, and is used up.

        `given` has them on the host, which a static program does not need.
        """
        check_budget = current_budget().check
        for node, step in self._plan:
            check_budget()
            values |= (step or self._lower_late(node, values, given)).run(values)
            for index in self._frees.get(node.index, ()):
                values.pop(index, None)
        return [source(values) for source in self._outputs]

    def _lower(self, node: Node, tensors: Tensors, outputs: Sequence[Tensor]) -> _Step:
        if any(output.size for output in outputs):
            kernel = LOWERINGS[node.type.name](Binding(node, tensors, outputs, self._residents))
        else:
            device, shapes = self._device, [output.shape for output in outputs]
            kernel = Kernel(lambda: [torch.empty(shape, device=device) for shape in shapes])
        return _Step(kernel, [(output.index, torch_dtype(output)) for output in outputs])

    def _lower_late(self, node: Node, values: Values, given: Mapping[int, Array | None]) -> _Step:
        computed = ChainMap(cast(dict[int, torch.Tensor], values), self._residents.folded)
        known: dict[int, Tensor | None] = {}
        for tensor in node.inputs + node.outputs:
            if (index := tensor.index) in given:
                known[index] = None if (array := given[index]) is None else tensor.holding(array)
            else:
                known[index] = _Computed(tensor, computed[index]) if index in computed else tensor
        tensors = cast(Tensors, known)  # Rules only index it, and only with these operands.
        try:
            outputs = infer_outputs(node, tensors)
            if claim := current_claim.get():
                live = sum(value.nbytes for value in values.values())
                needed = stored_bytes(outputs) + working_bytes([*known.values(), *outputs])
                claim.grow_to(live + needed, str(node))
            with np.errstate(all="ignore"):
                return self._lower(node, tensors, outputs)
        except RuleViolation as violation:
            raise GeneralFailure(node.explain(violation)) from None

    def _is_worth_folding(self, node: Node) -> bool:
        """Whether it only converts or rearranges constants, as a DEQUANTIZE of weights does."""
        inputs = [t for t in node.inputs if t.operand.lifetime is not OperandLifeTime.NO_VALUE]
        if not all(self._residents.has(tensor.index) for tensor in inputs):
            return False
        return sum(t.size for t in node.outputs) <= sum(t.size for t in inputs)

    def _claim(self, residents: Sequence[Tensor]) -> None:
        """Counts copies in the host's memory against a server's limits."""
        if self._device.type == "cpu" and (claim := current_claim.get()):
            size = _FLOAT32_BYTES * sum(t.size for t in residents if t.type.is_tensor)
            claim.grow_to(claim.amount + size, "the model's weights")
