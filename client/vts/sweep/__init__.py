"""The `sweep` suite's rows of property values, and their cases. See docs/sweep.md."""

from nnhal.client.vts.sweep.cases import RowCheck, case_of, model_of, row_of
from nnhal.client.vts.sweep.coverage import Coverage, coverage_line, coverage_of
from nnhal.client.vts.sweep.reading import values_of
from nnhal.client.vts.sweep.rows import Row, in_words, neighbours, rows_of, swept_operations
from nnhal.client.vts.sweep.space import space_of

__all__ = [
    "Coverage",
    "Row",
    "RowCheck",
    "case_of",
    "coverage_line",
    "coverage_of",
    "in_words",
    "model_of",
    "neighbours",
    "row_of",
    "rows_of",
    "space_of",
    "swept_operations",
    "values_of",
]
