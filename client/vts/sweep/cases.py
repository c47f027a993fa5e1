"""A row's case, and the test that runs it."""

import math
from dataclasses import dataclass

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.cases.bounds import bounded_case
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Failed
from nnhal.client.vts.sweep.maker import Maker
from nnhal.client.vts.sweep.recipes import RECIPES
from nnhal.client.vts.sweep.rows import Row
from nnhal.common.model.graph import Array, Model, Operand
from nnhal.common.model.replies import Mode

# Chance can leave a small output without signal, and so its data gets several draws.
_DRAWS, _SMALL_OUTPUT = 5, 256


def model_of(row: Row, seed: int) -> tuple[Model, list[Array]]:
    """Returns a model of one operation that has the row's values, and inputs for it."""
    scored = []
    for draw in range(_DRAWS):
        maker = Maker(row, seed, draw)
        model, inputs, preview = maker.model(RECIPES[row.op.name](maker))
        output = model.operands[model.output_indexes[0]]
        is_chancy = (
            math.prod(output.dimensions) <= _SMALL_OUTPUT
            or output.type.dtype.kind == "b"
            or row.values.get("broadcast") == "[1]"
        )
        if not (is_chancy and "x_as" in row.values) or all(merits := _merits(preview(), output)):
            return model, inputs
        scored.append((sum(merits), model, inputs))
    return max(scored, key=lambda each: each[0])[1:]


def _merits(values: Array, output: Operand) -> tuple[bool, ...]:
    """Returns whether the values differ, and whether the last is neither zero nor clamped.

    The last one matters most, since a loop's tail is where a kernel goes wrong.
    """
    if not (flat := values.ravel()).size:  # Diagnosis tries amounts that no row has.
        return ()
    repeats = np.count_nonzero(flat == flat[-1])
    is_varied = repeats < flat.size or flat.size == 1
    is_nonzero = bool(flat[-1] != output.zero_point)
    is_clamped = repeats > 1 and flat.dtype.kind != "b" and flat[-1] in (flat.min(), flat.max())
    return bool(is_varied), is_nonzero, not is_clamped


def case_of(row: Row, seed: int, name: str = "sweep") -> Case:
    """Returns the row's case, with a bound for each element. Only its data follows `seed`."""
    return bounded_case(name, *model_of(row, seed))


@dataclass(frozen=True)
class RowCheck:
    """Runs one row on a device."""

    name: str
    row: Row
    seed: int
    mode: Mode

    def case(self) -> Case:
        return case_of(self.row, self.seed, self.name)

    def __call__(self, device: DeviceUnderTest) -> None:
        model, inputs = model_of(self.row, self.seed)
        try:
            # The bound costs the most, and a declined model needs none.
            prepared = device.prepare(model)
            prepared.verify(bounded_case(self.name, model, inputs), self.mode)
        except Failed as failure:
            failure.args = (f"{failure}; {self.row}",)
            raise


def row_of(test: Test) -> Row | None:
    """Returns the row that a test of the sweep runs, or None for any other test."""
    return test.run.row if isinstance(test.run, RowCheck) else None
