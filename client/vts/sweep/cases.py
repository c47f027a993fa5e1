"""A row's case, and the test that runs it."""

from dataclasses import dataclass

from nnhal.client.cases import Case
from nnhal.client.cases.bounds import bounded_case
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Failed
from nnhal.client.vts.sweep.maker import Maker
from nnhal.client.vts.sweep.recipes import RECIPES
from nnhal.client.vts.sweep.rows import Row
from nnhal.common.model.graph import Array, Model
from nnhal.common.model.replies import Mode


def model_of(row: Row, seed: int) -> tuple[Model, list[Array]]:
    """Returns a model of one operation that has the row's values, and inputs for it."""
    maker = Maker(row, seed)
    return maker.model(RECIPES[row.op.name](maker))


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
            raise Failed(f"{failure}; {self.row}", failure.basis) from None


def row_of(test: Test) -> Row | None:
    """Returns the row that a test of the sweep runs, or None for any other test."""
    return test.run.row if isinstance(test.run, RowCheck) else None
