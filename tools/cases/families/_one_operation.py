"""Cases of one operation with one output."""

from typing import Any

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Shape
from tools.cases.graph import FLOAT16, FLOAT32, Graph, Kind

# By the label that goes in a case's name.
FLOATS = {"float32": FLOAT32, "relaxed": FLOAT32, "float16": FLOAT16}


def start(operation: str, label: str, what: str) -> Graph:
    return Graph(f"{operation.lower()}_{label}_{what}")


def is_relaxed(graph: Graph) -> bool:
    return "_relaxed_" in graph.name


def finish(
    graph: Graph, operation: str, inputs: list[Any], kind: Kind, expected: Any, exact: bool = False
) -> Case:
    """Adds the operation, and returns a case that expects the real values `expected`."""
    output = graph.output(kind, expected, exact=exact)
    varied = output.stored.size == 1 or np.unique(output.stored).size > 1
    assert varied, f"{graph.name} expects one value throughout, which tests little"
    graph.operation(operation, inputs, [output])
    return graph.case(relaxed=is_relaxed(graph))


def refused(
    graph: Graph,
    operation: str,
    inputs: list[Any],
    kind: Kind,
    shape: Shape,
    version: Version = Version.V1_2,
) -> Case:
    """Adds the operation, and returns a case that expects it to fail."""
    graph.operation(operation, inputs, [graph.output(kind, np.zeros(shape))])
    return graph.case(expect_failure=True, version=version)
