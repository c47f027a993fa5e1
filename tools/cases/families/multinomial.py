"""RANDOM_MULTINOMIAL, judged by each class's share of each row's samples."""

from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from tools.cases.graph import FLOAT16, FLOAT32, INT32, Graph

# By Hoeffding's inequality, a correct sampler misses a share less than once in 3e10 tries.
SAMPLES, TOLERANCE = 20_000, 0.025
# Skewed, and each row in its own way. The offsets change nothing but overflow a naive exp().
LOGITS = np.array([[2, 0.5, -1, 0, -3], [-2, 1, 0.25, 2.5, 1.5], [0, -9, 1.75, -1, 1]])
OFFSETS = np.array([[120], [0], [-120]])
# Each label's kind, logits and seeds, and how the seeds reach the model.
SETUPS = {
    "float32_seeded": (FLOAT32, LOGITS, (37, -42), Graph.constant),
    "float32_unseeded": (FLOAT32, LOGITS[::-1], (0, 0), Graph.constant),
    "float32_large_logits_fed": (FLOAT32, LOGITS + OFFSETS, (0, 7), Graph.input),
    "relaxed_seeded": (FLOAT32, LOGITS[1:], (5, 0), Graph.constant),
    "float16_seeded": (FLOAT16, LOGITS[:, 1:], (2026, 11), Graph.constant),
}


def cases() -> Iterator[Case]:
    for label, (kind, logits, seeds, add_seeds) in SETUPS.items():
        graph = Graph(f"random_multinomial_{label}")
        inputs = [graph.input(kind, logits), SAMPLES, add_seeds(graph, INT32, seeds)]
        output = graph.output(INT32, np.zeros((len(logits), SAMPLES)), ignored=True)
        graph.operation("RANDOM_MULTINOMIAL", inputs, [output])
        yield graph.case(relaxed=label.startswith("relaxed"), multinomial_tolerance=TOLERANCE)
