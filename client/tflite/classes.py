"""Reading an output as a score for each class."""

from collections.abc import Mapping

import numpy as np

from nnhal.client.tflite.graph import Tensor
from nnhal.client.tflite.inputs import is_signal
from nnhal.common.model.graph import Array


def class_scores(tensor: Tensor, values: Array) -> Array | None:
    """Real scores as [batch, class], if the output has such a shape."""
    shape = values.shape
    if not is_signal(tensor) or not values.size or not shape or shape[-1] < 2:
        return None
    return tensor.real(values).reshape(-1, shape[-1]) if set(shape[1:-1]) <= {1} else None


def top_classes(
    scores: Array, labels: Mapping[int, str], count: int
) -> list[tuple[int, str, float]] | None:
    """The number, label and score of the best classes in one row, if the labels suit it."""
    # ImageNet's models and lists come both with and without a background class in front.
    offset = max(labels) + 1 - len(scores)
    if abs(offset) > 1:
        return None
    best = np.argsort(-scores, kind="stable")[:count].tolist()
    return [(at, labels.get(at + offset, "(no label)"), float(scores[at])) for at in best]
