"""EMBEDDING_LOOKUP and HASHTABLE_LOOKUP."""

import itertools
from collections.abc import Iterator

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import Version
from tools.cases.families._moves import sample
from tools.cases.graph import FLOAT32, INT32, Graph, Kind, quant8

KINDS = {"float32": FLOAT32, "relaxed": FLOAT32, "int32": INT32, "quant8": quant8(0.07, 119)}
# The table's shape, and whether it is a model input.
TABLES = {"constant_table": ((6, 5), False), "table_as_input": ((6, 2, 3), True)}
KEYS = [-700, -3, 0, 18, 19, 123456]


def _embedding(name: str, kind: Kind, table: str, rows: list[int]) -> Graph:
    graph, (shape, as_input) = Graph(name), TABLES[table]
    lookups = graph.input(INT32, rows)
    values = (graph.input if as_input else graph.constant)(kind, sample(graph, kind, shape))
    # A case that must fail still needs an output; it gets what wrapping around would give.
    output = graph.output(kind, [values.real[row % shape[0]] for row in rows])
    graph.operation("EMBEDDING_LOOKUP", [lookups, values], [output])
    return graph


def _hashtable(name: str, kind: Kind, table: str, wanted: list[int]) -> Graph:
    graph, (shape, as_input) = Graph(name), TABLES[table]
    add = graph.input if as_input else graph.constant
    lookups, keys = graph.input(INT32, wanted), add(INT32, KEYS)
    values = add(kind, sample(graph, kind, shape))
    rows = dict(zip(KEYS, values.real, strict=True))
    output = graph.output(kind, [rows.get(key, np.zeros(shape[1:])) for key in wanted])
    hits = graph.output(quant8(1.0, 0), [key in rows for key in wanted], exact=True)
    graph.operation("HASHTABLE_LOOKUP", [lookups, keys, values], [output, hits])
    return graph


def cases() -> Iterator[Case]:
    for (label, kind), table in itertools.product(KINDS.items(), TABLES):
        relaxed = label == "relaxed"
        if relaxed and table != "constant_table":
            continue
        rows = [5, 0, 3, 3, 1, 5, 2]
        yield _embedding(f"embedding_lookup_{label}_{table}", kind, table, rows).case(relaxed)
        # Only with zeroPoint 0 do both readings of a miss's "zero values" agree.
        kind = quant8(0.07, 0) if label == "quant8" else kind
        wanted = [19, -701, 123456, 1, -700, 19, 123457, 0]
        yield _hashtable(f"hashtable_lookup_{label}_{table}", kind, table, wanted).case(relaxed)
    name = "hashtable_lookup_quant8_all_hits"
    yield _hashtable(name, KINDS["quant8"], "constant_table", [18, -3, 123456, 18]).case()
    for fault, row in (("index_too_large", 6), ("index_negative", -1)):
        graph = _embedding(f"embedding_lookup_float32_{fault}", FLOAT32, "constant_table", [2, row])
        yield graph.case(expect_failure=True, version=Version.V1_2)
