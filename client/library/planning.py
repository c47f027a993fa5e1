"""Planning the layout of a request from the arrays that a caller passes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.layout import Arguments, Layout
from nnhal.common.model.errors import InvalidModel, InvalidRequest
from nnhal.common.model.graph import Array, Model, Shape
from nnhal.common.model.tensor import PartialShape, full_shape
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import ValidModel

_FIRST_GUESS_BYTES = 4096


def plan_layout(
    model: ValidModel,
    inputs: Sequence[Array | DeviceBuffer | None],
    outputs: Sequence[DeviceBuffer | None] | None,
    output_shapes: Sequence[Shape] | None,
    state_shapes: bool,
) -> Layout:
    """Returns the layout for inputs that already fit the model. Raises InvalidRequest."""
    tensors = model.outputs
    targets = [None] * len(tensors) if outputs is None else outputs
    if len(targets) != len(tensors) or not all(isinstance(t, DeviceBuffer | None) for t in targets):
        raise InvalidRequest(f"outputs must have a DeviceBuffer or None for each of {len(tensors)}")
    shapes: list[PartialShape] = [tensor.known_shape for tensor in tensors]
    if output_shapes is not None:
        if len(output_shapes) != len(shapes):
            raise InvalidRequest(f"{len(output_shapes)} shapes are given for {len(shapes)} outputs")
        shapes = [tuple(map(int, shape)) for shape in output_shapes]
    elif None in map(full_shape, shapes):
        shapes = _inferred(model.model, [None if each is None else each.shape for each in inputs])
    sizes = [
        _FIRST_GUESS_BYTES if known is None else math.prod(known) * tensor.dtype.itemsize
        for known, tensor in zip(map(full_shape, shapes), tensors, strict=True)
    ]
    arguments = Arguments(
        [each.shape if isinstance(each, np.ndarray) else each for each in inputs],
        [target or size for target, size in zip(targets, sizes, strict=True)],
        shapes,
        state_shapes,
    )
    return Layout(arguments, model.inputs, tensors)


def _inferred(model: Model, input_shapes: Sequence[Shape | None]) -> list[PartialShape]:
    """Returns the outputs' shapes for these inputs. It saves a retry; older versions need it."""
    operands = list(model.operands)
    for index, shape in zip(model.input_indexes, input_shapes, strict=True):
        if shape is not None:
            operands[index] = replace(operands[index], dimensions=shape)
    try:
        fixed = validate_model(replace(model, operands=tuple(operands)))
    except InvalidModel as error:
        raise InvalidRequest(str(error)) from None
    return [tensor.known_shape for tensor in fixed.outputs]
