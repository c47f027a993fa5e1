"""A model after Model_finish: in execution order, and validated as the NDK validates."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import Model, Operation
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.operations.definitions.control_flow import UnsizedIf, UnsizedWhile
from nnhal.common.validation.models import validate_model, validate_shapes, validate_signatures

NDK_DEFINITIONS = {**DEFINITIONS, OperationType.IF: UnsizedIf, OperationType.WHILE: UnsizedWhile}


class FinishedModel:
    """A `valid` model. `order` has the program's number for each of its operations.

    The NDK accepts a model whose shapes or parameters break a rule. Such a `flaw` fails every
    execution. Raises InvalidModel for any other.
    """

    def __init__(self, model: Model) -> None:
        self.order = _execution_order(model.operations)
        model = replace(model, operations=tuple(model.operations[at] for at in self.order))
        self.flaw: str | None = None
        try:
            self.valid = validate_model(model)
        except InvalidModel:
            self.valid = validate_signatures(model, base=NDK_DEFINITIONS)
            try:
                validate_shapes(self.valid)
            except InvalidModel as error:
                self.flaw = str(error)
        self.inputs = [model.operands[index] for index in model.input_indexes]
        self.outputs = [model.operands[index] for index in model.output_indexes]


def _execution_order(operations: Sequence[Operation]) -> list[int]:
    """Puts each operation after those that it reads from, and otherwise keeps their order."""
    written = {index for operation in operations for index in operation.outputs}
    awaited = [written.intersection(operation.inputs) for operation in operations]
    readers = defaultdict(list)
    for number, indexes in enumerate(awaited):
        for index in indexes:
            readers[index].append(number)
    ready, order = [number for number, indexes in enumerate(awaited) if not indexes], []
    while ready:
        order.append(heapq.heappop(ready))
        for index in operations[order[-1]].outputs:
            for reader in readers.pop(index, ()):
                awaited[reader].remove(index)
                if not awaited[reader]:
                    heapq.heappush(ready, reader)
    for number, indexes in enumerate(awaited):
        if indexes:
            raise InvalidModel(f"operation {number} waits for operand {min(indexes)} in a cycle")
    return order
