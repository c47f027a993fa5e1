"""The properties of a product of matrices."""

from collections.abc import Callable
from dataclasses import replace

from nnhal.common.model.graph import Shape
from nnhal.common.operations.properties import Depth, Operands, Property, Sweep, Value
from nnhal.common.operations.sweeps.basic import (
    LARGE_VALUES,
    STEPS,
    either_way,
    is_quantized,
    place_of_zero,
    quantization_of,
    sizes,
)


def turned(shape: Shape, is_transposed: bool) -> Shape:
    """Returns `shape`, with its last two extents swapped if `is_transposed`."""
    return (*shape[:-2], shape[-1], shape[-2]) if is_transposed else shape


def _extent(name: str, read: Callable[[Operands], Value], extreme: int) -> Property:
    return sizes(name, read, 2, *STEPS, extreme=(extreme,)).mainly(1, 3, 8, 17, 64)


def _multiplier(given: Operands) -> Value:
    found = given["x"].scale * given["y"].scale / given["output"].scale
    return "above 1" if found >= 1 else "below 1"


def _has_both_signs(zero_point: str | None, y_zero_point: str, output_quantization: str) -> bool:
    """Returns whether the sums reach the side of zero that the output has."""
    return output_quantization in ("its own", None) or not all(
        place in ("lowest", "highest") for place in (zero_point, y_zero_point)
    )


PRODUCT = Sweep(
    Property("rank", lambda given: given["x"].rank, (2, 3, 4), class_of=lambda rank: rank == 2),
    Property("batch", lambda given: given["x"].shape[0], (1, 2, 5), when=lambda rank: rank > 2),
    Property("heads", lambda given: given["x"].shape[1], (1, 3), when=lambda rank: rank > 3),
    _extent("rows", lambda given: given["output"].shape[-2], 261),
    _extent("columns", lambda given: given["output"].shape[-1], 515),
    _extent("input_size", lambda given: turned(given["x"].shape, given["adj_x"])[-1], 2051),
    either_way("y"),
    Property("x_as", None, ("input",), optional=("constant",)),
    replace(LARGE_VALUES, when=lambda type: not is_quantized(type)),
    # In attention, y is computed, and so not symmetric as weights are.
    Property(
        "y_zero_point",
        lambda given: place_of_zero(given["y"]),
        ("centre", "inside"),
        ("lowest", "highest"),
        when=is_quantized,
    ),
    Property("multiplier", _multiplier, ("below 1",), optional=("above 1",), when=is_quantized),
    replace(quantization_of("output", like_x=False), when=is_quantized),
    _has_both_signs,
    lambda rows, columns, input_size: rows * columns * input_size < 1_200_000,
    depth=Depth.TYPED_PAIRS,
    triples=True,
    without=("y_quantization",),
)
