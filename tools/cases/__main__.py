"""Writes the built-in case files, one for each family and version."""

import importlib
import pkgutil
import sys
from pathlib import Path

from nnhal.client.cases import Case, save_cases
from nnhal.client.cases.case import with_android_tolerances
from tools.cases import families

DESTINATION = Path(__file__).parents[2] / "client/vts/cases"
# Files with more values than this are compressed; smaller ones stay readable in a diff.
COMPRESS_ABOVE = 60_000


def count_values(case: Case) -> int:
    """Counts the constant, input and expected values in a case."""
    constants = sum(len(o.value) // o.type.dtype.itemsize for o in case.model.operands if o.value)
    inputs = sum(values.size for values in case.inputs if values is not None)
    return constants + inputs + sum(output.values.size for output in case.outputs)


def write_family(family: str) -> None:
    module = importlib.import_module(f"{families.__name__}.{family}")
    cases = list(map(with_android_tolerances, module.cases()))
    for stale in DESTINATION.glob(f"*/{family}.jsonl*"):
        stale.unlink()
    for version in sorted({case.version for case in cases}):
        chosen = [case for case in cases if case.version == version]
        suffix = ".jsonl.gz" if sum(map(count_values, chosen)) > COMPRESS_ABOVE else ".jsonl"
        save_cases(DESTINATION / version.name.lower() / (family + suffix), chosen)
    print(f"{family}: {len(cases)} cases")


modules = [module.name for module in pkgutil.iter_modules(families.__path__)]
for name in sys.argv[1:] or [name for name in modules if not name.startswith("_")]:
    write_family(name)
