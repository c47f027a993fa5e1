"""The schema of the .tflite format, and the names of its codes."""

import functools
from typing import Any

import numpy as np

from nnhal.common.support.extras import need

IDENTIFIER = b"TFL3"
_NUMERIC = "FLOAT16 FLOAT32 FLOAT64 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL"
DTYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(name.lower()) for name in (*_NUMERIC.split(), "COMPLEX64", "COMPLEX128")},
    "STRING": np.dtype("S"),
}
_REDUCERS = ("MEAN", "SUM", *(f"REDUCE_{how}" for how in ("ALL", "ANY", "MAX", "MIN", "PROD")))
# Any other operation's table has the operation's own name.
_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), "Pool2D"),
    **dict.fromkeys(_REDUCERS, "Reducer"),
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}


def schema() -> Any:
    """Returns the module of the format's generated classes. Raises BadInput without LiteRT."""
    return need("ai_edge_litert.schema_py_generated")


@functools.cache
def enum_names(enum: str) -> dict[int, str]:
    """Returns the members of one of the schema's enums, by number."""
    members = vars(getattr(schema(), enum)).items()
    return {number: name for name, number in members if not name.startswith("_")}


def operation_name(code: Any) -> str:
    """Returns the name of one of the file's OperatorCodes."""
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    return enum_names("BuiltinOperator").get(number, f"BUILTIN_{number}")


@functools.cache
def options_table(operation: str) -> str | None:
    """Returns the name of the table that holds an operation's options, if it has one."""
    wanted = f"{_TABLES.get(operation, operation)}Options".replace("_", "").lower()
    return next((n for n in enum_names("BuiltinOptions").values() if n.lower() == wanted), None)
