"""On the sweep's cases, real devices' arithmetic stays within the bounds, and faults do not."""

import functools
import re

import pytest

from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.sweep import case_of, rows_of, swept_operations
from tests.client.cases.machines import faulty
from tests.client.cases.machines.machine import MACHINES
from tests.client.cases.machines.operations import OPERATIONS, run_on
from tests.sampling import sample, sized

SWEPT = {op.name: op for op in swept_operations()}
LAYERS = sized(["FULLY_CONNECTED"], [name for name in OPERATIONS if re.search("CONV|FULLY", name)])


def is_quantized(row):
    return row.values["type"].startswith("quant")


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_machine_passes(name):
    rows = rows_of(SWEPT[name]).values()
    for row in sample(rows, lambda row: [is_quantized(row) or row.values["type"]]):
        case = case_of(row, 0)
        for maker, machine in MACHINES.items():
            assert mismatch(case, run_on(machine, case)) is None, f"{maker}: {row}"


@functools.cache
def cases_of(name, kind):
    rows = [row for row in rows_of(SWEPT[name]).values() if row.values["type"].startswith(kind)]
    return [case_of(row, 0) for row in rows[: sized(10, None)]]


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("fault", "kind", "least_share"),
    [
        (faulty.HalfAccumulator, "float32", 1),
        (faulty.TenthTooSmall, "float32", 1),
        (faulty.TenthTooSmall, "float16", 0.9),
        (faulty.TwoStepsOff, "quant", 0.9),
        # Not every case has a large sum, or a last term that is neither zero nor padding.
        (faulty.Saturating, "quant", 0.3),
        *((faulty.DropsTerm, kind, 0.7) for kind in ("float32", "float16", "quant")),
    ],
)
def test_a_small_fault_fails_many_cases(fault, kind, least_share, name):
    caught = [bool(mismatch(case, run_on(fault(), case))) for case in cases_of(name, kind)]
    assert sum(caught) >= least_share * len(caught) > 0
