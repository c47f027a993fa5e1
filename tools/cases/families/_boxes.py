"""Formulas on boxes, and helpers that redraw random data which comes too near a tie."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.graph import Array
from tools.cases.graph import FLOAT16, FLOAT32, Graph, Kind

LABELS = ("float32", "relaxed", "float16", "quant8")
EIGHTHS = Kind("quant16", 0.125)


def kind_for(label: str, quantized: Kind) -> Kind:
    return {"float16": FLOAT16, "quant8": quantized}.get(label, FLOAT32)


class BadDraw(Exception):
    """The random data would be unfair to a correct device, or would test too little."""


def insist(condition: object) -> None:
    if not condition:
        raise BadDraw


def below(value: float, bound: float, margin: float = 0.015) -> bool:
    """Returns value < bound. Raises BadDraw if half precision could change the answer."""
    insist(abs(value - bound) > margin)
    return bool(value < bound)


def draw(name: str, build: Callable[..., None], label: str, *options: Any) -> Case:
    """Calls `build(graph, label, *options)` until it raises no BadDraw, and returns its case."""
    rng = Graph(name).rng
    for _ in range(20_000):
        graph = Graph(name)
        graph.rng = rng
        with suppress(BadDraw):
            build(graph, label, *options)
            return graph.case(relaxed=label == "relaxed")
    raise RuntimeError(f"{name}: no draw is good enough")


def distinct_scores(graph: Graph, *shape: int) -> Array:
    """Returns evenly spaced scores, shuffled."""
    scores = np.linspace(0.05, 0.98, math.prod(shape)).round(3)
    return graph.rng.permutation(scores).reshape(shape)


def iou(a: Array, b: Array) -> float:
    width = max(0, min(a[2], b[2]) - max(a[0], b[0]))
    height = max(0, min(a[3], b[3]) - max(a[1], b[1]))
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return float(width * height / (areas - width * height))


def transformed(box: Array, delta: Array, image_size: Array) -> Array:
    """Returns a box [x1, y1, x2, y2] moved by [dx, dy, dw, dh], and clipped to [height, width]."""
    result = np.zeros(4)
    for axis, limit in ((0, image_size[1]), (1, image_size[0])):
        size = box[axis + 2] - box[axis]
        centre = box[axis] + size / 2 + delta[axis] * size
        half = size * math.exp(delta[axis + 2]) / 2
        # A small difference of large numbers would be inaccurate in half precision.
        insist(not -0.1 < centre - half < 0.3 * centre)
        result[[axis, axis + 2]] = np.clip([centre - half, centre + half], 0, limit)
    return result


@dataclass
class Candidate:
    score: float
    box: Array
    label: int = 0
    batch: int = 0


def best(candidates: Sequence[Candidate], limit: int = -1) -> list[Candidate]:
    """Returns the `limit` best candidates, or all if that is negative, by falling score."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.score)
    kept = ranked if limit < 0 else ranked[:limit]
    for higher, lower in zip(kept, ranked[1:], strict=False):
        below(lower.score, higher.score)
    return kept


def hard_nms(candidates: Sequence[Candidate], threshold: float, limit: int) -> list[Candidate]:
    kept: list[Candidate] = []
    for candidate in best(candidates):
        if len(kept) == limit:
            break
        if all(below(iou(candidate.box, other.box), threshold) for other in kept):
            kept.append(candidate)
    return kept
