"""Output shapes when some extents are unknown.

Shape rules need every extent, so they run with a few trial sizes in place of the unknown ones.
An output's extent is taken as known if no trial changes it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from nnhal.common.model.graph import Shape
from nnhal.common.model.tensor import NotKnownYet, PartialShape, Tensor, merge_shapes
from nnhal.common.operations.op import RuleViolation
from nnhal.common.validation.inference import infer_outputs
from nnhal.common.validation.valid_model import Node

_TRIAL_EXTENTS = (1, 12, 240)
_GROWTH = (4096, 16, 2)


def first_trials(shape: PartialShape) -> list[PartialShape]:
    """Returns `shape` once for each trial size, with that size in place of unknown extents."""
    return [_filled(shape, size) for size in _TRIAL_EXTENTS]


def infer(
    node: Node, tensors: Sequence[Tensor], input_trials: Sequence[Sequence[PartialShape]]
) -> list[tuple[PartialShape, list[PartialShape]]]:
    """Returns each output's shape, and its shape in each trial. Raises RuleViolation.

    `tensors` has the node's inputs and then its outputs.
    """
    count = len(input_trials)
    shapes = [tensor.known_shape for tensor in tensors[count:]]
    with suppress(NotKnownYet):
        shapes = _run(node, tensors)
        return [(shape, first_trials(shape)) for shape in shapes]
    ran: dict[int, list[PartialShape]] = {}
    violations = []
    fitting: Sequence[Tensor] = ()
    for at in range(len(_TRIAL_EXTENTS)):
        trial = list(tensors)
        for index, tensor in enumerate(tensors[:count]):
            if not tensor.has_shape:
                trial[index] = Tensor(index, tensor.operand, input_trials[index][at])
        try:
            ran[at], fitting = _run(node, trial), trial
        except RuleViolation as violation:
            violations.append(violation)
        except NotKnownYet:
            pass
    # An error that is the same for every trial size is a real one.
    if len(violations) == len(_TRIAL_EXTENTS) and len(set(map(str, violations))) == 1:
        raise violations[0]
    extremes = list(_extremes(node, tensors[:count], fitting)) if len(ran) > 1 else []
    results = []
    for position, declared in enumerate(shapes):
        seen = [each[position] for each in (*ran.values(), *extremes)]
        shape = merge_shapes(_agreed(seen), declared)
        trials = first_trials(shape)
        for at, each in ran.items():
            trials[at] = _filled(each[position], _TRIAL_EXTENTS[at])
        results.append((shape, trials))
    return results


def _run(node: Node, tensors: Sequence[Tensor]) -> list[PartialShape]:
    return [tensor.known_shape for tensor in infer_outputs(node, tensors)]


def _extremes(
    node: Node, inputs: Sequence[Tensor], trial: Sequence[Tensor]
) -> Iterator[list[PartialShape]]:
    """Yields the output shapes with each unknown extent of `trial` made small, and made large.

    A slice that is cut off at the end, or a long stride, can look constant over the trials.
    """

    def attempt(index: int, axis: int, extent: int) -> list[PartialShape] | None:
        changed, shape = list(trial), list(trial[index].shape)
        shape[axis] = extent
        changed[index] = Tensor(index, trial[index].operand, tuple(shape))
        with suppress(RuleViolation):
            return _run(node, changed)
        return None

    for index, tensor in enumerate(inputs):
        for axis, known in enumerate(tensor.known_shape or ()):
            if known is not None:
                continue
            extent = trial[index].shape[axis]
            yield from filter(None, (attempt(index, axis, extent * n) for n in _GROWTH))
            refused = 0
            while extent - refused > 1:
                middle = (extent + refused) // 2
                if shapes := attempt(index, axis, middle):
                    extent = middle
                    yield shapes
                else:
                    refused = middle


def _filled(shape: PartialShape, size: int) -> Shape | None:
    return None if shape is None else tuple(size if e is None else e for e in shape)


def _agreed(shapes: Sequence[PartialShape]) -> PartialShape:
    """Returns the extents on which all trials agree. A single trial fixes only the rank."""
    ranked = [shape for shape in shapes if shape is not None]
    if len(ranked) < len(shapes) or len({len(shape) for shape in ranked}) != 1:
        return None
    return tuple(
        extents[0] if len(extents) > 1 and len(set(extents)) == 1 else None
        for extents in zip(*ranked, strict=True)
    )
