"""From what a caller passes to an execution, to arrays of the right types and their layout."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nnhal.client.library.arrays import fit_arrays
from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.layout import Arguments, Layout
from nnhal.common.model.errors import InvalidModel, InvalidRequest
from nnhal.common.model.graph import Shape
from nnhal.common.model.tensor import PartialShape, full_shape
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import ValidModel

_FIRST_GUESS_BYTES = 4096


class _Recent(NamedTuple):
    """`layout` is for `arguments`, but may have grown. Inputs of these `kinds` need no checks."""

    arguments: Arguments
    kinds: object
    layout: Layout


class Planner:
    """Plans the executions of one model, and remembers the latest. Threads may share it."""

    def __init__(self, model: ValidModel) -> None:
        self._model = model
        self._inferred: tuple[object, list[PartialShape]] = (None, [])
        self._recent: _Recent | None = None

    def plan(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[DeviceBuffer | None] | None,
        output_shapes: Sequence[Shape] | None,
        state_shapes: bool,
    ) -> tuple[Sequence[Any], Layout]:
        """The inputs as the model stores them, and their layout. Raises InvalidRequest."""
        recent, is_plain = self._recent, outputs is None and output_shapes is None
        if recent and is_plain and recent.kinds == _kinds(inputs, state_shapes):
            return inputs, recent.layout
        given = fit_arrays("input", inputs, self._model.inputs, kept=DeviceBuffer)
        arguments = self._arguments(given, outputs, output_shapes, state_shapes)
        if recent and recent.arguments == arguments:
            layout = recent.layout
        else:
            layout = Layout(arguments, self._model.inputs, self._model.outputs)
        if not layout.tokens:
            kinds = is_plain and _kinds(given, state_shapes)
            self._recent = _Recent(arguments, kinds or object(), layout)
        return given, layout

    def replace(self, layout: Layout, larger: Layout) -> None:
        """Lets later executions start with the room that one has turned out to need."""
        if (recent := self._recent) and recent.layout is layout:
            self._recent = recent._replace(layout=larger)

    def _arguments(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[DeviceBuffer | None] | None,
        output_shapes: Sequence[Shape] | None,
        state_shapes: bool,
    ) -> Arguments:
        tensors = self._model.outputs
        targets = [None] * len(tensors) if outputs is None else outputs
        if len(targets) != len(tensors) or not all(
            isinstance(t, DeviceBuffer | None) for t in targets
        ):
            raise InvalidRequest(
                f"outputs must have a DeviceBuffer or None for each of {len(tensors)}"
            )
        input_shapes = [None if each is None else each.shape for each in inputs]
        shapes = self._output_shapes(input_shapes, output_shapes)
        sizes = [
            _FIRST_GUESS_BYTES if known is None else math.prod(known) * tensor.dtype.itemsize
            for known, tensor in zip(map(full_shape, shapes), tensors, strict=True)
        ]
        return Arguments(
            [each.shape if isinstance(each, np.ndarray) else each for each in inputs],
            [target or size for target, size in zip(targets, sizes, strict=True)],
            shapes,
            state_shapes,
        )

    def _output_shapes(
        self, input_shapes: list[Shape | None], given: Sequence[Shape] | None
    ) -> list[PartialShape]:
        shapes = [tensor.known_shape for tensor in self._model.outputs]
        if given is not None:
            if len(given) != len(shapes):
                raise InvalidRequest(f"{len(given)} shapes are given for {len(shapes)} outputs")
            return [tuple(map(int, shape)) for shape in given]
        if None not in map(full_shape, shapes):
            return shapes
        inferred_for, inferred = self._inferred
        if inferred_for != input_shapes:
            inferred = self._infer(input_shapes)
            self._inferred = (input_shapes, inferred)
        return inferred

    def _infer(self, input_shapes: Sequence[Shape | None]) -> list[PartialShape]:
        """What follows from the inputs' shapes. It saves a retry, and older versions need it."""
        model = self._model.model
        operands = list(model.operands)
        for index, shape in zip(model.input_indexes, input_shapes, strict=True):
            if shape is not None:
                operands[index] = replace(operands[index], dimensions=shape)
        try:
            fixed = validate_model(replace(model, operands=tuple(operands)))
        except InvalidModel as error:
            raise InvalidRequest(str(error)) from None
        return [tensor.known_shape for tensor in fixed.outputs]


def _kinds(inputs: Any, state_shapes: bool) -> list[object] | None:
    """All that planning looks at in a list of plain arrays; None for anything else."""
    if type(inputs) not in (list, tuple):
        return None
    kinds: list[object] = [state_shapes]
    for each in inputs:
        if type(each) is np.ndarray:
            kinds += each.dtype, each.shape
        elif each is None:
            kinds.append(None)
        else:
            return None
    return kinds
